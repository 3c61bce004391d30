// The output of a job: a buffer of its newest chunks, and the polling of the sources that fill it.

/** @import { PluginValue } from './helpers.js' */

/** @typedef {{ at: number, text: string, channel?: string, gapBefore?: boolean }} Chunk `at` is a byte offset. */

const POLL_INTERVAL_MS = 150

export default () => {
  class OutputBuffer {
    /** @type {Chunk[]} */
    #chunks = []
    total = 0

    get earliest() {
      return this.#chunks[0]?.at ?? this.total
    }

    /** @param {string} text @param {Pick<Chunk, 'channel' | 'gapBefore'>} [options] */
    append(text, { channel, gapBefore } = {}) {
      this.#chunks.push({ at: this.total, text, channel, gapBefore })
      this.total += Buffer.byteLength(text)
    }

    /** Drops the oldest chunks, and then the start of the last one, until at most `maxBytes` remain. @param {number} maxBytes */
    trim(maxBytes) {
      const getExcessByteCount = () => this.total - this.earliest - maxBytes
      while (getExcessByteCount() > 0 && this.#chunks.length > 1) this.#chunks.shift()
      let start = getExcessByteCount()
      if (start <= 0) return
      const [chunk] = this.#chunks
      const bytes = Buffer.from(chunk.text)
      while ((bytes[start] & 0xc0) === 0x80) start++
      Object.assign(chunk, { at: chunk.at + start, text: bytes.subarray(start).toString(), gapBefore: true })
    }

    /** Returns the chunks that end after `offset`. @param {number} offset */
    readFrom(offset) {
      const chunks = this.#chunks.filter((_, index) => (this.#chunks[index + 1]?.at ?? this.total) > offset)
      return { chunks, next: this.total, lossy: offset < this.earliest }
    }
  }

  /**
   * Calls `readSources` at an interval, and a last time after `end` has settled.
   * @param {() => void} readSources @param {Promise<PluginValue>} end
   */
  async function pollUntil(readSources, end) {
    let hasEnded = false
    let stopWaiting = () => {}
    void end.then(() => ((hasEnded = true), stopWaiting()))
    while (!hasEnded) {
      readSources()
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, POLL_INTERVAL_MS)
        stopWaiting = () => (clearTimeout(timer), resolve(undefined))
      })
    }
    readSources()
  }

  return { OutputBuffer, pollUntil }
}
