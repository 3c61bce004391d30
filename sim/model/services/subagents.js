// `subagents`: the plugins' providers. Delegation is unsupported.

/** @import { PluginValue, Helpers, BoundService } from './helpers.js' */

/** @param {Helpers} helpers */
export default (helpers) => {
  const createError = helpers.createErrorFactory('dsh-subagent', 'SubagentError')
  /** @type {Map<string, PluginValue>} */
  const providers = new Map()

  /** @param {string} name */
  function getProvider(name) {
    if (name === 'spawn' || name === 'fork') helpers.reportUnsupported(`DSH's own subagent provider "${name}"`)
    return providers.get(name)
  }

  return {
    getProvider,

    /** @this {BoundService} @param {PluginValue} provider */
    registerProvider(provider) {
      const { name } = provider
      if (provider.start === undefined) helpers.reportUnsupported('a subagent provider without `start`')
      if (getProvider(name))
        throw createError('DUPLICATE_PROVIDER', `a subagent provider named "${name}" is already registered`)
      return helpers.effect(this.ctx, 'subagent provider', name, () => {
        providers.set(name, provider)
        helpers.ctx.emit('subagent/provider-added', provider)
        return () => (providers.delete(name), helpers.emitIsolated('subagent/provider-removed', name))
      })
    },

    /** @param {PluginValue} agent */
    rootOf(agent) {
      if (helpers.ctx.get('agents').get(agent.id) !== agent)
        throw createError('UNAUTHORIZED', 'subagent tree access requires the exact live caller')
      // In DSH, this service would have started the subagent and would know its root.
      if (agent.session.header.origin === 'subagent') helpers.reportUnsupported('subagents.rootOf() of a subagent')
      return agent
    },
  }
}
