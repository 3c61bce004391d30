// node:buffer.

const EXPECTED_BYTES_TYPE = 'an instance of Buffer or Uint8Array'
const MAX_LENGTH = Number.MAX_SAFE_INTEGER
const MAX_STRING_LENGTH = 536870888

/**
 * @param {{ encode(text: string, encoding: string): Uint8Array, decode(bytes: Uint8Array, encoding: string): string,
 *   byteLength(text: string, encoding: string): number, isEncoding(name: unknown): boolean,
 *   isUtf8(bytes: Uint8Array): boolean, compare(a: Uint8Array, b: Uint8Array): number,
 *   find(haystack: Uint8Array, needle: Uint8Array, last: boolean): number | undefined }} native
 * @param {import('../engine/types.js').Require} require
 */
export default (native, require) => {
  const { coded, invalidType } = require('sim:errors')
  /** @param {string} name @param {any} value @param {number} [max] */
  function validateOffset(name, value, max = MAX_LENGTH) {
    if (value !== undefined && !(Number.isInteger(value) && value >= 0 && value <= max))
      require('sim:validate').validateInteger(name, value, 0, max)
  }
  const { subarray, fill } = Uint8Array.prototype

  /** @param {string} name @param {unknown} value */
  function validateBytes(name, value) {
    if (value instanceof Uint8Array) return value
    throw invalidType(name, EXPECTED_BYTES_TYPE, value)
  }
  /** @param {Uint8Array} array @returns {Bytes} */
  const asBuffer = (array) => Object.setPrototypeOf(array, Bytes.prototype)
  /** @param {string} text @param {unknown} encoding */
  const encode = (text, encoding) => native.encode(text, typeof encoding === 'string' && encoding ? encoding : 'utf8')
  /** @param {unknown} value @returns {value is ArrayBuffer} */
  const isArrayBuffer = (value) => value instanceof ArrayBuffer || value instanceof SharedArrayBuffer

  /** @param {Uint8Array} haystack @param {any} value @param {any} from @param {any} encoding @param {boolean} isReverse */
  function findIndex(haystack, value, from, encoding, isReverse) {
    if (typeof from === 'string') [from, encoding] = [undefined, from]
    const needle =
      typeof value === 'number'
        ? Uint8Array.of(value)
        : typeof value === 'string'
          ? encode(value, encoding)
          : validateBytes('value', value)
    from = Number.isNaN(+from) ? (isReverse ? haystack.length : 0) : Math.trunc(from)
    if (from < 0) from += haystack.length
    if (isReverse)
      return from < 0 ? -1 : (native.find(subarray.call(haystack, 0, from + needle.length), needle, true) ?? -1)
    from = Math.min(Math.max(from, 0), haystack.length)
    const matchIndex = native.find(subarray.call(haystack, from), needle, false)
    return matchIndex === undefined ? -1 : matchIndex + from
  }

  class Bytes extends Uint8Array {
    /** @param {string} [encoding] */
    toString(encoding, start = 0, end = this.length) {
      return native.decode(
        this.subarray(Math.max(start, 0), Math.max(end, 0)),
        encoding === undefined ? 'utf8' : `${encoding}`,
      )
    }

    toJSON() {
      return { type: 'Buffer', data: Array.from(this) }
    }

    /** @param {number} [start] @param {number} [end] */
    slice(start, end) {
      return this.subarray(start, end)
    }

    /** @param {Uint8Array} other */
    equals(other) {
      return native.compare(this, validateBytes('otherBuffer', other)) === 0
    }

    /** @param {Uint8Array} target @param {number[]} range */
    compare(target, ...range) {
      validateOffset('targetEnd', range[1], target?.length)
      validateOffset('sourceEnd', range[3], this.length)
      return native.compare(
        this.subarray(range[2], range[3]),
        validateBytes('target', target).subarray(range[0], range[1]),
      )
    }

    /** @param {Uint8Array} target */
    copy(target, offset = 0, start = 0, end = this.length) {
      ;[offset, start, end] = [offset, start, end].map((index) => Math.floor(index) || 0)
      validateOffset('targetStart', offset)
      validateOffset('sourceStart', start, this.length)
      validateOffset('sourceEnd', end)
      const part = this.subarray(start, end).subarray(0, Math.max(validateBytes('target', target).length - offset, 0))
      if (part.length > 0) target.set(part, offset)
      return part.length
    }

    /** @param {string} text @param {any[]} rest */
    write(text, ...rest) {
      const encoding = (rest[0] !== undefined && rest.find((arg) => typeof arg === 'string')) || 'utf8'
      const [offset = 0, length = this.length] =
        rest[0] === undefined ? [] : rest.filter((arg) => typeof arg !== 'string')
      validateOffset('offset', offset, this.length)
      validateOffset('length', length, this.length)
      const destination = this.subarray(offset, offset + length)
      if (/^utf-?8$/i.test(encoding)) return new TextEncoder().encodeInto(text, destination).written
      return asBuffer(encode(text, encoding)).copy(destination)
    }

    /** @param {any} value @param {any[]} rest */
    fill(value, ...rest) {
      const [start, end] = rest.filter((arg) => typeof arg !== 'string')
      validateOffset('offset', start)
      validateOffset('end', end, this.length)
      const pattern =
        typeof value === 'string'
          ? encode(
              value,
              rest.find((arg) => typeof arg === 'string'),
            )
          : value
      const part = this.subarray(start, end)
      if (pattern?.length === 0 && value !== '' && part.length > 0)
        throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', "The argument 'value' is invalid.")
      if (pattern instanceof Uint8Array) part.forEach((_, index) => (part[index] = pattern[index % pattern.length]))
      else fill.call(part, pattern)
      return this
    }

    /** @param {any} value @param {any} [from] @param {string} [encoding] */
    indexOf(value, from, encoding) {
      return findIndex(this, value, from, encoding, false)
    }

    /** @param {any} value @param {any} [from] @param {string} [encoding] */
    lastIndexOf(value, from, encoding) {
      return findIndex(this, value, from, encoding, true)
    }

    /** @param {any} value @param {any} [from] @param {string} [encoding] */
    includes(value, from, encoding) {
      return findIndex(this, value, from, encoding, false) !== -1
    }

    [Symbol.for('nodejs.util.inspect.custom')]() {
      const hexText = this.toString('hex', 0, 50).replace(/..(?!$)/g, '$& ')
      const omittedCount = this.length - 50
      return `<Buffer ${hexText}${omittedCount > 0 ? ` ... ${omittedCount} more byte${omittedCount > 1 ? 's' : ''}` : ''}>`
    }
  }

  /** The legacy constructor, which also works without `new`. @param {any} value @param {any} [a] @param {any} [b] */
  function Buffer(value, a, b) {
    return typeof value === 'number' ? Buffer.alloc(value) : Buffer.from(value, a, b)
  }
  Object.setPrototypeOf(Buffer, Uint8Array)
  Object.defineProperty(Buffer, Symbol.species, { value: Bytes })
  Object.defineProperty(Buffer, 'prototype', { value: Bytes.prototype })
  Object.defineProperty(Bytes.prototype, 'constructor', { value: Buffer })

  // The numeric methods, and those for one encoding, are created on first access.
  const lazyMethodHandler = {
    /** @param {object} target @param {string | symbol} key @param {unknown} receiver */
    get(target, key, receiver) {
      if (key in target || typeof key !== 'string' || !/^(read|write|swap)[A-Z\d]|.(Slice|Write)$/.test(key)) {
        return Reflect.get(target, key, receiver)
      }
      return require('sim:buffer-numbers')[key]
    },
  }
  Object.setPrototypeOf(Bytes.prototype, new Proxy(Object.create(Uint8Array.prototype), lazyMethodHandler))
  for (const key of ['length', 'buffer', 'byteLength', 'byteOffset', 'subarray', 'set']) {
    const inherited = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(Uint8Array.prototype), key)
    Object.defineProperty(Bytes.prototype, key, { ...inherited })
  }

  /** @param {any} value @param {any} [a] @param {any} [b] @returns {Bytes} */
  Buffer.from = (value, a, b) => {
    if (typeof value === 'string') return asBuffer(encode(value, a))
    if (isArrayBuffer(value)) return new Bytes(value, a, b)
    if (typeof value === 'object' && value !== null) {
      if (value instanceof String) return Buffer.from(value.valueOf(), a)
      if (typeof value.length === 'number') return new Bytes(value)
      if (value.type === 'Buffer' && Array.isArray(value.data)) return new Bytes(value.data)
    }
    const expected = 'of type string or an instance of Buffer, ArrayBuffer, or Array or an Array-like Object'
    throw invalidType('first argument', expected, value)
  }
  /** @param {number} size @param {unknown} [value] @param {string} [encoding] */
  Buffer.alloc = (size, value, encoding) => {
    if (typeof size !== 'number') throw invalidType('size', 'of type number', size)
    if (!(size >= 0 && size <= MAX_LENGTH)) {
      const message = `The value of "size" is out of range. It must be >= 0 && <= ${MAX_LENGTH}. Received ${size}`
      throw coded(RangeError, 'ERR_OUT_OF_RANGE', message)
    }
    return value ? new Bytes(size).fill(value, encoding) : new Bytes(size)
  }
  /** @param {number} size */
  Buffer.allocUnsafe = (size) => Buffer.alloc(size)
  Buffer.allocUnsafeSlow = Buffer.allocUnsafe
  /** @param {Uint8Array[]} list @param {number} [length] */
  Buffer.concat = (list, length) => {
    if (!Array.isArray(list)) throw invalidType('list', 'an instance of Array', list)
    if (list.length === 0) return new Bytes(0)
    validateOffset('length', length)
    const total = list.reduce((sum, part, index) => sum + validateBytes(`list[${index}]`, part).length, 0)
    const joined = new Bytes(Math.max(total, length ?? 0))
    list.reduce((offset, part) => (joined.set(part, offset), offset + part.length), 0)
    return length === undefined ? joined : joined.subarray(0, length)
  }
  /** @param {unknown} value @param {string} [encoding] */
  Buffer.byteLength = (value, encoding) => {
    if (typeof value === 'string' && /^(hex|base64(url)?)$/i.test(`${encoding}`))
      return /hex/i.test(`${encoding}`) ? value.length >>> 1 : (value.replace(/={1,2}$/, '').length * 3) >>> 2
    if (typeof value === 'string') return native.byteLength(value, native.isEncoding(encoding) ? `${encoding}` : 'utf8')
    if (ArrayBuffer.isView(value) || isArrayBuffer(value)) return value.byteLength
    throw invalidType('string', 'of type string or an instance of Buffer or ArrayBuffer', value)
  }
  /** @param {Uint8Array} a @param {Uint8Array} b */
  Buffer.compare = (a, b) => native.compare(validateBytes('buf1', a), validateBytes('buf2', b))
  /** @param {unknown} value */
  Buffer.isBuffer = (value) => value instanceof Bytes
  Buffer.poolSize = 8192
  require('sim:errors').markUnsupported(Buffer, 'Buffer', 'copyBytesFrom stringLength')
  Buffer.isEncoding = native.isEncoding

  return {
    Buffer,
    constants: { MAX_LENGTH, MAX_STRING_LENGTH },
    kMaxLength: MAX_LENGTH,
    kStringMaxLength: MAX_STRING_LENGTH,
    isUtf8: (/** @type {any} */ input) => native.isUtf8(Buffer.from(input)),
    isAscii: (/** @type {any} */ input) => Buffer.from(input).every((byte) => byte < 128),
    atob,
    btoa,
  }
}
