// What plugins import from dsh-scope. The scope tree itself is kept in Rust.

/** @template K, V */
class Entries {
  /** @type {Map<K, V>} */
  data = new Map()

  /** Returns an idempotent disposer. @param {K} key @param {V} value */
  add(key, value) {
    let isPresent = true
    this.data.set(key, value)
    return () => {
      if (isPresent) this.data.delete(key)
      isPresent = false
    }
  }

  values() {
    return this.data.values()
  }

  isEmpty() {
    return this.data.size === 0
  }
}

/** @extends {Entries<symbol, unknown>} */
class AnonymousEntries extends Entries {
  /** @param {unknown} value */
  append(value) {
    return this.add(Symbol(), value)
  }
}

/** @extends {Entries<string, unknown>} */
class NamedEntries extends Entries {
  /** @param {(name: string) => Error} duplicateError */
  constructor(duplicateError) {
    super()
    this.duplicateError = duplicateError
  }

  /** @param {string} name @param {unknown} value */
  insert(name, value) {
    if (this.has(name)) throw this.duplicateError(name)
    return this.add(name, value)
  }

  /** @param {string} name */
  get(name) {
    return this.data.get(name)
  }

  /** @param {string} name */
  has(name) {
    return this.data.has(name)
  }

  keys() {
    return this.data.keys()
  }

  entries() {
    return this.data.entries()
  }
}

/** @typedef {object | undefined} Key */

/**
 * @param {object} native
 * @param {(ctx: any) => Key} native.keyOf
 * @param {(key: Key) => Key} native.parentOf
 * @param {(key: Key, parent: Key) => void} native.link
 * @param {(ctx: any, key: Key) => any} native.open
 */
export default ({ keyOf, parentOf, link, open }) => {
  /** @param {Key} key @returns {object[]} */
  const scopeChainOf = (key) => (key === undefined ? [] : [key, ...scopeChainOf(parentOf(key))])

  /** @param {Key} key @param {Key} parent */
  function bindScopeParent(key, parent) {
    if (parentOf(key) !== undefined) throw new Error('dsh-scope: scope key is already bound to a parent')
    const rebind = (/** @type {Key} */ next) => link(key, next)
    rebind(parent)
    return { rebind }
  }

  /** @param {any} ctx @param {Key} key @param {{parent?: Key}} [options] */
  function createScope(ctx, key, options) {
    if (options?.parent !== undefined) bindScopeParent(key, options.parent)
    const fiber = open(ctx, key)
    const dispose = async () => {
      await fiber.dispose()
      await fiber.await()
    }
    return { ctx: fiber.ctx, rawDispose: fiber.dispose, dispose }
  }

  class ScopedLayers {
    /** @type {Map<Key, any>} */
    scoped = new Map()

    /** @param {(scope: Key) => any} createLayer @param {() => void} onChange */
    constructor(createLayer, onChange) {
      this.createLayer = createLayer
      this.onChange = onChange
      this.global = createLayer(undefined)
    }

    /** @param {Key} scope */
    peek(scope) {
      return this.scoped.get(scope)
    }

    /** @param {Key} scope */
    chainLayers(scope) {
      return scopeChainOf(scope)
        .flatMap((key) => this.peek(key) ?? [])
        .reverse()
    }

    /** @param {Key} scope @param {(layer: any) => Map<string, unknown>} pick */
    merge(scope, pick) {
      return new Map([this.global, ...this.chainLayers(scope)].flatMap((layer) => [...pick(layer).entries()]))
    }

    /** @param {any} ctx @param {(layer: any) => () => void} add @param {{notify?: boolean}} options */
    effect(ctx, add, { notify = true }) {
      const scope = keyOf(ctx)
      const notifyChange = () => void (notify && this.onChange())
      const change = () => {
        const layer = scope === undefined ? this.global : (this.peek(scope) ?? this.createLayer(scope))
        const undo = add(layer)
        if (scope !== undefined) this.scoped.set(scope, layer)
        return () => {
          undo()
          if (layer.isEmpty()) this.scoped.delete(scope)
          notifyChange()
        }
      }
      // Yield the disposer first, so that the change is rolled back if a listener throws.
      return ctx.effect(function* () {
        yield change()
        notifyChange()
      })
    }
  }

  return {
    AnonymousEntries,
    NamedEntries,
    ScopedLayers,
    bindScopeParent,
    createScope,
    scopeChainOf,
    scopeOf: keyOf,
    scopeParentOf: parentOf,
    scopeTarget: (/** @type {unknown} */ _base, /** @type {Key} */ key) => ({ _carries: key }),
    carrierKeyOf: (/** @type {any} */ carrier) => carrier?._carries,
    isScopeCarrier: (/** @type {any} */ value) => Object.hasOwn(Object(value), '_carries'),
  }
}
