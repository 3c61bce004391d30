// structuredClone.

const ERROR_CLASSES = { Error, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError }

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { getClassName, isProxy } = require('sim:reflection')
  const uncloneableObjects = new WeakSet()
  /** @param {unknown} description */
  const createCloneError = (description) =>
    new DOMException(`${String(description)} could not be cloned.`, 'DataCloneError')

  /** @param {any} value @param {Map<object, unknown>} copies @returns {any} */
  function clone(value, copies) {
    if (typeof value === 'symbol' || typeof value === 'function') throw createCloneError(value)
    if (typeof value !== 'object' || value === null) return value
    if (copies.has(value)) return copies.get(value)
    const kind = isProxy(value) && value !== process.env ? 'Proxy' : getClassName(value)
    if (kind === 'Object' && /^\[object URL(SearchParams)?]$/.test(Object.prototype.toString.call(value)))
      throw new DOMException('Cannot clone object of unsupported type.', 'DataCloneError')
    if (uncloneableObjects.has(value))
      throw new DOMException('Cannot clone object of unsupported type.', 'DataCloneError')
    if (['Blob', 'File'].includes(value[Symbol.toStringTag]))
      return value.name === undefined ? value.slice(0, value.size, value.type) : new File([value], value.name, value)
    const copy = createEmptyCopy(value, kind, copies)
    copies.set(value, copy)
    if (kind === 'Map') for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies))
    else if (kind === 'Set') for (const item of value) copy.add(clone(item, copies))
    else if (kind === 'Error' && Object.hasOwn(value, 'cause'))
      defineDataProperty(copy, 'cause', clone(value.cause, copies), false)
    else if (kind === 'Object' || kind === 'Array') {
      for (const key of Object.keys(value)) {
        if (key === '__proto__') defineDataProperty(copy, key, clone(value[key], copies), true)
        else copy[key] = clone(value[key], copies)
      }
    }
    return copy
  }

  /** @param {object} owner @param {string} key @param {unknown} value @param {boolean} enumerable */
  const defineDataProperty = (owner, key, value, enumerable) =>
    Object.defineProperty(owner, key, { value, enumerable, writable: true, configurable: true })

  /**
   * Creates the copy of `value`, without its members.
   * @param {any} value
   * @param {string} kind
   * @param {Map<object, unknown>} copies
   * @returns {any}
   */
  function createEmptyCopy(value, kind, copies) {
    switch (kind) {
      case 'Object':
        return {}
      case 'Array':
        return new Array(value.length)
      case 'Map':
        return new Map()
      case 'Set':
        return new Set()
      case 'Date':
        return new Date(value.getTime())
      case 'RegExp':
        return new RegExp(value.source, value.flags)
      case 'ArrayBuffer':
        return value.slice(0)
      case 'SharedArrayBuffer':
        return value
      case 'Number':
      case 'String':
      case 'Boolean':
      case 'BigInt':
        return Object(value.valueOf())
      case 'DOMException':
        return new DOMException(value.message, value.name)
      case 'Error':
        return defineDataProperty(
          new (Reflect.get(ERROR_CLASSES, value.name) ?? Error)(value.message),
          'stack',
          value.stack,
          false,
        )
    }
    if (!ArrayBuffer.isView(value)) throw createCloneError(`#<${kind === 'Proxy' ? 'Object' : kind}>`)
    const length = 'length' in value ? value.length : value.byteLength
    return new (Reflect.get(globalThis, kind))(clone(value.buffer, copies), value.byteOffset, length)
  }

  /** @param {unknown} value @param {{ transfer?: unknown[] }} [options] */
  function structuredClone(value, options) {
    const copy = clone(value, new Map())
    for (const transferable of options?.transfer ?? []) {
      if (transferable instanceof ArrayBuffer) transferable.transfer()
      else require('sim:errors').unsupported('transferring anything but an ArrayBuffer')
    }
    return copy
  }

  return { structuredClone, uncloneableObjects }
}
