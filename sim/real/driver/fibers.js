// Observes plugins' fibers and effects: which are live or pending, what they throw, and the services that they look up.
import { getErrorAttribution, findCallingPlugin, findPluginCaller } from './attribution.js'
import { recordCaughtError } from './caught-errors.js'
import { interceptMethod, observeResult, unwrapService, wrapFunction } from './intercept.js'
import { listMissingServices } from './on-demand.js'
import { findFiberPlugin } from './plugins.js'
import { record, recordSideEffect } from './report.js'

/** Values of Cordis's `FiberState`. */
const [PENDING, LOADING, UNLOADING] = [0, 1, 5]
/** These services are present once a plugin has waited for any service. */
const EARLY_SERVICES = ['agents', 'llm', 'sessions', 'std:timer', 'systemPrompt', 'timer', 'tools']

/** @typedef {{fiber: any, label: string, dispose: object, attribution?: import('./attribution.js').Attribution}} Effect */

/** `fiber` and its ancestors, without the root. @param {any} fiber @returns {any[]} */
const listAncestors = (fiber) => (fiber?.runtime ? [fiber, ...listAncestors(fiber.parent.fiber)] : [])

/** Cordis discards the error of an asynchronous set-up. @param {Function} setUp @param {import('./attribution.js').Attribution} attribution */
const observeEffectSetup = (setUp, attribution) =>
  wrapFunction(setUp, (proceed) => {
    const result = proceed()
    observeResult(
      result,
      ({ isRejected, value }) => isRejected && recordCaughtError("an effect's set-up", value, attribution),
    )
    return result
  })

/**
 * @param {any} ctx
 * @param {(effect: Effect) => void} onEffect Called for each new effect. It has a `attribution` if a plugin created it directly.
 * @param {(name: string) => boolean} isHostService
 */
export function observeFibers(ctx, onEffect, isHostService) {
  /** @type {Set<any>} */
  const fibers = new Set()
  /** @type {WeakMap<object, import('./attribution.js').Attribution>} By the context of each fiber that a plugin mounted. */
  const childAttributions = new WeakMap()
  /** @type {WeakSet<object>} The disposers of the effects whose disposal has finished. */
  const finishedDisposers = new WeakSet()
  /** @type {Effect[]} */
  const pluginEffects = []

  ctx.on('internal/plugin', (/** @type {any} */ fiber) => {
    if (fibers.has(fiber)) return
    fibers.add(fiber)
    const attribution = findPluginCaller()
    if (attribution) childAttributions.set(fiber.ctx, attribution)
  })

  /** @type {WeakSet<object>} The contexts of the fibers that have started. */
  const startedContexts = new WeakSet()
  ctx.on('internal/status', (/** @type {any} */ fiber) => {
    if (fiber.state === LOADING) startedContexts.add(fiber.ctx)
  })

  // However an effect is disposed, Cordis ends by calling the function that `push` returned for it.
  interceptMethod(ctx.fiber._disposables, 'push', (proceed, [dispose]) => {
    const remove = proceed()
    return () => {
      finishedDisposers.add(dispose)
      return remove()
    }
  })
  interceptMethod(ctx.fiber, 'effect', (proceed, args, receiver) => {
    const [setUp, label = ''] = args
    const attribution = findPluginCaller()
    const dispose =
      attribution && typeof setUp === 'function'
        ? proceed(args.with(0, observeEffectSetup(setUp, attribution)))
        : proceed()
    const effect = { fiber: receiver.ctx.fiber, label: String(label), dispose, attribution }
    if (effect.attribution) pluginEffects.push(effect)
    // A child plugin or a listener acts only once it runs.
    if (effect.attribution && !/^ctx\.(plugin|use|inject|on|once)\(/.test(effect.label))
      recordSideEffect(effect.attribution)
    onEffect(effect)
    return dispose
  })

  interceptMethod(unwrapService(ctx.reflect), 'get', (proceed, [service], receiver) => {
    const { fiber } = receiver.ctx
    const attribution = fiber.state === LOADING && isHostService(service) && findPluginCaller()
    if (attribution) {
      const injectedServices = listAncestors(fiber).flatMap(({ inject }) => Object.keys(inject))
      const isServiceGuaranteed =
        injectedServices.includes(service) || (EARLY_SERVICES.includes(service) && injectedServices.length > 0)
      if (!isServiceGuaranteed) record('service_requested', { attribution, service })
    }
    return proceed()
  })

  // Cordis logs the error of a disposer, of an effect's set-up and of an `apply`.
  ctx.logger.exporter({
    /** @param {any} message */
    export({ type, args: [error], fiber: reference }) {
      if (type !== 'error' || !(error instanceof Error) || !getErrorAttribution(error).plugin) return
      if (findCallingPlugin(/Logger|^Proxy\.error/)) return
      const fiber = reference?.deref()
      if (fiber?.state === UNLOADING) recordCaughtError('a disposer', error, {})
      else if (fiber?.state !== LOADING) recordCaughtError("an effect's set-up", error, {})
      else if (childAttributions.has(fiber.ctx)) recordCaughtError("a child plugin's `apply`", error, {}, 'activation')
    },
  })

  /** @param {Effect} effect */
  const isLive = ({ dispose }) => !finishedDisposers.has(dispose)
  return {
    isLive,
    /** Records the child plugins of `plugin` that still wait for a service. @param {string} plugin */
    recordInactiveChildren(plugin) {
      for (const fiber of fibers) {
        const attribution = childAttributions.get(fiber.ctx)
        if (attribution?.plugin !== plugin || !fiber.uid || fiber.state !== PENDING) continue
        const services = listMissingServices(fiber)
        if (services.length > 0 && !startedContexts.has(fiber.ctx)) record('never_activated', { attribution, services })
      }
    },
    /** Whether a plugin mounted `fiber` or one of its ancestors. @param {any} fiber */
    isInChildPlugin: (fiber) => listAncestors(fiber).some((ancestor) => childAttributions.has(ancestor.ctx)),
    /** @returns {import('./waits.js').Wait[]} */
    listWaits: () =>
      [...fibers].flatMap((fiber) => {
        const attribution = childAttributions.get(fiber.ctx) ?? { plugin: findFiberPlugin(fiber) }
        if (fiber.state === LOADING) return { description: '`apply`', attribution }
        if (fiber.state !== UNLOADING) return []
        const pending = pluginEffects.find((effect) => effect.fiber.ctx === fiber.ctx && isLive(effect))
        return { description: 'a disposer', attribution: pending?.attribution ?? attribution }
      }),
  }
}
