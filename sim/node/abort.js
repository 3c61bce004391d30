// AbortController and AbortSignal, and the operations through which Rust drives a signal.

const CONSTRUCTOR_KEY = Symbol('only this file makes signals')
const defaultReason = () => new DOMException('This operation was aborted', 'AbortError')

/** @param {undefined} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  /** @type {Pick<typeof globalThis, 'Event' | 'EventTarget'>} */
  const { Event, EventTarget } = require('sim:event-target')
  const errors = require('sim:errors')
  /** @type {any} */
  let signalInternals

  class AbortSignal extends EventTarget {
    #aborted = false
    /** @type {unknown} */
    #reason
    /**
     * The signals that `any` derived from this one, and the callbacks registered by Rust.
     * @type {(AbortSignal | ((reason: unknown) => void))[] | undefined}
     */
    #dependents
    /** @type {Function | null | undefined} */
    #abortHandler

    /** @param {symbol} key */
    constructor(key) {
      if (key !== CONSTRUCTOR_KEY) throw errors.coded(TypeError, 'ERR_ILLEGAL_CONSTRUCTOR', 'Illegal constructor')
      super()
    }

    get aborted() {
      return this.#aborted
    }

    get reason() {
      return this.#reason
    }

    get onabort() {
      return this.#abortHandler ?? null
    }

    set onabort(handler) {
      if (this.#abortHandler === undefined)
        this.addEventListener('abort', (event) => this.#abortHandler?.call(this, event))
      this.#abortHandler = handler ?? null
    }

    get [Symbol.toStringTag]() {
      return 'AbortSignal'
    }

    /** @param {number} _depth @param {object} options @param {Function} inspect */
    [Symbol.for('nodejs.util.inspect.custom')](_depth, options, inspect) {
      return `AbortSignal ${inspect({ aborted: this.#aborted }, options)}`
    }

    throwIfAborted() {
      if (this.#aborted) throw this.#reason
    }

    /**
     * Every dependent signal is marked before any listener runs.
     * @param {unknown} reason
     * @param {() => void} [beforeListeners]
     */
    #abort(reason = defaultReason(), beforeListeners) {
      /** @type {(AbortSignal | ((reason: unknown) => void))[]} */
      const queue = [this]
      const abortCallbacks = beforeListeners ? [beforeListeners] : []
      for (const target of queue) {
        if (typeof target === 'function') abortCallbacks.push(() => target(reason))
        else if (!target.#aborted) {
          target.#aborted = true
          target.#reason = reason
          for (const dependent of target.#dependents?.splice(0) ?? []) queue.push(dependent)
          abortCallbacks.push(() => target.dispatchEvent(new Event('abort')))
        }
      }
      for (const abortCallback of abortCallbacks) abortCallback()
    }

    /** @param {unknown} [reason] */
    static abort(reason) {
      const signal = new AbortSignal(CONSTRUCTOR_KEY)
      signal.#abort(reason)
      return signal
    }

    /** @param {number} delay */
    static timeout(delay) {
      if (typeof delay !== 'number') throw errors.invalidType('delay', 'of type number', delay)
      if (!Number.isInteger(delay) || delay < 0 || delay >= 2 ** 32) {
        const range = Number.isInteger(delay) ? '>= 0 && <= 4294967295' : 'an integer'
        const message = `The value of "delay" is out of range. It must be ${range}. Received ${delay}`
        throw errors.coded(RangeError, 'ERR_OUT_OF_RANGE', message)
      }
      const signal = new AbortSignal(CONSTRUCTOR_KEY)
      const abortOnTimeout = () =>
        signal.#abort(new DOMException('The operation was aborted due to timeout', 'TimeoutError'))
      require('node:timers').setTimeout(abortOnTimeout, delay).unref()
      return signal
    }

    /** @param {Iterable<AbortSignal>} signals */
    static any(signals) {
      const sources = [...signals]
      const invalidIndex = sources.findIndex((source) => !(source instanceof AbortSignal))
      if (invalidIndex !== -1) {
        throw errors.coded(TypeError, 'ERR_INVALID_ARG_TYPE', `signals[${invalidIndex}] is not of type AbortSignal.`)
      }
      const aborted = sources.find((source) => source.#aborted)
      if (aborted) return AbortSignal.abort(aborted.#reason)
      const signal = new AbortSignal(CONSTRUCTOR_KEY)
      for (const source of sources) (source.#dependents ??= []).push(signal)
      return signal
    }

    static {
      signalInternals = {
        /** @param {boolean} aborted @param {unknown} reason */
        create: (aborted, reason) => (aborted ? AbortSignal.abort(reason) : new AbortSignal(CONSTRUCTOR_KEY)),
        /** @param {AbortSignal} signal @param {unknown} reason @param {() => void} [beforeListeners] */
        abort: (signal, reason, beforeListeners) => signal.#aborted || signal.#abort(reason, beforeListeners),
        /** @param {object} signal @param {(reason: unknown) => void} dependent */
        follow(signal, dependent) {
          if (!(#aborted in signal)) return false
          if (signal.#aborted) dependent(signal.#reason)
          else (signal.#dependents ??= []).push(dependent)
          return true
        },
      }
    }
  }

  class AbortController {
    #signal = new AbortSignal(CONSTRUCTOR_KEY)

    get signal() {
      return this.#signal
    }

    /** @param {unknown} [reason] */
    abort(reason) {
      signalInternals.abort(this.#signal, reason)
    }

    /** @param {number} _depth @param {object} options @param {Function} inspect */
    [Symbol.for('nodejs.util.inspect.custom')](_depth, options, inspect) {
      return `AbortController ${inspect({ signal: this.#signal }, options)}`
    }
  }

  return { ...signalInternals, defaultReason, AbortController, AbortSignal }
}
