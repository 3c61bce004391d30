// Observes the errors of the plugins' callbacks that DSH's services catch, other than listeners and tool bodies.
import { findPluginCaller } from './attribution.js'
import { observeCallback } from './caught-errors.js'
import { interceptMethod, wrapFunction } from './intercept.js'

/**
 * @typedef {import('./intercept.js').Interceptor} Interceptor
 */

/** @type {WeakSet<object>} */
const observedTools = new WeakSet()

/** For a method whose first argument is a callback. @param {string} during @returns {Interceptor} */
const interceptCallbackArgument = (during) => (proceed, args) => {
  const attribution = args.length > 0 && findPluginCaller()
  return attribution ? proceed(args.with(0, observeCallback(args[0], during, attribution))) : proceed()
}

/** @type {Record<string, Record<string, Interceptor>>} By service and method. */
export const callbackInterceptors = {
  tools: {
    guard: interceptCallbackArgument('a listener for "tools/pre-execute"'),
    register(proceed, [tool]) {
      const attribution = tool instanceof Object && !observedTools.has(tool) && findPluginCaller()
      if (!attribution) return proceed()
      observedTools.add(tool)
      for (const key of ['isConcurrencySafe', 'finalizeContent'].filter((name) => typeof tool[name] === 'function')) {
        Reflect.set(tool, key, observeCallback(tool[key], `\`${key}\` of tool "${tool.name}"`, attribution))
      }
      return proceed()
    },
  },
  jobs: {
    onJobDone: interceptCallbackArgument('a job listener'),
    onJobsChanged: interceptCallbackArgument('a job listener'),
  },
  settings: {
    register(proceed, [namespace]) {
      const scope = proceed()
      if (findPluginCaller()) interceptMethod(scope, 'watch', interceptCallbackArgument(`a watcher of "${namespace}"`))
      return scope
    },
  },
  skills: {
    registerProvider(proceed, args) {
      const attribution = typeof args[0] === 'function' && findPluginCaller()
      if (!attribution) return proceed()
      const createProvider = wrapFunction(args[0], (create) => {
        const provider = create()
        const list = observeCallback(provider?.list, `the skill provider "${provider?.name}"`, attribution)
        if (list) Reflect.set(provider, 'list', list)
        return provider
      })
      return proceed(args.with(0, createProvider))
    },
  },
}
