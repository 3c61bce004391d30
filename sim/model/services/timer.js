// `timer`: timers that are cleared when their context is disposed.

/** @import { BoundService, PluginValue } from './helpers.js' */

const createDisposedError = () => new Error('Context has been disposed')

/** @param {PluginValue} ctx @param {number} delay */
function sleep(ctx, delay) {
  const { promise, resolve, reject } = Promise.withResolvers()
  const dispose = ctx.effect(() => {
    const timer = setTimeout(resolve, delay)
    return () => (clearTimeout(timer), reject(createDisposedError()))
  })
  return promise.finally(dispose)
}

/** A tick with no pending `next()` is dropped. @param {PluginValue} ctx @param {number} delay */
function createTickIterator(ctx, delay) {
  /** @type {PromiseWithResolvers<IteratorResult<unknown>> | undefined} */
  let waiter
  /** The result of every later `next()`. @type {(() => Promise<IteratorResult<unknown>>) | undefined} */
  let finalResult
  const end = (/** @type {NonNullable<typeof finalResult>} */ outcome) => {
    finalResult ??= outcome
    if (waiter) finalResult().then(waiter.resolve, waiter.reject)
  }
  const dispose = ctx.effect(() => {
    const timer = setInterval(() => waiter?.resolve({ done: false, value: undefined }), delay)
    return () => (clearInterval(timer), end(() => Promise.reject(createDisposedError())))
  })
  return {
    next: () => finalResult?.() ?? (waiter = Promise.withResolvers()).promise,
    /** @param {unknown} value */
    async return(value) {
      end(async () => ({ done: true, value }))
      dispose()
      return { done: true, value }
    },
    /** @param {unknown} reason */
    async throw(reason) {
      end(() => Promise.reject(reason))
      dispose()
      return { done: true, value: undefined }
    },
    [Symbol.asyncIterator]() {
      return this
    },
  }
}

/**
 * Creates a function that has at most one deferred call at a time.
 * @param {PluginValue} ctx @param {(args: unknown[], schedule: (run: () => void, delay: number) => void) => void} onCall
 */
function createRateLimited(ctx, onCall) {
  /** @type {NodeJS.Timeout | undefined} */
  let timer
  let isLive = true
  const dispose = ctx.effect(() => () => ((isLive = false), clearTimeout(timer)))
  const wrapper = (/** @type {unknown[]} */ ...args) => {
    clearTimeout(timer)
    onCall(args, (run, delay) => isLive && (timer = setTimeout(run, delay)))
  }
  return Object.assign(wrapper, { dispose })
}

const service = {
  /** @this {BoundService} @param {PluginValue} callback @param {number} [delay] */
  timeout(callback, delay) {
    if (typeof callback !== 'function') return sleep(this.ctx, callback)
    const dispose = this.ctx.effect(() => {
      const timer = setTimeout(() => (dispose(), callback()), delay)
      return () => clearTimeout(timer)
    })
    return dispose
  },

  /** @this {BoundService} @param {PluginValue} callback @param {number} [delay] */
  interval(callback, delay) {
    if (typeof callback !== 'function') return createTickIterator(this.ctx, callback)
    return this.ctx.effect(() => {
      const timer = setInterval(callback, delay)
      return () => clearInterval(timer)
    })
  },

  /** @this {BoundService} @param {Function} callback @param {number} delay @param {boolean} [noTrailing] */
  throttle(callback, delay, noTrailing) {
    let lastRunTime = -Infinity
    return createRateLimited(this.ctx, (args, schedule) => {
      const run = () => ((lastRunTime = Date.now()), callback(...args))
      const remainingDelayMs = lastRunTime + delay - Date.now()
      if (remainingDelayMs <= 0) run()
      else if (!noTrailing) schedule(run, remainingDelayMs)
    })
  },

  /** @this {BoundService} @param {Function} callback @param {number} delay */
  debounce(callback, delay) {
    return createRateLimited(this.ctx, (args, schedule) => schedule(() => callback(...args), delay))
  },
}

export default () => ({ ...service, setTimeout: service.timeout, setInterval: service.interval })
