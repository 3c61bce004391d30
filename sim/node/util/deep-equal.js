// Deep equality, as node:util and node:assert define it.

/** @param {object} value */
const getEnumerableKeys = (value) =>
  Reflect.ownKeys(value).filter((key) => Object.prototype.propertyIsEnumerable.call(value, key))
/** @param {unknown} value */
const isObject = (value) => typeof value === 'object' && value !== null

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { getClassName } = require('sim:reflection')
  /** @param {unknown} value @returns {string} */
  const getKind = (value) => (Array.isArray(value) ? 'Array' : getClassName(value))

  /** @param {unknown} first @param {unknown} second @param {boolean} isStrict */
  function compare(first, second, isStrict) {
    /** The pairs currently being compared, for cycle detection. @type {Map<object, Set<object>>} */
    const pairsBeingCompared = new Map()

    /** @param {any} a @param {any} b @returns {boolean} */
    function equal(a, b) {
      if (Object.is(a, b)) return true
      // eslint-disable-next-line eqeqeq
      if (!isObject(a) || !isObject(b)) return !isStrict && !isObject(a) && !isObject(b) && a == b
      if (getKind(a) !== getKind(b) || (isStrict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b))) return false
      const comparedWith = pairsBeingCompared.get(a) ?? new Set()
      if (comparedWith.has(b)) return true
      pairsBeingCompared.set(a, comparedWith.add(b))
      const [keys, otherKeys] = [getEnumerableKeys(a), new Set(getEnumerableKeys(b))]
      const isSame =
        keys.length === otherKeys.size &&
        hasEqualInternalState(a, b) &&
        keys.every((key) => otherKeys.has(key) && equal(Reflect.get(a, key), Reflect.get(b, key)))
      comparedWith.delete(b)
      return isSame
    }

    /** Compares the state that is not stored in enumerable properties. @param {any} a @param {any} b */
    function hasEqualInternalState(a, b) {
      switch (getKind(a)) {
        case 'Array':
          return a.length === b.length
        case 'Date':
        case 'Number':
        case 'String':
        case 'Boolean':
        case 'BigInt':
        case 'Symbol':
          return Object.is(a.valueOf(), b.valueOf())
        case 'RegExp':
          return `${a}` === `${b}` && a.lastIndex === b.lastIndex
        case 'Error':
          return ['name', 'message', 'cause', 'errors'].every((key) => equal(a[key], b[key]))
        case 'ArrayBuffer':
          return Buffer.from(a).equals(Buffer.from(b))
        case 'Set':
          return a.size === b.size && matchUnordered([...a.difference(b)], [...b.difference(a)])
        case 'Map': {
          const getUnmatchedEntries = (
            /** @type {Map<unknown, unknown>} */ one,
            /** @type {Map<unknown, unknown>} */ other,
          ) => [...one].filter(([key]) => !other.has(key))
          return (
            a.size === b.size &&
            [...a].every(([key, item]) => !b.has(key) || equal(item, b.get(key))) &&
            matchUnordered(getUnmatchedEntries(a, b), getUnmatchedEntries(b, a))
          )
        }
        case 'WeakMap':
        case 'WeakSet':
        case 'Promise':
          return false
        default:
          return a[Symbol.toStringTag] !== 'URL' || a.href === b.href
      }
    }

    /** @param {unknown[]} items @param {unknown[]} others */
    const matchUnordered = (items, others) =>
      items.every((item) => {
        const index = others.findIndex((other) => equal(item, other))
        return index !== -1 && others.splice(index, 1).length > 0
      })

    return equal(first, second)
  }

  return {
    isDeepStrictEqual: (/** @type {unknown} */ a, /** @type {unknown} */ b) => compare(a, b, true),
    isDeepEqual: (/** @type {unknown} */ a, /** @type {unknown} */ b) => compare(a, b, false),
  }
}
