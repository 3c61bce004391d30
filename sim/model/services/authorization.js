// `authorization`: the table of sign-in flows. No flow is ever started.

/** @import { PluginValue, Helpers, BoundService } from './helpers.js' */

/** @param {Helpers} helpers */
export default (helpers) => {
  const createError = helpers.createErrorFactory('dsh-authorization', 'AuthorizationError')
  /** @type {Map<string, PluginValue>} By credential key. */
  const flows = new Map()
  /** @param {PluginValue} flow */
  const describeFlow = ({ key, label, methods }) => ({ key, label, methods, inFlight: false })

  return {
    list: () => Array.from(flows.values(), describeFlow),
    describe: (/** @type {string} */ key) => (flows.has(key) ? describeFlow(flows.get(key)) : undefined),
    cancel() {},

    /** @this {BoundService} @param {PluginValue} flow */
    registerFlow(flow) {
      const { key } = flow
      if (flows.has(key))
        throw createError('DUPLICATE_FLOW', `an authorization flow for "${key}" is already registered`)
      return helpers.effect(this.ctx, 'authorization flow', key, () => (flows.set(key, flow), () => flows.delete(key)))
    },
  }
}
