// node:events.

/** @typedef {Function & { listener?: Function }} Listener A `once` listener wraps the one that was given. */
/** @typedef {string | symbol} Name */

const errorMonitor = Symbol('events.errorMonitor')

/** Not a class, because legacy subclasses call it on their own `this`, or do not call it. @this {any} */
function EventEmitter() {
  if (!Object.hasOwn(this, '_events')) this._events = Object.create(null)
}

/**
 * Each list is replaced and never changed, so a dispatch needs no copy.
 * @param {any} emitter
 * @param {Name} name
 * @returns {Listener[]}
 */
const getListenerList = (emitter, name) => emitter._events?.[name] ?? []
/** @param {Listener} listener */
const unwrapListener = (listener) => listener.listener ?? listener

/** @param {undefined} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  const errors = require('sim:errors')

  /** @param {Listener} listener */
  function validateListener(listener) {
    if (typeof listener !== 'function') throw errors.invalidType('listener', 'of type function', listener)
  }

  /** @param {any} emitter @param {Name} name @param {Listener} listener @param {boolean} prepend */
  function addListener(emitter, name, listener, prepend) {
    validateListener(listener)
    emitter._events ??= Object.create(null)
    if (emitter._events.newListener) emitter.emit('newListener', name, unwrapListener(listener))
    emitter._events[name] = prepend
      ? [listener, ...getListenerList(emitter, name)]
      : [...getListenerList(emitter, name), listener]
    return emitter
  }

  /** @param {any} emitter @param {Name} name @param {Listener} listener */
  function wrapOnce(emitter, name, listener) {
    validateListener(listener)
    let wasListenerCalled = false
    /** @param {unknown[]} args */
    function wrapper(...args) {
      if (wasListenerCalled) return
      wasListenerCalled = true
      emitter.removeListener(name, wrapper)
      return listener.apply(emitter, args)
    }
    return Object.assign(wrapper, { listener })
  }

  /** @type {Record<string, (this: any, name: Name, ...rest: any[]) => unknown>} */
  const methods = {
    on(name, listener) {
      return addListener(this, name, listener, false)
    },
    prependListener(name, listener) {
      return addListener(this, name, listener, true)
    },
    once(name, listener) {
      return this.on(name, wrapOnce(this, name, listener))
    },
    prependOnceListener(name, listener) {
      return this.prependListener(name, wrapOnce(this, name, listener))
    },
    removeListener(name, listener) {
      validateListener(listener)
      const list = getListenerList(this, name)
      const index = list.findLastIndex((other) => other === listener || other.listener === listener)
      if (index === -1) return this
      if (list.length === 1) delete this._events[name]
      else this._events[name] = list.toSpliced(index, 1)
      if (this._events.removeListener) this.emit('removeListener', name, unwrapListener(listener))
      return this
    },
    removeAllListeners(name) {
      for (const eventName of name === undefined ? this.eventNames() : [name]) {
        for (const listener of getListenerList(this, eventName).toReversed()) this.removeListener(eventName, listener)
      }
      return this
    },
    emit(name, ...args) {
      if (name === 'error' && this._events?.[errorMonitor]) this.emit(errorMonitor, ...args)
      const list = getListenerList(this, name)
      if (name === 'error' && list.length === 0) {
        if (args[0] instanceof Error) throw args[0]
        throw errors.coded(Error, 'ERR_UNHANDLED_ERROR', `Unhandled error. (${require('node:util').inspect(args[0])})`)
      }
      for (const listener of list) listener.apply(this, args)
      return list.length > 0
    },
    listeners(name) {
      return getListenerList(this, name).map(unwrapListener)
    },
    rawListeners(name) {
      return [...getListenerList(this, name)]
    },
    listenerCount(name, listener) {
      const list = getListenerList(this, name)
      return (listener ? list.filter((other) => unwrapListener(other) === listener) : list).length
    },
    eventNames() {
      return Reflect.ownKeys(this._events ?? {})
    },
    setMaxListeners(count) {
      require('sim:validate').validateNumber('setMaxListeners', count)
      this._maxListeners = count
      return this
    },
    getMaxListeners() {
      return this._maxListeners ?? staticMembers.defaultMaxListeners
    },
  }
  Object.assign(EventEmitter.prototype, methods, { addListener: methods.on, off: methods.removeListener })

  /**
   * Adds `listener` to an emitter or an event target, and returns a function that removes it.
   * @param {any} source
   * @param {Name} name
   * @param {Function} listener
   */
  function listen(source, name, listener) {
    const [on, off] = source.on ? ['on', 'removeListener'] : ['addEventListener', 'removeEventListener']
    source[on](name, listener)
    return () => source[off](name, listener)
  }

  /**
   * Calls `onEvent` for each event `name`, and `onError` for an error or an abort. Returns the disposers.
   * @param {any} source
   * @param {Name} name
   * @param {AbortSignal | undefined} signal
   * @param {(args: unknown[]) => void} onEvent
   * @param {(error: unknown) => void} onError
   */
  function subscribe(source, name, signal, onEvent, onError) {
    if (signal?.aborted) throw errors.aborted(signal.reason)
    const disposers = [listen(source, name, (/** @type {unknown[]} */ ...args) => onEvent(args))]
    if (name !== 'error' && source.on) disposers.push(listen(source, 'error', onError))
    if (signal) disposers.push(listen(signal, 'abort', () => onError(errors.aborted(signal.reason))))
    return disposers
  }

  const staticMembers = Object.assign(EventEmitter, {
    EventEmitter,
    errorMonitor,
    defaultMaxListeners: 10,
    /** @param {any} source @param {Name} name @param {{ signal?: AbortSignal }} [options] */
    once(source, name, options) {
      return new Promise((resolve, reject) => {
        /** @param {(value: any) => void} settle */
        const withCleanup = (settle) => (/** @type {unknown} */ value) => (
          disposers.forEach((dispose) => dispose()),
          settle(value)
        )
        const disposers = subscribe(source, name, options?.signal, withCleanup(resolve), withCleanup(reject))
      })
    },
    /** @param {any} source @param {Name} name @param {{ signal?: AbortSignal, close?: Name[] }} [options] */
    on(source, name, options) {
      /** @type {unknown[][]} */
      const queuedEvents = []
      /** @type {{ error?: unknown } | undefined} */
      let end
      let wake = () => {}
      /** @param {{ error?: unknown }} result */
      const finish = (result) => ((end ??= result), disposers.forEach((dispose) => dispose()), wake())
      const disposers = subscribe(
        source,
        name,
        options?.signal,
        (args) => (queuedEvents.push(args), wake()),
        (error) => finish({ error }),
      )
      for (const closeEventName of options?.close ?? [])
        disposers.push(listen(source, closeEventName, () => finish({})))
      return (async function* () {
        try {
          while (queuedEvents.length > 0 || !end) {
            if (queuedEvents.length > 0) yield queuedEvents.shift()
            else await new Promise((resolve) => (wake = () => resolve(undefined)))
          }
          if ('error' in end) throw end.error
        } finally {
          finish({})
        }
      })()
    },
    /** @param {AbortSignal} signal @param {() => void} listener */
    addAbortListener(signal, listener) {
      if (signal.aborted) queueMicrotask(listener)
      return { [Symbol.dispose]: listen(signal, 'abort', listener) }
    },
    /** @param {any} source @param {string} name */
    getEventListeners: (source, name) =>
      source.listeners?.(name) ?? require('sim:event-target').getListeners(source, name),
    /** @param {any} source @param {Name} name */
    listenerCount: (source, name) => source.listenerCount(name),
    /** @param {number} count @param {any[]} sources */
    setMaxListeners(count, ...sources) {
      if (sources.length === 0) staticMembers.defaultMaxListeners = count
      for (const source of sources) source.setMaxListeners?.(count)
    },
  })
  return staticMembers
}
