// `sessionController`: the open sessions, as DSH's user interface lists them.

/** @import { PluginValue, Helpers } from './helpers.js' */

/** @param {Helpers} helpers */
export default (helpers) => {
  const { ctx } = helpers

  /** @param {PluginValue} session */
  function summarizeSession(session) {
    const { id, createdAt, parentSession, origin, cwd } = session.header
    const [agent, events] = [ctx.get('agents').get(id), helpers.getEvents(session)]
    const lastPrompt = events.findLast(({ type, data }) => type === 'user/message' && data.source.kind === 'user')
    const summary = helpers.omitUndefined({
      sessionId: id,
      updatedAt: Math.max(createdAt, lastPrompt?.time ?? 0),
      agentAvailable: agent !== undefined,
      formatStatus: 'current',
      running: agent?.status === 'running',
      blank: !events.some(({ type }) => type === 'turn/start'),
      parentSessionId: parentSession,
      origin,
      cwd,
    })
    const get = () => helpers.reportUnsupported("the `projections` of a session's summary")
    return Object.defineProperty(summary, 'projections', { get })
  }

  return {
    /** @param {unknown} _request @param {AbortSignal} [signal] */
    async list(_request, signal) {
      signal?.throwIfAborted()
      await helpers.waitForIo()
      const sessions = ctx.get('sessions')
      if (helpers.listOpenedSessions().some((id) => !sessions.get(id)))
        helpers.reportUnsupported('sessionController.list() after a session was closed')
      /** @type {{ updatedAt: number }[]} */
      const items = sessions.list().map(summarizeSession)
      return { items: items.sort((left, right) => right.updatedAt - left.updatedAt) }
    },

    /** @param {string} sessionId */
    async resolveAgent(sessionId) {
      const agent = ctx.get('agents').get(sessionId)
      if (!agent || agent.session.header.origin === 'subagent')
        helpers.reportUnsupported('sessionController.resolveAgent() of a subagent, or of a session that is not open')
      return { agent }
    },
  }
}
