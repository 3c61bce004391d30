// node:string_decoder: decodes chunks that may end inside a character.

/** For each encoding, counts the trailing bytes that form an incomplete character. @type {Record<string, (bytes: Buffer) => number>} */
const INCOMPLETE_BYTE_COUNTERS = {
  utf8(bytes) {
    for (let distance = 1; distance <= 3 && distance <= bytes.length; distance++) {
      const byte = bytes[bytes.length - distance]
      if (byte >> 6 !== 0b10) return byte < 0xf8 && distance < Math.clz32(~byte << 24) ? distance : 0
    }
    return 0
  },
  utf16le(bytes) {
    const trailingByteCount = bytes.length % 2
    return bytes[bytes.length - trailingByteCount - 1] >> 2 === 0xd8 >> 2 ? trailingByteCount + 2 : trailingByteCount
  },
  base64: (bytes) => bytes.length % 3,
  base64url: (bytes) => bytes.length % 3,
}

/** @type {Record<string, string>} */
const ENCODING_ALIASES = { binary: 'latin1', ucs2: 'utf16le' }

/** @param {unknown} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  const { coded, invalidType } = require('sim:errors')

  class StringDecoder {
    /** @type {Buffer | undefined} */
    #pendingBytes

    /** @param {string} [encoding] */
    constructor(encoding) {
      if (encoding && !Buffer.isEncoding(encoding))
        throw coded(TypeError, 'ERR_UNKNOWN_ENCODING', `Unknown encoding: ${encoding}`)
      const name = (encoding || 'utf8').toLowerCase().replace('-', '')
      this.encoding = /** @type {BufferEncoding} */ (ENCODING_ALIASES[name] ?? name)
    }

    /** @param {string | ArrayBufferView} chunk */
    write(chunk) {
      if (typeof chunk === 'string') return chunk
      if (!ArrayBuffer.isView(chunk)) throw invalidType('buf', 'an instance of Buffer, TypedArray, or DataView', chunk)
      const newBytes = Buffer.isBuffer(chunk) ? chunk : Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength)
      const bytes = this.#pendingBytes ? Buffer.concat([this.#pendingBytes, newBytes]) : newBytes
      const completeLength = bytes.length - (INCOMPLETE_BYTE_COUNTERS[this.encoding]?.(bytes) ?? 0)
      this.#pendingBytes = completeLength < bytes.length ? Buffer.from(bytes.subarray(completeLength)) : undefined
      return bytes.toString(this.encoding, 0, completeLength)
    }

    /** @param {string | ArrayBufferView} [chunk] */
    end(chunk) {
      const text = (chunk === undefined ? '' : this.write(chunk)) + (this.#pendingBytes?.toString(this.encoding) ?? '')
      this.#pendingBytes = undefined
      return text
    }
  }
  return { StringDecoder }
}
