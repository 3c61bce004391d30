// AsyncLocalStorage and AsyncResource. A context maps each storage to its store, and is never changed.

/** @typedef {Map<object, unknown> | undefined} Context */

/** @param {{ current(): Context, enter(context: Context): void }} native */
export default ({ current, enter }) => {
  /** @param {Context} context @param {Function} body @param {unknown} self @param {unknown[]} args */
  function runInContext(context, body, self, args) {
    const outer = current()
    enter(context)
    try {
      return body.apply(self, args)
    } finally {
      enter(outer)
    }
  }

  class AsyncResource {
    #context = current()

    /** @param {Function} body */
    static bind(body) {
      return new AsyncResource().bind(body)
    }

    /** @param {Function} body */
    bind(body) {
      const context = this.#context
      /** @this {unknown} @param {unknown[]} args */
      return function (...args) {
        return runInContext(context, body, this, args)
      }
    }

    /** @param {Function} body @param {unknown} [self] @param {unknown[]} args */
    runInAsyncScope(body, self, ...args) {
      return runInContext(this.#context, body, self, args)
    }

    emitDestroy() {
      return this
    }
  }

  class AsyncLocalStorage {
    #default

    /** @param {{ defaultValue?: unknown }} [options] */
    constructor(options) {
      this.#default = options?.defaultValue
    }

    static bind = AsyncResource.bind

    static snapshot() {
      return AsyncResource.bind((/** @type {Function} */ body, /** @type {unknown[]} */ ...args) => body(...args))
    }

    getStore() {
      return current()?.has(this) ? current()?.get(this) : this.#default
    }

    /** @param {unknown} store @param {Function} body @param {unknown[]} args */
    run(store, body, ...args) {
      return runInContext(new Map(current()).set(this, store), body, undefined, args)
    }

    /** @param {Function} body @param {unknown[]} args */
    exit(body, ...args) {
      return this.run(undefined, body, ...args)
    }

    /** @param {unknown} store */
    enterWith(store) {
      enter(new Map(current()).set(this, store))
    }

    disable() {
      this.enterWith(undefined)
    }
  }

  return { AsyncLocalStorage, AsyncResource }
}
