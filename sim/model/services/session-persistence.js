// `sessionPersistence`: read access to the stored logs. An entry counts as stored as soon as it is appended.

/** @import { PluginValue, Helpers } from './helpers.js' */
/** @typedef {{header: PluginValue, events: PluginValue[], storedCount: number, isInvalid: boolean}} StoredSession */

/** @param {string} text */
const escapePathSegment = (text) =>
  text.replace(/[^\w.-]/g, (unit) => `~${unit.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}`)

/** @param {string | undefined} cwd */
function formatProjectDirectory(cwd) {
  if (cwd === undefined) return '_no-cwd'
  const directorySlug = cwd
    .split(/[/\\:]+/)
    .map(escapePathSegment)
    .join('-')
    .replace(/^-+/, '')
  return `--${(directorySlug || 'root').slice(0, 251)}--`
}

/** @param {Helpers} helpers @param {import('../../engine/types.js').Require} require */
export default (helpers, require) => {
  const { ReworkedServices, SessionFormatV4, StoredLocations } = helpers.features
  const findLiveSession = (/** @type {string} */ id) => helpers.ctx.get('sessions')?.get(id)

  /** From 0.2 on, DSH knows a live session before it has an entry. @param {string} id @returns {StoredSession | undefined} */
  function findSession(id) {
    const header = ReworkedServices && findLiveSession(id)?.header
    return (
      helpers.readStoredSession(id) ?? (header ? { header, events: [], storedCount: 0, isInvalid: false } : undefined)
    )
  }

  /** @param {string} id */
  function requireSession(id) {
    const session = findSession(id)
    if (session?.isInvalid) helpers.reportUnsupported('a read of a stored log that DSH refuses')
    if (session) return session
    const error = new Error(`session "${id}" not found`)
    if (!ReworkedServices) throw error
    const name = 'SessionPersistenceNotFoundError'
    const { prototype } = helpers.getImportedLibrary('@deepseek-ai/dsh-session-persistence')?.[name] ?? Error
    throw Object.setPrototypeOf(Object.assign(error, { name, sessionId: id }), prototype)
  }

  const listSessions = () => helpers.listSessionIds().flatMap((id) => findSession(id) ?? [])

  /** @template T @param {AbortSignal | undefined} signal @param {() => T} read */
  async function readAfterIo(signal, read) {
    signal?.throwIfAborted()
    await helpers.waitForIo()
    signal?.throwIfAborted()
    return read()
  }

  /** @param {PluginValue} header */
  function locate({ cwd, id }) {
    const name = SessionFormatV4 ? 'session.v4.jsonl.zstd' : 'session.jsonl.zstd'
    const path = require('node:path').join(
      helpers.dshHome,
      'sessions',
      formatProjectDirectory(cwd),
      escapePathSegment(id),
      name,
    )
    return { kind: 'jsonl', path }
  }

  /** @param {StoredSession} session */
  function buildSnapshot({ header, storedCount }) {
    const snapshot = { header, revision: `${header.id}:${storedCount}` }
    if (storedCount === 0 || !ReworkedServices) return snapshot
    const get = () => helpers.reportUnsupported('`sizeBytes` of a stored session')
    return Object.defineProperty({ ...snapshot, ...(StoredLocations && { location: locate(header) }) }, 'sizeBytes', {
      get,
    })
  }

  /** @param {string} id */
  function openForReading(id) {
    const close = async () => {}
    return {
      id,
      header: requireSession(id).header,
      inheritedEventCount: 0,
      access: 'read',
      /** @param {number} [offset] @param {number} [length] @param {PluginValue} [options] */
      read: (offset = 0, length = Infinity, options = undefined) =>
        readAfterIo(options?.signal, () => {
          const { events, storedCount } = requireSession(id)
          return { eventState: 'shared-frozen', events: events.slice(offset, Math.min(offset + length, storedCount)) }
        }),
      close,
      [Symbol.asyncDispose]: close,
    }
  }

  /** The log of a session that is not live includes the repair of its last turn. @param {string} id */
  function inspect(id) {
    const session = findLiveSession(id)
    const { header, events } = session
      ? { header: session.header, events: helpers.getEvents(session) }
      : requireSession(id)
    return { meta: header, events }
  }

  if (ReworkedServices) {
    return {
      locate,
      flush: () => helpers.waitForIo(),
      /** @param {PluginValue} [options] */
      list: (options) => readAfterIo(options?.signal, () => listSessions().map(buildSnapshot)),
      /** @param {string} id @param {PluginValue} [options] */
      stat: (id, options) => readAfterIo(options?.signal, () => [findSession(id) ?? []].flat().map(buildSnapshot)[0]),
      /** @param {string} id @param {string} access @param {PluginValue} [options] */
      open: (id, access, options) =>
        access === 'read'
          ? readAfterIo(options?.signal, () => openForReading(id))
          : helpers.reportUnsupported('sessionPersistence.open() for writing'),
    }
  }
  return {
    locate,
    /** @param {AbortSignal} [signal] */
    list: (signal) => readAfterIo(signal, () => listSessions().map(({ header }) => header)),
    /** @param {AbortSignal} [signal] */
    listSnapshots: (signal) => readAfterIo(signal, () => listSessions().map(buildSnapshot)),
    /** @param {string} id @param {AbortSignal} [signal] */
    inspect: (id, signal) => readAfterIo(signal, () => inspect(id)),
    /** @param {string} id @param {number} fromSeq @param {AbortSignal} [signal] */
    readFrom: (id, fromSeq, signal) =>
      readAfterIo(signal, () => {
        const { header, events, storedCount } = requireSession(id)
        return { meta: header, events: events.slice(fromSeq, storedCount) }
      }),
  }
}
