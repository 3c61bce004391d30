// Observes calls and promises, and leaves their results and their order unchanged.
import { types } from 'node:util'
import { promiseHooks } from 'node:v8'

/** @typedef {(proceed: (args?: any[]) => any, args: any[], receiver: any) => any} Interceptor */

/** @type {(() => void)[]} */
const restoreCallbacks = []

/** The object in the prototype chain of `object` that has `key`. @param {any} object @param {PropertyKey} key */
export function findPropertyOwner(object, key) {
  while (object && !Object.hasOwn(object, key)) object = Object.getPrototypeOf(object)
  return object
}

/** A proxy keeps the name, length and properties of `original`. @param {Function} original @param {Interceptor} interceptor */
export const wrapFunction = (original, interceptor) =>
  new Proxy(original, {
    apply: (_, receiver, args) =>
      interceptor((actual = args) => Reflect.apply(original, receiver, actual), args, receiver),
  })

/**
 * Wraps the method `key` where it is defined, until `restoreOriginals`. Does nothing if `object` has no such method.
 * @param {any} object @param {string} key @param {Interceptor} interceptor
 */
export function interceptMethod(object, key, interceptor) {
  const owner = findPropertyOwner(object, key)
  const original = owner && Object.getOwnPropertyDescriptor(owner, key)?.value
  if (typeof original !== 'function') return
  Reflect.defineProperty(owner, key, { value: wrapFunction(original, interceptor) })
  addRestorer(() => Reflect.defineProperty(owner, key, { value: original }))
}

/** @param {() => void} restore Undoes a change to an object that outlives the run, such as a prototype. */
export const addRestorer = (restore) => void restoreCallbacks.push(restore)

export function restoreOriginals() {
  for (const restore of restoreCallbacks.splice(0).reverse()) restore()
}

/** @type {WeakSet<object>} The promises that have a handler other than an observer's. */
const handledPromises = new WeakSet()
/** @type {WeakMap<object, Promise<unknown>>} For an observed promise, the one that reports its unhandled rejection. */
const rejectionReporters = new WeakMap()
let isAttachingObserver = false

promiseHooks.onInit((_, parent) => {
  if (!parent || isAttachingObserver) return
  handledPromises.add(parent)
  const reporter = rejectionReporters.get(parent)
  if (rejectionReporters.delete(parent)) reporter?.catch(() => {})
})

/** @typedef {{isRejected: boolean, value: any, isHandled?: boolean}} Settlement */

/**
 * Calls `onSettled` when `result` settles, or at once if it is not a promise. Nothing is chained after the observer, so other
 * microtasks keep their order, and a rejection that nothing else handles is still an unhandled rejection.
 * @param {unknown} result @param {(settlement: Settlement) => void} onSettled
 */
export function observeResult(result, onSettled) {
  if (!types.isPromise(result)) return onSettled({ isRejected: false, value: result })
  isAttachingObserver = true
  Promise.prototype.then.call(
    result,
    (value) => onSettled({ isRejected: false, value }),
    (value) => {
      const isHandled = handledPromises.has(result)
      onSettled({ isRejected: true, value, isHandled })
      if (!isHandled && !rejectionReporters.has(result)) rejectionReporters.set(result, Promise.reject(value))
    },
  )
  isAttachingObserver = false
}

/** Returns what `call` returns. A throw is a rejected outcome. @param {() => any} call @param {(settlement: Settlement) => void} onSettled */
export function observeCall(call, onSettled) {
  let result
  try {
    result = call()
  } catch (value) {
    onSettled({ isRejected: true, value })
    throw value
  }
  observeResult(result, onSettled)
  return result
}

/** The service behind one of Cordis's per-context proxies. @param {any} value */
export const unwrapService = (value) => value?.[Symbol.for('cordis.original')] ?? value
