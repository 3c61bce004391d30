// The WebAssembly namespace.

const MAX_PAGE_COUNT = 65536
/** V8's messages, by wasmi's trap code. @type {Record<string, string>} */
const TRAP_MESSAGES = {
  UnreachableCodeReached: 'unreachable',
  MemoryOutOfBounds: 'memory access out of bounds',
  TableOutOfBounds: 'table index is out of bounds',
  IntegerDivisionByZero: 'divide by zero',
  IntegerOverflow: 'divide result unrepresentable',
  BadConversionToInteger: 'float unrepresentable in integer range',
}

/** @param {any} native @param {import('../../engine/types.js').Require} require */
export default (native, require) => {
  const { unsupported } = require('sim:errors')
  const { createUnsupportedStub } = require('sim:io')
  /** The native description of a Module, and the native index of a Memory. @type {WeakMap<object, any>} */
  const nativeValues = new WeakMap()

  const [CompileError, LinkError, RuntimeError] = ['CompileError', 'LinkError', 'RuntimeError'].map((name) => {
    const Class = Object.defineProperty(class extends Error {}, 'name', { value: name })
    Class.prototype.name = name
    return Class
  })

  /** @param {string} code */
  const createTrapError = (code) => new RuntimeError(TRAP_MESSAGES[code] ?? unsupported(`the WebAssembly trap ${code}`))

  /** @param {any} source */
  function toBytes(source) {
    if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength)
    if (source instanceof ArrayBuffer) return new Uint8Array(source)
    throw new TypeError('WebAssembly.Module(): Argument 0 must be a buffer source')
  }

  const hasWasmMagicNumber = (/** @type {Uint8Array} */ bytes) =>
    String.fromCharCode(...bytes.subarray(0, 4)) === '\0asm'

  class Module {
    /** @param {unknown} source */
    constructor(source) {
      if (!hasWasmMagicNumber(toBytes(source)))
        throw new CompileError('WebAssembly.Module(): expected magic word 00 61 73 6d')
      nativeValues.set(this, native.compile(toBytes(source)))
    }

    static imports = (/** @type {Module} */ module) => structuredClone(nativeValues.get(module).imports)
    static exports = (/** @type {Module} */ module) => structuredClone(nativeValues.get(module).exports)
    static customSections = createUnsupportedStub('WebAssembly.Module.customSections')
  }

  class Memory {
    /** @param {{ initial: number, maximum?: number, shared?: boolean }} descriptor */
    constructor({ initial, maximum, shared }) {
      if (shared || !(initial >= 0 && initial <= (maximum ?? initial) && (maximum ?? initial) <= MAX_PAGE_COUNT))
        unsupported('a shared or invalid WebAssembly.Memory')
      nativeValues.set(this, native.createMemory(initial, maximum))
    }

    get buffer() {
      return native.getBuffer(nativeValues.get(this))
    }

    /** @param {number} pageCount */
    grow(pageCount) {
      return (
        native.growMemory(nativeValues.get(this), pageCount) ?? unsupported('a WebAssembly.Memory that cannot grow')
      )
    }
  }

  /** @type {Record<string, (index: number) => unknown>} Creates the object of an export, by kind. */
  const exportWrapperFactories = {
    function:
      (index) =>
      (/** @type {unknown[]} */ ...args) =>
        native.callFunction(index, args, createTrapError),
    memory(index) {
      const memory = Object.create(Memory.prototype)
      nativeValues.set(memory, index)
      return memory
    },
    global: (index) => ({
      get value() {
        return native.getGlobal(index)
      },
      set value(_value) {
        unsupported('setting a WebAssembly.Global')
      },
      valueOf: () => native.getGlobal(index),
    }),
    table: (index) => ({
      /** @param {number} elementIndex */
      get(elementIndex) {
        const element = native.getTableElement(index, elementIndex)
        if (element === undefined) throw new RangeError(`WebAssembly.Table.get(): invalid address ${elementIndex}`)
        return element === null ? null : exportWrapperFactories.function(element)
      },
      ...Object.fromEntries(
        ['grow', 'length', 'set'].map((name) => [name, createUnsupportedStub(`WebAssembly.Table.${name}`)]),
      ),
    }),
  }

  class Instance {
    /** @param {Module} module @param {any} [importObject] */
    constructor(module, importObject) {
      const { index, imports, exports } = nativeValues.get(module)
      /** @param {{ module: string, name: string, kind: string }} item */
      function resolveImport({ module: moduleName, name, kind }) {
        const value = importObject[moduleName][name]
        if (kind !== 'function' && kind !== 'memory') unsupported(`importing a ${kind} into WebAssembly`)
        if (kind === 'function' ? typeof value === 'function' : value instanceof Memory)
          return nativeValues.get(value) ?? value
        throw new LinkError(`WebAssembly.Instance(): Import "${moduleName}" "${name}": expected a ${kind}`)
      }
      const exportIndexes = native.instantiate(index, imports.map(resolveImport))
      const entries = exports.map((/** @type {any} */ { name, kind }, /** @type {number} */ position) => [
        name,
        exportWrapperFactories[kind](exportIndexes[position]),
      ])
      this.exports = Object.freeze({ __proto__: null, ...Object.fromEntries(entries) })
    }
  }

  const unmodelledMembers = ['Exception', 'Global', 'Table', 'Tag', 'compileStreaming', 'instantiateStreaming']
  return {
    ...Object.fromEntries(unmodelledMembers.map((name) => [name, createUnsupportedStub(`WebAssembly.${name}`)])),
    ...{ CompileError, Instance, LinkError, Memory, Module, RuntimeError },
    validate: (/** @type {unknown} */ source) => hasWasmMagicNumber(toBytes(source)) && Boolean(new Module(source)),
    compile: async (/** @type {unknown} */ source) => new Module(source),
    /** @param {unknown} source @param {unknown} [importObject] */
    async instantiate(source, importObject) {
      if (source instanceof Module) return new Instance(source, importObject)
      const module = new Module(source)
      return { module, instance: new Instance(module, importObject) }
    },
  }
}
