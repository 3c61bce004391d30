// Event, CustomEvent and EventTarget.

/** @typedef {{ listener: any, once: boolean, capture: boolean }} Entry */
/** @typedef {boolean | { once?: boolean, capture?: boolean, signal?: AbortSignal }} Options */

/** @type {WeakSet<Event>} */
const stoppedEvents = new WeakSet()

class Event {
  /** @param {string} type @param {{ bubbles?: boolean, cancelable?: boolean }} [options] */
  constructor(type, options) {
    this.type = `${type}`
    this.bubbles = Boolean(options?.bubbles)
    this.cancelable = Boolean(options?.cancelable)
    this.defaultPrevented = false
  }

  preventDefault() {
    this.defaultPrevented = this.cancelable
  }

  stopPropagation() {}

  stopImmediatePropagation() {
    stoppedEvents.add(this)
  }
}

class CustomEvent extends Event {
  /** @param {string} type @param {{ detail?: unknown, cancelable?: boolean }} [options] */
  constructor(type, options) {
    super(type, options)
    this.detail = options?.detail ?? null
  }
}

/** @param {Options} [options] */
const isCapture = (options) => Boolean(typeof options === 'object' ? options?.capture : options)

/** @param {undefined} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  /** @type {(target: EventTarget, type: string) => unknown[]} */
  let getListeners = () => []

  class EventTarget {
    /** The listener entries, by event type. @type {Map<string, Set<Entry>> | undefined} */
    #entries

    static {
      getListeners = (target, type) => [...(target.#entries?.get(type) ?? [])].map((entry) => entry.listener)
    }

    /** @param {string} type @param {unknown} listener @param {Options} [options] */
    #findEntry(type, listener, options) {
      const capture = isCapture(options)
      for (const entry of this.#entries?.get(type) ?? []) {
        if (entry.listener === listener && entry.capture === capture) return entry
      }
    }

    /** @param {string} type @param {unknown} listener @param {Options} [options] */
    addEventListener(type, listener, options) {
      const { once = false, signal } = (typeof options === 'object' && options) || {}
      if (listener == null || signal?.aborted || this.#findEntry(type, listener, options)) return
      this.#entries ??= new Map()
      const entries = this.#entries.get(type) ?? new Set()
      const entry = { listener, once, capture: isCapture(options) }
      this.#entries.set(type, entries.add(entry))
      signal?.addEventListener('abort', () => entries.delete(entry))
    }

    /** @param {string} type @param {unknown} listener @param {Options} [options] */
    removeEventListener(type, listener, options) {
      const entry = this.#findEntry(type, listener, options)
      if (entry) this.#entries?.get(type)?.delete(entry)
    }

    /** @param {Event} event */
    dispatchEvent(event) {
      const entries = this.#entries?.get(event.type) ?? new Set()
      Object.assign(event, { target: this, currentTarget: this })
      for (const entry of [...entries]) {
        if (!entries.has(entry) || stoppedEvents.has(event)) continue
        if (entry.once) entries.delete(entry)
        try {
          if (typeof entry.listener === 'function') entry.listener.call(this, event)
          else entry.listener.handleEvent?.(event)
        } catch (error) {
          require('sim:errors').uncaught(error)
        }
      }
      return !event.defaultPrevented
    }
  }

  return { Event, CustomEvent, EventTarget, getListeners }
}
