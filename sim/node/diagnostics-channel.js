// node:diagnostics_channel. The simulator's own modules publish nothing.

const TRACING_EVENTS = ['start', 'end', 'asyncStart', 'asyncEnd', 'error']
/** The channels on which Node itself publishes. */
const BUILT_IN_CHANNEL = /^(?:tracing:)?(?:undici:|(?:child_process|console|http|module|net|sqlite)(?:\.|:|$))/

/** @param {undefined} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  const { invalidType, uncaught, unsupported } = require('sim:errors')
  const { validateType } = require('sim:validate')
  /** @type {Map<string | symbol, Channel>} */
  const channels = new Map()
  const throwInNextTick = (/** @type {unknown} */ error) => process.nextTick(uncaught, error)

  class Channel {
    /** @type {Function[]} */
    #subscribers = []
    /** @type {Map<any, Function | undefined>} */
    #stores = new Map()

    /** @param {string | symbol} name */
    constructor(name) {
      this.name = name
      channels.set(name, this)
    }

    get hasSubscribers() {
      return this.#subscribers.length + this.#stores.size > 0
    }

    /** @param {Function} subscription */
    subscribe(subscription) {
      validateType('subscription', subscription, 'function')
      if (BUILT_IN_CHANNEL.test(String(this.name))) unsupported(`subscribing to Node's channel ${String(this.name)}`)
      this.#subscribers = [...this.#subscribers, subscription]
    }

    /** @param {Function} subscription */
    unsubscribe(subscription) {
      const index = this.#subscribers.indexOf(subscription)
      if (index >= 0) this.#subscribers = this.#subscribers.toSpliced(index, 1)
      return index >= 0
    }

    /** @param {unknown} store @param {Function} [transform] */
    bindStore(store, transform) {
      this.#stores.set(store, transform)
    }

    /** @param {unknown} store */
    unbindStore(store) {
      return this.#stores.delete(store)
    }

    /** @param {unknown} message */
    publish(message) {
      for (const subscriber of this.#subscribers) {
        try {
          subscriber(message, this.name)
        } catch (error) {
          throwInNextTick(error)
        }
      }
    }

    /** @param {unknown} message @param {Function} body @param {unknown} [self] @param {unknown[]} args */
    runStores(message, body, self, ...args) {
      let run = () => {
        this.publish(message)
        return body.apply(self, args)
      }
      for (const [store, transform] of this.#stores) {
        const runInner = run
        run = () => store.run(transform ? transform(message) : message, runInner)
      }
      return run()
    }

    withStoreScope() {
      unsupported('Channel.withStoreScope')
    }
  }

  /** @param {string | symbol} name */
  function getChannel(name) {
    if (typeof name !== 'string' && typeof name !== 'symbol')
      throw invalidType('channel', 'one of type string or symbol', name)
    return channels.get(name) ?? new Channel(name)
  }

  class TracingChannel extends /** @type {any} */ (Object) {
    /** @param {string | Record<string, Channel>} source */
    constructor(source) {
      super()
      for (const event of TRACING_EVENTS) {
        const value = typeof source === 'string' ? getChannel(`tracing:${source}:${event}`) : source[event]
        Object.defineProperty(this, event, { value })
      }
    }

    get hasSubscribers() {
      return TRACING_EVENTS.some((event) => this[event].hasSubscribers)
    }

    /** @param {Record<string, Function>} handlers */
    subscribe(handlers) {
      for (const event of TRACING_EVENTS) if (handlers[event]) this[event].subscribe(handlers[event])
    }

    /** @param {Record<string, Function>} handlers */
    unsubscribe(handlers) {
      const results = TRACING_EVENTS.map((event) => !handlers[event] || this[event].unsubscribe(handlers[event]))
      return !results.includes(false)
    }

    /** @param {any} context @param {unknown} error */
    #publishError(context, error) {
      context.error = error
      this.error.publish(context)
    }

    /** Calls `body` between the `start` and `end` events. @param {any} context @param {() => unknown} body */
    #traceCall(context, body) {
      return this.start.runStores(context, () => {
        try {
          return body()
        } catch (error) {
          this.#publishError(context, error)
          throw error
        } finally {
          this.end.publish(context)
        }
      })
    }

    /** @param {Function} body @param {any} context @param {unknown} self @param {unknown[]} args */
    traceSync(body, context = {}, self = undefined, ...args) {
      if (!this.hasSubscribers) return body.apply(self, args)
      return this.#traceCall(context, () => (context.result = body.apply(self, args)))
    }

    /** @param {Function} body @param {any} context @param {unknown} self @param {unknown[]} args */
    tracePromise(body, context = {}, self = undefined, ...args) {
      if (!this.hasSubscribers) return body.apply(self, args)
      const publishAsyncEvents = () => [this.asyncStart, this.asyncEnd].forEach((each) => each.publish(context))
      const onFulfilled = (/** @type {unknown} */ result) => {
        context.result = result
        publishAsyncEvents()
        return result
      }
      const onRejected = (/** @type {unknown} */ error) => {
        this.#publishError(context, error)
        publishAsyncEvents()
        throw error
      }
      return this.#traceCall(context, () => {
        const result = body.apply(self, args)
        return typeof result?.then === 'function' ? result.then(onFulfilled, onRejected) : (context.result = result)
      })
    }

    /** @param {Function} body @param {any} context @param {unknown} self @param {any[]} args */
    traceCallback(body, position = -1, context = {}, self = undefined, ...args) {
      if (!this.hasSubscribers) return body.apply(self, args)
      const callback = args.at(position)
      validateType('callback', callback, 'function')
      const onComplete = (/** @type {unknown[]} */ ...results) => {
        if (results[0]) this.#publishError(context, results[0])
        else context.result = results[1]
        return this.asyncStart.runStores(context, () => {
          try {
            return callback(...results)
          } finally {
            this.asyncEnd.publish(context)
          }
        })
      }
      return this.#traceCall(context, () => body.apply(self, args.with(position, onComplete)))
    }
  }

  return {
    Channel,
    channel: getChannel,
    hasSubscribers: (/** @type {string} */ name) => channels.get(name)?.hasSubscribers ?? false,
    /** @param {string} name @param {Function} subscription */
    subscribe: (name, subscription) => getChannel(name).subscribe(subscription),
    /** @param {string} name @param {Function} subscription */
    unsubscribe: (name, subscription) => getChannel(name).unsubscribe(subscription),
    tracingChannel: (/** @type {any} */ source) => new TracingChannel(source),
  }
}
