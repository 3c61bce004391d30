// node:zlib.

const CLASS_NAMES =
  'Deflate DeflateRaw Gzip Inflate InflateRaw Gunzip Unzip BrotliCompress BrotliDecompress ZstdCompress ZstdDecompress'
/** The values of `Flush` in mod.rs. */
const [NO_FLUSH, SYNC_FLUSH, FINISH] = [0, 1, 2]

/** @param {string} prefix @param {string} names Each name has the next value, unless it has `=VALUE`. */
function defineConstants(prefix, names) {
  let value = -1
  const toConstantEntry = (/** @type {string[]} */ [name, text]) => [
    prefix + name,
    (value = text ? Number(text) : value + 1),
  ]
  return Object.fromEntries(names.split(/\s+/).map((name) => toConstantEntry(name.split('='))))
}

const codes = defineConstants(
  'Z_',
  'VERSION_ERROR=-6 BUF_ERROR MEM_ERROR DATA_ERROR STREAM_ERROR ERRNO OK STREAM_END NEED_DICT',
)
const constants = Object.freeze({
  ...codes,
  ...defineConstants(
    'Z_',
    `NO_FLUSH PARTIAL_FLUSH SYNC_FLUSH FULL_FLUSH FINISH BLOCK DEFAULT_COMPRESSION=-1 NO_COMPRESSION BEST_SPEED
    BEST_COMPRESSION=9 DEFAULT_STRATEGY=0 FILTERED HUFFMAN_ONLY RLE FIXED MIN_WINDOWBITS=8 MAX_WINDOWBITS=15
    DEFAULT_WINDOWBITS=15 MIN_CHUNK=64 MAX_CHUNK=Infinity DEFAULT_CHUNK=16384 MIN_MEMLEVEL=1 DEFAULT_MEMLEVEL=8 MAX_MEMLEVEL
    MIN_LEVEL=-1 MAX_LEVEL=9 DEFAULT_LEVEL=-1`,
  ),
  ...defineConstants(
    'BROTLI_',
    `OPERATION_PROCESS OPERATION_FLUSH OPERATION_FINISH MODE_GENERIC=0 MODE_TEXT MODE_FONT DEFAULT_MODE=0
    PARAM_MODE=0 PARAM_QUALITY PARAM_LGWIN PARAM_LGBLOCK PARAM_DISABLE_LITERAL_CONTEXT_MODELING PARAM_SIZE_HINT
    PARAM_LARGE_WINDOW MIN_QUALITY=0 MAX_QUALITY=11 DEFAULT_QUALITY=11 MIN_WINDOW_BITS=10 MAX_WINDOW_BITS=24 DEFAULT_WINDOW=22`,
  ),
  ...defineConstants(
    'ZSTD_',
    `e_continue e_flush e_end fast=1 dfast greedy lazy lazy2 btlazy2 btopt btultra btultra2
    c_compressionLevel=100 c_windowLog c_strategy=107 c_contentSizeFlag=200 c_checksumFlag d_windowLogMax=100 CLEVEL_DEFAULT=3`,
  ),
})

/**
 * @typedef {(input: Uint8Array, flush: number, maxLength: number) => [Buffer, number] | undefined} Codec
 * @param {{ createCodec(className: string, level: number, windowBits: number): Codec,
 *   computeCrc32(bytes: Uint8Array, initialValue: number): number }} native
 * @param {import('../../engine/types.js').Require} require
 */
