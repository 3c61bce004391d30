// node:util/types.

const CLASS_NAMES = `ArrayBuffer SharedArrayBuffer DataView Date RegExp Map Set WeakMap WeakSet Promise Int8Array Uint8Array
  Uint8ClampedArray Int16Array Uint16Array Int32Array Uint32Array BigInt64Array BigUint64Array Float16Array Float32Array
  Float64Array`
const BOXED_CLASS_NAMES = ['Number', 'String', 'Boolean', 'BigInt', 'Symbol']

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { getClassName, isProxy } = require('sim:reflection')
  /** @param {string[]} kinds */
  const createClassPredicate =
    (...kinds) =>
    (/** @type {unknown} */ value) =>
      kinds.includes(getClassName(value))
  return {
    ...Object.fromEntries(CLASS_NAMES.split(/\s+/).map((kind) => [`is${kind}`, createClassPredicate(kind)])),
    ...Object.fromEntries(BOXED_CLASS_NAMES.map((kind) => [`is${kind}Object`, createClassPredicate(kind)])),
    isProxy,
    isBoxedPrimitive: createClassPredicate(...BOXED_CLASS_NAMES),
    isNativeError: createClassPredicate('Error'),
    isArgumentsObject: createClassPredicate('Arguments'),
    isAnyArrayBuffer: createClassPredicate('ArrayBuffer', 'SharedArrayBuffer'),
    isAsyncFunction: createClassPredicate('AsyncFunction', 'AsyncGeneratorFunction'),
    isGeneratorFunction: createClassPredicate('GeneratorFunction', 'AsyncGeneratorFunction'),
    isGeneratorObject: createClassPredicate('Generator', 'AsyncGenerator'),
    isMapIterator: createClassPredicate('Map Iterator'),
    isSetIterator: createClassPredicate('Set Iterator'),
    isArrayBufferView: ArrayBuffer.isView,
    isTypedArray: (/** @type {unknown} */ value) => ArrayBuffer.isView(value) && getClassName(value) !== 'DataView',
    isModuleNamespaceObject: (/** @type {any} */ value) =>
      value?.[Symbol.toStringTag] === 'Module' && !Object.getPrototypeOf(value),
  }
}
