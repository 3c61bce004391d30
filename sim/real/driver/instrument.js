// Connects the observers that the rules need to a new root context. The rules themselves are in sim/verdict.
import { findPluginCaller } from './attribution.js'
import { callbackInterceptors } from './callbacks.js'
import { observeToolCalls, watchToolAbort } from './tool-bodies.js'
import { recordCaughtError } from './caught-errors.js'
import { children } from './children.js'
import { observeFibers } from './fibers.js'
import { interceptMethod, observeCall, restoreOriginals, unwrapService } from './intercept.js'
import { observeListeners } from './listeners.js'
import { trackPatches } from './patches.js'
import { trackRegistrations } from './registrations.js'
import { observeMissingMembers, observeRemovedApiReads } from './removed.js'
import { runState } from './run-state.js'
import { createSchemaReporter } from './schemas.js'
import { resetWaits, trackWait } from './waits.js'
import { routeInterceptors } from './web-server.js'
import { createWriteRecorder } from './writes.js'

/** @typedef {import('./attribution.js').Attribution} Attribution */

/**
 * @param {any} ctx @param {{plugins: {id: string}[], services: object}} scenario
 */
export function instrumentContext(ctx, scenario) {
  restoreOriginals()
  const hostServices = new Set(Object.keys(scenario.services))
  const registry = trackRegistrations(ctx)
  const patches = trackPatches(scenario.plugins.length === 1 ? { plugin: scenario.plugins[0].id } : {})
  const fibers = observeFibers(ctx, registry.addEffect, (name) => hostServices.has(name))
  resetWaits(fibers.listWaits)

  /** @param {string} kind */
  const listRegistrations = (kind) => registry.registrations.filter((registration) => registration.kind === kind)
  /** @param {any} tool */
  const findToolRegistrant = (tool) =>
    listRegistrations('tool').findLast(({ definition }) => definition === tool)?.attribution
  /** @param {any} tool @param {string} key */
  const findAttribution = (tool, key) => findToolRegistrant(tool) ?? patches.findPatcher(tool, key)
  /** @param {any} tool @param {Attribution} accessor */
  const trackToolAccess = (tool, accessor) =>
    tool instanceof Object && !findToolRegistrant(tool) && patches.trackToolAccess(tool, accessor)
  const reportSchemas = createSchemaReporter(
    ctx,
    () => [...listRegistrations('tool').map(({ definition }) => definition), ...patches.listAccessedTools()],
    findAttribution,
  )

  observeRemovedApiReads(ctx)
  observeToolCalls(ctx, findAttribution)
  observeListeners(ctx, (exec, attribution) => {
    trackToolAccess(exec.definition, attribution)
    return watchToolAbort(exec)
  })

  /** @type {import('./intercept.js').Interceptor} */
  function interceptToolLookup(proceed) {
    const result = proceed()
    const accessor = result && findPluginCaller()
    if (accessor) for (const tool of [result].flat()) trackToolAccess(tool, accessor)
    return result
  }

  /** @type {import('./intercept.js').Interceptor} */
  function interceptFileChange(proceed, [target]) {
    const attribution = findPluginCaller()
    if (!attribution) return proceed()
    const recordWrite = createWriteRecorder(attribution)
    return observeCall(proceed, ({ isRejected }) => isRejected || recordWrite(String(target.targetKey)))
  }

  /** @type {Record<string, Record<string, import('./intercept.js').Interceptor>>} By service and method. */
  const interceptors = {
    ...routeInterceptors,
    tools: { get: interceptToolLookup, getAll: interceptToolLookup, getRegistration: interceptToolLookup },
    fs: { writeText: interceptFileChange, writeBytes: interceptFileChange, editText: interceptFileChange },
    systemPrompt: {
      assemble(proceed, [context]) {
        reportSchemas(context?.scope)
        return proceed()
      },
    },
    subprocess: {
      spawn(proceed) {
        const { spawnCount } = runState
        const handle = proceed()
        const shim = runState.spawnCount > spawnCount ? [...children.shims].at(-1) : undefined
        const { done } = handle
        if (shim) Reflect.defineProperty(handle, 'done', { get: () => ((shim.isExitAwaited = true), done) })
        observeMissingMembers('handle', handle)
        return handle
      },
    },
    commands: {
      execute(proceed, [, line]) {
        const commandName = /^\/(\S+)/.exec(line)?.[1]
        const attribution = listRegistrations('command').findLast(({ name }) => name === commandName)?.attribution
        if (!attribution) return proceed()
        return trackWait(
          { description: `the handler of \`${line}\``, attribution },
          proceed,
          ({ isRejected, value }) => {
            if (isRejected) recordCaughtError(`the command \`${line}\``, value, attribution, 'handler')
          },
        )
      },
    },
  }

  /** @type {WeakSet<object>} Services, and their classes' prototypes, since instances share their methods. */
  const observedObjects = new WeakSet()
  /** @param {string} name @param {unknown} value */
  function observeService(name, value) {
    const service = unwrapService(value)
    if (!(service instanceof Object) || observedObjects.has(service)) return
    if (listRegistrations('service').some((registration) => registration.name === name)) return
    hostServices.add(name)
    const prototype = Object.getPrototypeOf(service)
    if (prototype === Object.prototype || !observedObjects.has(prototype)) {
      registry.observeService(name, service)
      for (const [key, interceptor] of Object.entries({ ...interceptors[name], ...callbackInterceptors[name] })) {
        interceptMethod(service, key, interceptor)
      }
    }
    observedObjects.add(service).add(prototype)
    observeMissingMembers(name, service)
    patches.observeService(name, service)
  }
  ctx.on('internal/service', observeService, { global: true })

  return {
    recordInactiveChildren: fibers.recordInactiveChildren,
    /** Records the registrations and patches that have leaked. @param {typeof import('./report.js').recordObservation} recordLeak */
    recordLeaks(recordLeak) {
      registry.recordLeaks((effect) => fibers.isLive(effect) && !fibers.isInChildPlugin(effect.fiber), recordLeak)
      patches.recordLeaks(recordLeak)
    },
  }
}
