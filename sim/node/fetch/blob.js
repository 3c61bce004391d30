// Blob and File.

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { coded } = require('sim:errors')
  const { Buffer } = require('node:buffer')
  /** @type {(blob: Blob) => Buffer} */
  let getBlobBytes

  /** @param {any} part @param {unknown} endings */
  function toBytes(part, endings) {
    if (part instanceof Blob) return getBlobBytes(part)
    if (ArrayBuffer.isView(part)) return Buffer.from(part.buffer, part.byteOffset, part.byteLength)
    if (part instanceof ArrayBuffer) return Buffer.from(part)
    return Buffer.from(endings === 'native' ? `${part}`.replace(/\r?\n/g, require('node:os').EOL) : `${part}`)
  }

  class Blob {
    #bytes
    #type

    static {
      getBlobBytes = (blob) => blob.#bytes
    }

    /** @param {any} parts @param {{ type?: string, endings?: string }} [options] */
    constructor(parts = [], options) {
      if (typeof parts !== 'object' || !parts?.[Symbol.iterator])
        throw coded(TypeError, 'ERR_INVALID_ARG_TYPE', 'Value cannot be converted to sequence.')
      const type = `${options?.type ?? ''}`
      this.#bytes = Buffer.concat(Array.from(parts, (part) => toBytes(part, options?.endings)))
      this.#type = /[^ -~]/.test(type) ? '' : type.toLowerCase()
    }

    get size() {
      return this.#bytes.length
    }

    get type() {
      return this.#type
    }

    /** @param {number} [start] @param {number} [end] @param {string} [type] */
    slice(start, end, type) {
      return new Blob([this.#bytes.subarray(start, end)], { type })
    }

    async bytes() {
      return new Uint8Array(this.#bytes)
    }

    async arrayBuffer() {
      return new Uint8Array(this.#bytes).buffer
    }

    async text() {
      return new TextDecoder().decode(this.#bytes)
    }

    stream() {
      return require('node:stream/web').ReadableStream.from(this.size > 0 ? [new Uint8Array(this.#bytes)] : [])
    }

    textStream() {
      return this.stream().pipeThrough(new TextDecoderStream())
    }

    /** @returns {string} */
    get [Symbol.toStringTag]() {
      return this instanceof File ? 'File' : 'Blob'
    }

    /** @param {number} _depth @param {object} options @param {Function} inspect */
    [Symbol.for('nodejs.util.inspect.custom')](_depth, options, inspect) {
      const fileMembers = this instanceof File && { name: this.name, lastModified: this.lastModified }
      return `${this[Symbol.toStringTag]} ${inspect({ size: this.size, type: this.type, ...fileMembers }, options)}`
    }
  }

  class File extends Blob {
    #name
    #lastModified

    /** @param {any[]} args */
    constructor(...args) {
      if (args.length < 2)
        throw coded(TypeError, 'ERR_MISSING_ARGS', 'The "fileBits" and "fileName" arguments must be specified')
      const [parts, name, options] = args
      super(parts, options)
      this.#name = `${name}`.toWellFormed()
      this.#lastModified = options?.lastModified === undefined ? Date.now() : Number(options.lastModified) || 0
    }

    get name() {
      return this.#name
    }

    get lastModified() {
      return this.#lastModified
    }
  }

  return { Blob, File, getBlobBytes: (/** @type {Blob} */ blob) => getBlobBytes(blob) }
}
