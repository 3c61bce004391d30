// `goals`, for sessions that have no goal. Creating one is unsupported, since DSH would then start turns for it.

/** @import { PluginValue, Helpers } from './helpers.js' */

/** @param {Helpers} helpers */
export default (helpers) => {
  const createError = helpers.createErrorFactory('dsh-goal', 'GoalError')

  /** @param {PluginValue} agent */
  function get(agent) {
    if (helpers.ctx.get('agents').get(agent.id) !== agent)
      throw createError('GOAL_AGENT_NOT_LIVE', `agent "${agent.id}" is not live in this registry`)
    if (helpers.findLatestEvent(agent.session, 'goal/change')) helpers.reportUnsupported('a session with a goal')
  }

  /** @param {PluginValue} agent */
  function rejectGoalChange(agent) {
    get(agent)
    throw createError('GOAL_NOT_FOUND', 'no current goal')
  }

  const changes = ['block', 'clear', 'complete', 'edit', 'pause', 'resume'].map((name) => [name, rejectGoalChange])
  return { get, disarm: get, ...Object.fromEntries(changes) }
}
