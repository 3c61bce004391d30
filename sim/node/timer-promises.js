// node:timers/promises.

/** @typedef {{ signal?: AbortSignal, ref?: boolean }} Options */

/** @param {undefined} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  const timers = require('node:timers')
  const { aborted, invalidType } = require('sim:errors')

  /** @param {(done: () => void) => any} start @param {unknown} value @param {Options} options */
  function waitForTimer(start, value, { signal, ref = true } = {}) {
    return new Promise((resolve, reject) => {
      if (signal !== undefined) require('sim:validate').validateSignal('options.signal', signal)
      if (signal?.aborted) throw aborted(signal.reason)
      const cancel = () => (timers.clearTimeout(timer), reject(aborted(signal?.reason)))
      const timer = start(() => (signal?.removeEventListener('abort', cancel), resolve(value)))
      if (!ref) timer.unref()
      signal?.addEventListener('abort', cancel)
    })
  }

  /** @param {number} [delay] @param {unknown} [value] @param {Options} [options] */
  const setTimeout = (delay, value, options) =>
    delay === undefined || typeof delay === 'number'
      ? waitForTimer((done) => timers.setTimeout(done, delay), value, options)
      : Promise.reject(invalidType('delay', 'of type number', delay))
  /** @param {unknown} [value] @param {Options} [options] */
  const setImmediate = (value, options) => waitForTimer((done) => timers.setImmediate(done), value, options)

  /** @param {number} [delay] @param {unknown} [value] @param {Options} options */
  async function* setInterval(delay, value, { signal, ref = true } = {}) {
    let pendingTickCount = 0
    let wake = () => {}
    const timer = timers.setInterval(() => (pendingTickCount++, wake()), delay)
    const cancel = () => (timers.clearInterval(timer), wake())
    if (!ref) timer.unref()
    signal?.addEventListener('abort', cancel)
    try {
      while (!signal?.aborted) {
        if (pendingTickCount === 0) await new Promise((resolve) => (wake = () => resolve(undefined)))
        for (; pendingTickCount > 0; pendingTickCount--) yield value
      }
      throw aborted(signal.reason)
    } finally {
      cancel()
      signal?.removeEventListener('abort', cancel)
    }
  }

  const scheduler = {
    wait: (/** @type {number} */ delay, /** @type {Options} */ options) => setTimeout(delay, undefined, options),
    yield: () => setImmediate(),
  }
  return { setTimeout, setImmediate, setInterval, scheduler }
}
