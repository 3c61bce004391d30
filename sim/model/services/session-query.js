// `sessionQuery`: reads of live and stored sessions. There is no search.

/** @import { PluginValue, Helpers } from './helpers.js' */

const MAX_EVENT_WINDOW_SIZE = 50

/** @param {Helpers} helpers */
export default (helpers) => {
  const { ReworkedServices } = helpers.features
  const createError = helpers.createErrorFactory('dsh-session-query', 'SessionQueryError')
  const inheritedCountField = ReworkedServices && { inheritedEventCount: 0 }
  const findLiveSession = (/** @type {string} */ id) => helpers.ctx.get('sessions')?.get(id)

  /** @param {string} id @param {AbortSignal} [signal] @returns {Promise<{header: PluginValue, events: PluginValue[], storedCount?: number}>} */
  async function loadSession(id, signal) {
    signal?.throwIfAborted()
    if (!findLiveSession(id)) await helpers.waitForIo()
    const session = findLiveSession(id)
    if (session) return { header: session.header, events: helpers.getEvents(session) }
    const stored = helpers.readStoredSession(id)
    if (!stored) throw createError('SESSION_QUERY_SESSION_NOT_FOUND', `session "${id}" not found`)
    return stored.isInvalid ? helpers.reportUnsupported('a read of a stored log that DSH refuses') : stored
  }

  /** @param {string} id @param {AbortSignal} [signal] */
  async function readTitleSnapshot(id, signal) {
    const { header, events } = await loadSession(id, signal)
    const event = events.findLast(({ type }) => type === 'session/title')
    const { title, messageSeqs, source } = event?.data ?? {}
    const snapshot = event && { title: { title, messageSeqs, source, eventSeq: event.seq, updatedAt: event.time } }
    return structuredClone({ session: header, ...snapshot })
  }

  /** @param {string} name @param {number} size */
  function checkEventWindowSize(name, size) {
    if (!Number.isInteger(size) || size < 0 || size > MAX_EVENT_WINDOW_SIZE)
      throw createError(
        'SESSION_QUERY_INVALID_WINDOW',
        `${name} must be an integer between 0 and ${MAX_EVENT_WINDOW_SIZE}`,
      )
  }

  /** @param {Awaited<ReturnType<typeof loadSession>>} session @param {boolean} hasProjections @returns {object} */
  function buildObservation(session, hasProjections) {
    const { header, events, storedCount } = session
    const observation = {
      source: storedCount === undefined ? 'live' : 'prepared',
      header,
      ...inheritedCountField,
      ...(storedCount !== undefined && { revision: `${header.id}:${storedCount}` }),
      events,
      cursor: events.length - 1,
      retain: () => buildObservation(session, hasProjections),
      [Symbol.dispose]() {},
    }
    for (const name of ['data', 'persistedEventCount', ...(hasProjections ? ['projections'] : [])]) {
      const get = () => helpers.reportUnsupported(`\`${name}\` of a session observation`)
      Object.defineProperty(observation, name, { get })
    }
    return observation
  }

  return {
    readTitleSnapshot,

    /** @param {AbortSignal} [signal] */
    async listSessions(signal) {
      signal?.throwIfAborted()
      await helpers.waitForIo()
      const records = helpers.listSessionIds().flatMap((id) => {
        const [session, stored] = [findLiveSession(id), helpers.readStoredSession(id)]
        if (!session && !stored) return []
        const isPersisted = Boolean(stored || ReworkedServices)
        const status = ReworkedServices && { formatStatus: 'current' }
        return {
          header: structuredClone((session ?? stored).header),
          live: Boolean(session),
          persisted: isPersisted,
          ...status,
        }
      })
      return records.sort((a, b) => b.header.createdAt - a.header.createdAt || a.header.id.localeCompare(b.header.id))
    },

    /** @param {string} id */
    async readSession(id) {
      const { header, events } = await loadSession(id)
      return { session: structuredClone(header), ...inheritedCountField, events: [...events] }
    },

    /** @param {PluginValue} request @param {AbortSignal} [signal] */
    async readEvent({ sessionId, seq, before = 0, after = 0 }, signal) {
      checkEventWindowSize('before', before)
      checkEventWindowSize('after', after)
      const { header, events } = await loadSession(sessionId, signal)
      const target = events[seq]
      if (target?.seq !== seq || !target)
        throw createError('SESSION_QUERY_EVENT_NOT_FOUND', `session "${sessionId}" has no event at seq ${seq}`)
      const [startSeq, endSeq] = [Math.max(0, seq - before), Math.min(events.length - 1, seq + after)]
      const eventWindow = { target, events: events.slice(startSeq, endSeq + 1), startSeq, endSeq }
      return { session: structuredClone(header), ...inheritedCountField, ...eventWindow }
    },

    /** @param {string} id @param {AbortSignal} [signal] */
    readTitle: async (id, signal) => (await readTitleSnapshot(id, signal)).title,

    /** @param {string[]} ids @param {AbortSignal} [signal] */
    async readTitleSnapshots(ids, signal) {
      signal?.throwIfAborted()
      const sessionIds = [...new Set(ids)]
      const results = await Promise.allSettled(sessionIds.map((id) => readTitleSnapshot(id)))
      return results.map((result, index) => ({ sessionId: sessionIds[index], ...result }))
    },

    /** @param {string} id @param {PluginValue} options */
    observeSession: async (id, { signal, projectionMode } = {}) =>
      buildObservation(await loadSession(id, signal), projectionMode !== 'none'),
  }
}
