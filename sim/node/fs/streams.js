// fs.createReadStream and fs.createWriteStream.

/** @typedef {(error?: any) => void} Callback */

/** @param {unknown} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const fs = require('node:fs')
  const [Readable, Writable] = [require('sim:stream/readable'), require('sim:stream/writable')]

  /** Builds the stream options whose hooks open and close the file. @param {any} path @param {any} rawOptions @param {string} flags */
  function buildStreamOptions(path, rawOptions, flags) {
    const options = typeof rawOptions === 'string' ? { encoding: rawOptions } : { ...rawOptions }
    /** @type {any} */
    let failure
    let fd = options.fd?.fd ?? options.fd ?? null
    try {
      // Opened synchronously, while the calling plugin is still on the stack.
      fd ??= fs.openSync(path, options.flags ?? flags, options.mode)
    } catch (error) {
      if (!(/** @type {any} */ (error).syscall)) throw error
      failure = error
    }
    return {
      ...options,
      autoDestroy: options.autoClose !== false,
      /** @this {any} @param {Callback} done */
      construct(done) {
        if (options.fd != null) return done(void (this.fd = fd))
        fs.access('.', () => {
          done(failure)
          if (failure) return
          this.emit('open', (this.fd = fd))
          this.emit('ready')
        })
      },
      /** @this {any} @param {unknown} error @param {Callback} done */
      destroy(error, done) {
        this.fd = null
        if (failure) done(error)
        else if (options.fd?.close) options.fd.close().then(() => done(error), done)
        else fs.close(fd, (/** @type {unknown} */ closeError) => done(closeError ?? error))
      },
    }
  }

  /** @param {any} BaseStream @param {string} flags */
  const createFileStreamClass = (BaseStream, flags) =>
    class extends BaseStream {
      /** @type {any} A number while the file is open. */
      fd = null

      /** @param {any} path @param {any} [rawOptions] */
      constructor(path, rawOptions) {
        const options = buildStreamOptions(path, rawOptions, flags)
        super({ defaultEncoding: options.encoding, ...options })
        this.path = path
        this.start = options.start
      }

      get pending() {
        return this.fd === null
      }

      /** @param {Callback} [callback] */
      close(callback) {
        if (callback) require('sim:stream/flow').finished(this, undefined, callback)
        if (this.writable) this.end()
        else if (!this.writableEnded) this.destroy()
      }
    }

  class ReadStream extends createFileStreamClass(Readable, 'r') {
    bytesRead = 0

    /** @param {any} path @param {any} [options] */
    constructor(path, options) {
      super(path, options)
      this.end = options?.end ?? Infinity
    }

    /** @param {number} size */
    _read(size) {
      const offset = (this.start ?? 0) + this.bytesRead
      const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(size, this.end - offset + 1)))
      fs.read(
        this.fd,
        buffer,
        { position: this.start === undefined ? null : offset },
        (/** @type {unknown} */ error, /** @type {number} */ count) => {
          if (error) return this.destroy(error)
          this.bytesRead += count
          this.push(count > 0 ? buffer.subarray(0, count) : null)
        },
      )
    }
  }

  class WriteStream extends createFileStreamClass(Writable, 'w') {
    bytesWritten = 0

    /** @param {{ chunk: Buffer }[]} writes @param {Callback} done */
    _writev(writes, done) {
      const position = this.start === undefined ? null : this.start + this.bytesWritten
      fs.writev(
        this.fd,
        writes.map(({ chunk }) => chunk),
        position,
        (/** @type {unknown} */ error, count = 0) => {
          this.bytesWritten += count
          done(error)
        },
      )
    }
  }

  return {
    ReadStream,
    WriteStream,
    createReadStream: (/** @type {any} */ path, /** @type {any} */ options) => new ReadStream(path, options),
    createWriteStream: (/** @type {any} */ path, /** @type {any} */ options) => new WriteStream(path, options),
  }
}
