// `approval`: asks the plugins' prepended `approval/request` listeners, and then the scripted user.

/** @import { PluginValue, Helpers } from './helpers.js' */

const APPROVAL_OUTCOMES = ['allowed-once', 'rejected', 'cancelled', 'unavailable']
/** @type {Record<string, string>} */
const POLICY_DESCRIPTIONS = { ask: 'ask the user for approval', never: 'never ask the user for approval' }

/**
 * @param {Helpers & { runWaterfall(request: PluginValue): unknown, recordApproval(agent: PluginValue, tool: string, outcome: string): void }} helpers
 */
export default (helpers) => {
  const config = { policy: process.env.DSH_PERMISSION_MODE === 'danger-full-access' ? 'never' : 'ask' }
  const overrideOf = (/** @type {PluginValue} */ session) =>
    helpers.findLatestEvent(session, 'approval/policy')?.data.policy
  const effectivePolicy = (/** @type {PluginValue} */ session) => overrideOf(session) ?? config.policy

  /** @param {PluginValue} request */
  async function askListeners(request) {
    try {
      await undefined
      const outcome = await helpers.runWaterfall(request)
      return APPROVAL_OUTCOMES.find((known) => known === outcome) ?? 'unavailable'
    } catch (error) {
      helpers.recordCaughtError('a listener for "approval/request"', error)
      return 'unavailable'
    }
  }

  /** @param {PluginValue} request */
  async function decideApproval(request) {
    if (request.signal?.aborted) return 'cancelled'
    if (effectivePolicy(request.agent.session) === 'never') return 'rejected'
    const resumeAgent = helpers.pauseAgent(request.agent, request.signal)
    try {
      if (request.signal?.aborted) return 'cancelled'
      return await helpers.raceWithAbort(askListeners(request), request.signal, () => 'cancelled')
    } finally {
      resumeAgent()
    }
  }

  return {
    config,
    overrideOf,
    effectivePolicy,

    /** @param {PluginValue} agent @param {string} policy */
    setPolicy(agent, policy) {
      const previous = effectivePolicy(agent.session)
      if (previous === policy) return
      helpers.assertThat(
        ['ask', 'never'].includes(policy),
        'approval policy must be one of "ask" or "never"',
        TypeError,
      )
      agent.session.append('approval/policy', { policy })
      const text = helpers.features.ApprovalIntents
        ? `The user changed the approval policy from "${POLICY_DESCRIPTIONS[previous]}" to "${POLICY_DESCRIPTIONS[policy]}".`
        : `The approval policy changed from "${previous}" to "${policy}" (changed by the user).`
      const source = helpers.features.ReworkedServices
        ? { kind: 'user-approval' }
        : { kind: 'plugin', plugin: 'user-approval' }
      agent.inject({ id: crypto.randomUUID(), role: 'user', content: [{ type: 'text', text }], source })
    },

    /** @param {PluginValue} request */
    async request(request) {
      const { agent, toolName, callId, reason } = request
      const { session } = agent
      helpers.assertThat(
        helpers.findLatestEvent(session, 'turn/start')?.seq > (helpers.findLatestEvent(session, 'turn/end')?.seq ?? -1),
        'approval.request() outside an open turn: the approval/asked + approval/decided audit pair must be ' +
          'turn-enclosed (a bare event between turns is crash-tail garbage on reload). ' +
          'Ask from inside the turn that needs the decision.',
      )
      const id = crypto.randomUUID()
      session.append('approval/asked', { id, toolName, ...helpers.omitUndefined({ callId, reason }) })
      const outcome = await decideApproval(request)
      session.append('approval/decided', { id, outcome })
      helpers.recordApproval(agent, toolName, outcome)
      return outcome
    },
  }
}
