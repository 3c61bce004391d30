// TextEncoder and TextDecoder.

/**
 * @param {{ utf8(text: string): Uint8Array,
 *   decoder(label: string, fatal: boolean, ignoreBOM: boolean):
 *     { encoding: string, decode(bytes: Uint8Array, isLast: boolean): string } }} native
 * @param {import('../engine/types.js').Require} require
 */
export default (native, require) => {
  /** @param {unknown} input */
  function toBytes(input) {
    if (ArrayBuffer.isView(input)) return new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
    if (input instanceof ArrayBuffer || input instanceof SharedArrayBuffer) return new Uint8Array(input)
    const { coded } = require('sim:errors')
    const message = 'The "input" argument must be an instance of SharedArrayBuffer, ArrayBuffer or ArrayBufferView.'
    throw coded(TypeError, 'ERR_INVALID_ARG_TYPE', message)
  }

  class TextEncoder {
    get encoding() {
      return 'utf-8'
    }

    encode(text = '') {
      return native.utf8(text)
    }

    /** @param {string} text @param {Uint8Array} target */
    encodeInto(text, target) {
      const bytes = native.utf8(text)
      let written = Math.min(bytes.length, target.length)
      while (written < bytes.length && bytes[written] >> 6 === 2) written--
      const completeBytes = bytes.subarray(0, written)
      target.set(completeBytes)
      return { read: native.decoder('utf-8', false, true).decode(completeBytes, true).length, written }
    }
  }

  class TextDecoder {
    #createDecoder
    /** @type {ReturnType<typeof native.decoder> | undefined} Created on first use: no heap snapshot can hold it. */
    #decoder

    /** @param {{ fatal?: boolean, ignoreBOM?: boolean }} [options] */
    constructor(label = 'utf-8', options) {
      const [fatal, ignoreBOM] = [Boolean(options?.fatal), Boolean(options?.ignoreBOM)]
      this.#createDecoder = () => native.decoder(label, fatal, ignoreBOM)
      Object.assign(this, { encoding: this.#createDecoder().encoding, fatal, ignoreBOM })
    }

    /** @param {unknown} input @param {{ stream?: boolean }} [options] */
    decode(input = new Uint8Array(), options) {
      this.#decoder ??= this.#createDecoder()
      return this.#decoder.decode(toBytes(input), !options?.stream)
    }
  }

  return { TextEncoder, TextDecoder }
}