export default ({ createCodec, computeCrc32 }, require) => {
  const { coded, invalidType, markUnsupported, unsupported } = require('sim:errors')
  const { outOfRange, validateInteger, validateType } = require('sim:validate')
  const { runLater } = require('sim:io')

  /** @param {any} options @param {string} name @param {number} min @param {number} max */
  function getRangeCheckedOption(options, name, min, max) {
    const value = options?.[name]
    if (value === undefined || Number.isNaN(value)) return
    validateType(`options.${name}`, value, 'number')
    if (value < min || value > max) throw outOfRange(`options.${name}`, `>= ${min} and <= ${max}`, value)
    return value
  }

  /** @param {any} input */
  function toBytes(input) {
    if (typeof input === 'string' || input instanceof ArrayBuffer) return Buffer.from(/** @type {any} */ (input))
    if (ArrayBuffer.isView(input)) return new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
    throw invalidType('buffer', 'of type string or an instance of Buffer, TypedArray, DataView, or ArrayBuffer', input)
  }

  class Engine {
    bytesWritten = 0
    #process

    /** @param {string} className @param {any} options */
    constructor(className, options) {
      for (const name of ['dictionary', 'rejectGarbageAfterEnd'])
        if (options?.[name]) unsupported(`zlib with the option ${name}`)
      const isZlib = !/^(?:Brotli|Zstd)/.test(className)
      const level = isZlib
        ? getRangeCheckedOption(options, 'level', -1, 9)
        : (options?.params?.[constants.BROTLI_PARAM_QUALITY] ?? 11)
      const windowBits = isZlib
        ? options?.windowBits !== 0 && getRangeCheckedOption(options, 'windowBits', className === 'Gzip' ? 9 : 8, 15)
        : 22
      this.finishValue = isZlib ? constants.Z_FINISH : constants.BROTLI_OPERATION_FINISH
      this.writeFlush = this.parseFlush(options?.flush)
      this.finalFlush = this.parseFlush(options?.finishFlush ?? this.finishValue)
      this.maxOutputLength = getRangeCheckedOption(options, 'maxOutputLength', 1, Number.MAX_SAFE_INTEGER) ?? Infinity
      this.#process = createCodec(className, level >= 0 ? level : 6, windowBits || 15)
    }

    /** @param {unknown} value */
    parseFlush(value) {
      return value === this.finishValue ? FINISH : value ? SYNC_FLUSH : NO_FLUSH
    }

    /** @param {Uint8Array} input @param {number} flush */
    process(input, flush, maxLength = Infinity) {
      const result = this.#process(input, flush, maxLength)
      if (!result)
        throw coded(RangeError, 'ERR_BUFFER_TOO_LARGE', `Cannot create a Buffer larger than ${maxLength} bytes`)
      this.bytesWritten += result[1]
      return result[0]
    }
  }

  /** @param {string} className @param {unknown} input @param {any} options Returns a function that computes the result. */
  function prepareOneShotCodec(className, input, options) {
    const [engine, bytes] = [new Engine(className, options), toBytes(input)]
    return () => {
      const buffer = engine.process(bytes, engine.finalFlush, engine.maxOutputLength)
      return options?.info ? { buffer, engine } : buffer
    }
  }

  /** @param {string} className */
  function defineStreamClass(className) {
    class ZlibStream extends require('node:stream').Transform {
      #engine

      /** @param {any} [options] */
      constructor(options) {
        super({ highWaterMark: options?.highWaterMark })
        this.#engine = new Engine(className, options)
        this._chunkSize = options?.chunkSize ?? constants.Z_DEFAULT_CHUNK
      }

      get bytesWritten() {
        return this.#engine.bytesWritten
      }

      /** @param {Uint8Array} input @param {number} flush @param {(error?: unknown) => void} done */
      #convert(input, flush, done) {
        runLater(
          () => this.#engine.process(input, flush),
          (/** @type {unknown} */ error, /** @type {Buffer} */ output) => {
            if (error) return done(error)
            for (let offset = 0; offset < output.length; offset += this._chunkSize)
              this.push(output.subarray(offset, offset + this._chunkSize))
            done()
          },
        )
      }

      /** @param {any} chunk @param {string} _encoding @param {(error?: unknown) => void} done */
      _transform(chunk, _encoding, done) {
        this.#convert(chunk, chunk._flush ?? this.#engine.writeFlush, done)
      }

      /** @param {(error?: unknown) => void} done */
      _flush(done) {
        this.#convert(Buffer.alloc(0), this.#engine.finalFlush, done)
      }

      /** @param {any[]} args */
      flush(...args) {
        const callback = typeof args.at(-1) === 'function' ? args.pop() : undefined
        if (className.startsWith('Zstd')) unsupported('flushing a Zstandard stream')
        if (!this.writableEnded)
          this.write(
            Object.assign(Buffer.alloc(0), { _flush: this.#engine.parseFlush(args[0] ?? SYNC_FLUSH) }),
            callback,
          )
        else if (callback) this.writableFinished ? process.nextTick(callback) : this.once('end', callback)
      }

      /** @param {Function} [callback] */
      close(callback) {
        if (callback) require('node:stream').finished(this, callback)
        this.destroy()
      }
    }
    markUnsupported(ZlibStream.prototype, `zlib.${className}`, '_processChunk params reset')
    return Object.defineProperty(ZlibStream, 'name', { value: className })
  }

  /** @param {any} data */
  function crc32(data, initialValue = 0) {
    if (typeof data !== 'string' && !ArrayBuffer.isView(data))
      throw invalidType('data', 'of type string or an instance of Buffer, TypedArray, or DataView', data)
    validateInteger('value', initialValue, 0, 2 ** 32 - 1)
    return computeCrc32(toBytes(data), initialValue)
  }

  /** @type {any} */
  const zlib = {
    constants,
    crc32,
    codes: { ...codes, ...Object.fromEntries(Object.entries(codes).map((entry) => entry.reverse())) },
  }
  for (const [name, value] of Object.entries(constants))
    if (name.startsWith('Z_')) Object.defineProperty(zlib, name, { value })
  for (const className of CLASS_NAMES.split(' ')) {
    const name = className[0].toLowerCase() + className.slice(1)
    /** @type {any} */
    let Class
    Object.defineProperty(zlib, className, {
      enumerable: true,
      configurable: true,
      get: () => (Class ??= defineStreamClass(className)),
    })
    zlib[`create${className}`] = (/** @type {unknown} */ options) => new zlib[className](options)
    /** @param {unknown} input @param {unknown} [options] */
    zlib[`${name}Sync`] = (input, options) => prepareOneShotCodec(className, input, options)()
    /** @param {unknown} input @param {any} options @param {any} [callback] */
    zlib[name] = (input, options, callback) => {
      if (typeof options === 'function') [options, callback] = [undefined, options]
      validateType('callback', callback, 'function')
      const convert = prepareOneShotCodec(className, input, options)
      runLater(convert, callback)
    }
  }
  return zlib
}
