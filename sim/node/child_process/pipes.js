// The parent's ends of a child's pipes.

/** @typedef {(error?: unknown) => void} Callback */

/** The bytes that the kernel and Node together buffer before the child's writes block. */
const MAX_UNREAD_BYTES = 256 * 1024

/** @param {unknown} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const [Readable, Writable] = [require('sim:stream/readable'), require('sim:stream/writable')]

  class StdinStream extends Writable {
    #write
    #close

    /** @param {(chunk: Buffer) => unknown} write Returns the error, if any. @param {() => void} close */
    constructor(write, close) {
      super()
      this.#write = write
      this.#close = close
    }

    /** @param {Buffer} chunk @param {string} _encoding @param {Callback} done */
    _write(chunk, _encoding, done) {
      done(this.#write(chunk))
    }

    /** @param {Callback} done */
    _final(done) {
      this._destroy(null, done)
    }

    /** @param {unknown} error @param {Callback} done */
    _destroy(error, done) {
      this.#close()
      done(error)
    }
  }

  class Output extends Readable {
    #setFull

    /** @param {(full: boolean) => void} setFull */
    constructor(setFull) {
      super()
      this.#setFull = setFull
      this.read(0)
    }

    /** @param {Buffer | null} chunk */
    _receive(chunk) {
      this.push(chunk)
      if (chunk === null) this.read(0)
      else if (this.readableLength >= Math.max(MAX_UNREAD_BYTES, this.readableHighWaterMark) && !this.destroyed)
        this.#setFull(true)
    }

    _read() {
      this.#setFull(false)
    }

    /** @param {unknown} error @param {Callback} done */
    _destroy(error, done) {
      this.#setFull(false)
      done(error)
    }
  }

  /** @this {unknown} */
  function returnThis() {
    return this
  }
  for (const { prototype } of [StdinStream, Output]) Object.assign(prototype, { ref: returnThis, unref: returnThis })

  /** Discards unread output after the child exits. @param {any[]} streams @param {() => void} onClose Called when no output is open. */
  function release([stdin, ...outputs], onClose) {
    stdin?.destroy()
    const openOutputs = new Set(outputs.filter((output) => output && !output.closed))
    for (const output of openOutputs) {
      output.once('close', () => openOutputs.delete(output) && openOutputs.size === 0 && onClose())
      if (output.listenerCount('readable') === 0) output.resume()
    }
    if (openOutputs.size === 0) onClose()
  }

  return { Input: StdinStream, Output, release }
}
