// node:crypto, and the global `crypto`.

const EXPECTED_DATA_TYPE = 'of type string or an instance of Buffer, TypedArray, or DataView'
/** Algorithms that Node supports and the simulator does not. Any other unknown name is invalid. */
const UNMODELLED_HASHES = /^(?:sha3|shake|blake|ripemd|rmd|sm3|sha512.|md5sha1|ssl3)/

/**
 * @param {{ hashes: string[], randomBytes(size: number): Uint8Array, randomUUID(): string,
 *   createUnsupportedStub(api: string): Function,
 *   digest(hash: number, key: Uint8Array | undefined, parts: (string | Uint8Array)[], encoding?: string): any }} native
 * @param {import('../engine/types.js').Require} require
 */
export default (native, require) => {
  /** @param {ArrayBufferView | ArrayBuffer} data */
  const toByteView = (data) =>
    ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data)
  /** @param {ErrorConstructor} Class @param {string} code @param {string} message */
  const coded = (Class, code, message) => require('sim:errors').coded(Class, code, message)

  /** @param {string} name @param {any} value */
  function validateBytes(name, value) {
    if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return toByteView(value)
    throw require('sim:errors').invalidType(name, 'an instance of ArrayBuffer, Buffer, TypedArray, or DataView', value)
  }

  class Hash {
    #algorithmIndex
    #key
    /** The input, buffered until `digest` is called. @type {(string | Uint8Array)[] | undefined} */
    #parts = []

    /** @param {string} algorithm @param {Uint8Array} [key] */
    constructor(algorithm, key) {
      if (typeof algorithm !== 'string')
        throw require('sim:errors').invalidType('algorithm', 'of type string', algorithm)
      const name = algorithm.toLowerCase().replace('rsa-', '').replaceAll('-', '')
      this.#algorithmIndex = native.hashes.indexOf(name)
      this.#key = key
      if (this.#algorithmIndex !== -1) return
      if (UNMODELLED_HASHES.test(name)) require('sim:errors').unsupported(`the hash ${algorithm}`)
      throw key
        ? coded(TypeError, 'ERR_CRYPTO_INVALID_DIGEST', `Invalid digest: ${algorithm}`)
        : new Error('Digest method not supported')
    }

    #getPendingParts() {
      if (!this.#parts) throw coded(Error, 'ERR_CRYPTO_HASH_FINALIZED', 'Digest already called')
      return this.#parts
    }

    /** @param {unknown} data @param {BufferEncoding} [encoding] */
    update(data, encoding = 'utf8') {
      if (typeof data === 'string')
        this.#getPendingParts().push(encoding === 'utf8' ? data : Buffer.from(data, encoding))
      else if (ArrayBuffer.isView(data)) this.#getPendingParts().push(toByteView(data).slice())
      else throw require('sim:errors').invalidType('data', EXPECTED_DATA_TYPE, data)
      return this
    }

    /** @param {string} [encoding] */
    digest(encoding) {
      const parts = this.#getPendingParts()
      this.#parts = undefined
      const isKnown = encoding === undefined || encoding === 'hex' || Buffer.isEncoding(encoding)
      return native.digest(this.#algorithmIndex, this.#key, parts, isKnown ? encoding : undefined)
    }

    copy() {
      const copy = new Hash(native.hashes[this.#algorithmIndex], this.#key)
      copy.#parts = [...this.#getPendingParts()]
      return copy
    }
  }

  require('sim:errors').markUnsupported(Hash.prototype, 'crypto.Hash', 'end on once pipe read setEncoding write')

  /** @template {ArrayBufferView | ArrayBuffer} T @param {T} target @param {number} [size] */
  function randomFillSync(target, offset = 0, size) {
    const part = toByteView(target).subarray(offset, size === undefined ? size : offset + size)
    part.set(native.randomBytes(part.length))
    return target
  }

  /** @template T @param {T} value @param {unknown} callback */
  const returnOrCallBack = (value, callback) =>
    typeof callback === 'function' ? void setImmediate(() => callback(null, value)) : value

  const webcrypto = {
    randomUUID: native.randomUUID,
    getRandomValues: (/** @type {ArrayBufferView} */ target) => randomFillSync(target),
    get subtle() {
      /** @param {string | { name: string }} hash @param {ArrayBufferView | ArrayBuffer} data */
      const digest = async (hash, data) =>
        new Hash(typeof hash === 'string' ? hash : hash.name).update(toByteView(data)).digest().buffer
      return Object.create(native.createUnsupportedStub('crypto.subtle'), { digest: { value: digest } })
    },
  }

  return {
    Hash,
    webcrypto,
    get subtle() {
      return webcrypto.subtle
    },
    randomUUID: native.randomUUID,
    getRandomValues: webcrypto.getRandomValues,
    randomFillSync,
    getHashes: () => [...native.hashes],
    createHash: (/** @type {string} */ algorithm) => new Hash(algorithm),
    /** @param {string} algorithm @param {any} key */
    createHmac: (algorithm, key) =>
      new Hash(algorithm, typeof key === 'string' ? Buffer.from(key) : validateBytes('key', key)),
    /** @param {string} algorithm @param {unknown} data */
    hash: (algorithm, data, encoding = 'hex') => new Hash(algorithm).update(data).digest(encoding),
    /** @param {number} size @param {unknown} [callback] */
    randomBytes: (size, callback) => returnOrCallBack(randomFillSync(Buffer.alloc(size)), callback),
    /** @param {any[]} args */
    randomInt(...args) {
      const [min, max] = typeof args[1] === 'number' ? args : [0, args[0]]
      if (!Number.isSafeInteger(min)) throw require('sim:errors').invalidType('min', 'a safe integer', min)
      if (!Number.isSafeInteger(max)) throw require('sim:errors').invalidType('max', 'a safe integer', max)
      if (max - min >= 2 ** 48) throw require('sim:validate').outOfRange('max - min', `<= ${2 ** 48 - 1}`, max - min)
      if (!(max > min)) {
        const rangeErrorDetail = `It must be greater than the value of "min" (${min}). Received ${max}`
        throw coded(RangeError, 'ERR_OUT_OF_RANGE', `The value of "max" is out of range. ${rangeErrorDetail}`)
      }
      return returnOrCallBack(min + Math.floor(Math.random() * (max - min)), args.at(-1))
    },
    /** @param {ArrayBufferView} a @param {ArrayBufferView} b */
    timingSafeEqual(a, b) {
      const [first, second] = [validateBytes('buf1', a), validateBytes('buf2', b)]
      if (first.length === second.length) return Buffer.compare(first, second) === 0
      throw coded(RangeError, 'ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH', 'Input buffers must have the same byte length')
    },
  }
}
