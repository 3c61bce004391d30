// stream.Readable: a buffer that a source fills, consumed by `read` or in flowing mode.

const STREAM_OPERATOR_NAMES = 'compose drop every filter find flatMap forEach map reduce some take toArray wrap'.split(
  ' ',
)

/** @param {any} base @param {import('../../engine/types.js').Require} require */
export default (base, require) => {
  const { LifecycleStream, errorOrDestroy, nextTick, destroyIfDone } = base
  const { coded } = require('sim:errors')
  /** @returns {any} */
  const loadFlowModule = () => require('sim:stream/flow')

  class ReadableState {
    /** @type {any[]} The chunks before `headIndex` have been read. */
    buffer = []
    headIndex = 0
    length = 0
    /** @type {boolean | null} */
    flowing = null
    /** @type {any} */
    decoder = null
    /** @type {any[]} */
    pipes = []
    paused = false
    ended = false
    endEmitted = false
    dataEmitted = false
    /** A `_read` call has not pushed data yet. */
    reading = false
    /** If true, pushed data is buffered, because emitting it synchronously would be too early. */
    sync = true
    needReadable = false
    readableScheduled = false
    fillScheduled = false
    resumeScheduled = false

    /** @param {any} stream @param {any} options */
    constructor(stream, options) {
      const { objectMode, highWaterMark } = base.getBufferOptions(options, 'readable')
      this.stream = stream
      this.objectMode = objectMode
      this.highWaterMark = highWaterMark
      this.disabled = options?.readable === false
    }

    get failed() {
      return this.stream._lifecycle.destroyed || this.stream._lifecycle.errored
    }

    get hasCapacity() {
      return !this.ended && (this.length < this.highWaterMark || this.length === 0)
    }

    /** @param {any} chunk @param {boolean} prepend */
    addChunk(chunk, prepend) {
      if (!this.objectMode && chunk.length === 0) return this.scheduleFill()
      if (this.flowing && this.length === 0 && !this.sync && this.stream.listenerCount('data') > 0) {
        this.emitData(chunk)
      } else {
        this.length += this.objectMode ? 1 : chunk.length
        if (prepend) this.buffer.splice(this.headIndex, 0, chunk)
        else this.buffer.push(chunk)
        if (this.needReadable) this.scheduleReadable()
      }
      this.scheduleFill()
    }

    /** @param {unknown} chunk */
    emitData(chunk) {
      this.dataEmitted = true
      this.stream.emit('data', chunk)
    }

    end() {
      if (this.ended) return
      const rest = this.decoder?.end()
      if (rest) this.length += this.objectMode ? 1 : rest.length
      if (rest) this.buffer.push(rest)
      this.ended = true
      if (this.sync) this.scheduleReadable()
      else this.emitReadable()
    }

    scheduleReadable() {
      this.needReadable = false
      if (!this.readableScheduled) nextTick(() => this.emitReadable())
      this.readableScheduled = true
    }

    emitReadable() {
      this.readableScheduled = false
      if (!this.failed && (this.length > 0 || this.ended)) this.stream.emit('readable')
      this.needReadable = !this.flowing && !this.ended && this.length <= this.highWaterMark
      this.flow()
    }

    flow() {
      while (this.flowing && this.stream.read() !== null);
    }

    /** Asks the source for more, up to the high-water mark. */
    scheduleFill() {
      if (this.fillScheduled || !this.stream._lifecycle.constructed) return
      this.fillScheduled = true
      nextTick(() => {
        for (
          let previousLength = -1;
          previousLength !== this.length && !this.reading && this.hasCapacity;
          this.stream.read(0)
        ) {
          previousLength = this.length
        }
        this.fillScheduled = false
      })
    }

    /** Returns the amount of data that `read(size)` can return now. @param {number | undefined} size */
    getReadSize(size) {
      if (this.length === 0 || size === 0) return 0
      if (this.objectMode) return 1
      if (size === undefined) return this.flowing ? this.buffer[this.headIndex].length : this.length
      return size <= this.length ? size : this.ended ? this.length : 0
    }

    /** @param {number} size */
    takeData(size) {
      this.length -= size
      if (this.objectMode) return this.shift()
      const chunks = []
      for (let remaining = size; remaining > 0; remaining -= chunks[chunks.length - 1].length) {
        const chunk = this.buffer[this.headIndex]
        if (chunk.length > remaining) this.buffer[this.headIndex] = chunk.slice(remaining)
        chunks.push(chunk.length > remaining ? chunk.slice(0, remaining) : this.shift())
      }
      return chunks.length === 1 ? chunks[0] : this.decoder ? chunks.join('') : Buffer.concat(chunks)
    }

    shift() {
      const chunk = this.buffer[this.headIndex++]
      if (this.headIndex * 2 >= this.buffer.length) {
        this.buffer = this.buffer.slice(this.headIndex)
        this.headIndex = 0
      }
      return chunk
    }

    callRead() {
      if (this.ended || this.reading || this.failed || !this.stream._lifecycle.constructed) return
      this.reading = this.sync = true
      if (this.length === 0) this.needReadable = true
      try {
        this.stream._read(this.highWaterMark)
      } catch (error) {
        errorOrDestroy(this.stream, error)
      }
      this.sync = false
    }

    emitEnd() {
      const { stream } = this
      if (this.endEmitted || this.length > 0 || stream._lifecycle.errored || stream._lifecycle.closeEmitted) return
      this.endEmitted = true
      stream.emit('end')
      if (stream.writable && stream.allowHalfOpen === false) nextTick(() => stream.writable && stream.end())
      else destroyIfDone(stream)
    }
  }

  class Readable extends LifecycleStream {
    /** @param {any} [options] */
    constructor(options) {
      super()
      Readable._initialize(this, options)
    }

    /** @param {any} stream @param {any} options */
    static _initialize(stream, options) {
      const state = (stream._readableState = new ReadableState(stream, options))
      base.initialize(stream, options)
      if (!stream._lifecycle.constructed)
        stream._lifecycle.onConstructed.push(() => state.needReadable && state.scheduleFill())
      if (options?.encoding) stream.setEncoding(options.encoding)
    }

    /** @param {any} iterable @param {object} [options] */
    static from(iterable, options) {
      return loadFlowModule().from(iterable, options)
    }

    _read() {
      throw base.createNotImplementedError('_read()')
    }

    /** @param {any} chunk @param {BufferEncoding} [encoding] */
    push(chunk, encoding) {
      const state = this._readableState
      if (state.ended && chunk !== null) {
        errorOrDestroy(this, coded(Error, 'ERR_STREAM_PUSH_AFTER_EOF', 'stream.push() after EOF'))
      } else if (!state.failed) {
        state.reading = false
        if (chunk === null) state.end()
        else if (state.objectMode) state.addChunk(chunk, false)
        else state.addChunk(state.decoder?.write(chunk ?? '') ?? base.toBuffer(chunk ?? '', encoding), false)
      }
      return state.hasCapacity
    }

    /** @param {any} chunk @param {BufferEncoding} [encoding] */
    unshift(chunk, encoding) {
      const state = this._readableState
      if (chunk === null) state.end()
      else if (state.objectMode) state.addChunk(chunk, true)
      else state.addChunk(state.decoder ? chunk.toString(state.decoder.encoding) : base.toBuffer(chunk, encoding), true)
      return state.hasCapacity
    }

    /** @param {number} [size] */
    read(size) {
      const state = this._readableState
      if (size !== undefined && size > state.highWaterMark) state.highWaterMark = size
      if (state.needReadable || state.length === 0 || state.length - state.getReadSize(size) < state.highWaterMark) {
        state.callRead()
      }
      const readSize = state.getReadSize(size)
      const chunk = readSize > 0 ? state.takeData(readSize) : null
      if (chunk === null || state.length === 0) state.needReadable = !state.ended && state.length <= state.highWaterMark
      if (state.ended && state.length === 0 && !state.endEmitted) nextTick(() => state.emitEnd())
      if (chunk !== null && !this._lifecycle.errorEmitted && !this._lifecycle.closeEmitted) state.emitData(chunk)
      return chunk
    }

    /** @param {BufferEncoding} encoding */
    setEncoding(encoding) {
      const state = this._readableState
      state.decoder = new (require('node:string_decoder').StringDecoder)(encoding)
      if (state.length === 0 || state.objectMode) return this
      const text = state.buffer
        .slice(state.headIndex)
        .map((/** @type {any} */ chunk) => state.decoder.write(chunk))
        .join('')
      Object.assign(state, { buffer: text ? [text] : [], headIndex: 0, length: text.length })
      return this
    }

    /** @param {string | symbol} event @param {(...args: any[]) => void} listener */
    on(event, listener) {
      super.on(event, listener)
      const state = this._readableState
      if (event === 'data' && state.flowing !== false) this.resume()
      if (event === 'readable' && !state.endEmitted && this.listenerCount(event) === 1) {
        state.flowing = false
        state.needReadable = true
        if (state.length > 0 || state.ended) state.scheduleReadable()
        else nextTick(() => this.read(0))
      }
      return this
    }

    /** @param {string | symbol} event @param {(...args: any[]) => void} listener */
    removeListener(event, listener) {
      super.removeListener(event, listener)
      const state = this._readableState
      if (event !== 'readable') return this
      nextTick(() => {
        if (this.listenerCount('readable') > 0 || state.paused) return
        if (this.listenerCount('data') > 0) this.resume()
        else state.flowing ||= null
      })
      return this
    }

    resume() {
      const state = this._readableState
      state.paused = false
      if (state.flowing) return this
      state.flowing = this.listenerCount('readable') === 0
      if (state.resumeScheduled) return this
      state.resumeScheduled = true
      nextTick(() => {
        if (!state.reading) this.read(0)
        state.resumeScheduled = false
        this.emit('resume')
        state.flow()
        if (state.flowing && !state.reading) this.read(0)
      })
      return this
    }

    pause() {
      const state = this._readableState
      const wasFlowing = state.flowing !== false
      Object.assign(state, { flowing: false, paused: true })
      if (wasFlowing) this.emit('pause')
      return this
    }

    isPaused() {
      return this._readableState.paused || this._readableState.flowing === false
    }

    /** @param {any} destination @param {{ end?: boolean }} [options] */
    pipe(destination, options) {
      return loadFlowModule().pipe(this, destination, options)
    }

    /** @param {any} [destination] */
    unpipe(destination) {
      for (const pipe of [...this._readableState.pipes])
        if (!destination || pipe.destination === destination) pipe.unpipe()
      return this
    }

    /** @param {{ destroyOnReturn?: boolean }} [options] */
    iterator(options) {
      return loadFlowModule().iterate(this, options)
    }

    [Symbol.asyncIterator]() {
      return this.iterator()
    }

    get readable() {
      const state = this._readableState
      return Boolean(state) && !state.disabled && !state.endEmitted && !state.failed
    }
    set readable(value) {
      if (this._readableState) this._readableState.disabled = !value
    }
    get readableAborted() {
      return Boolean(this._readableState.failed) && !this._readableState.endEmitted
    }
    get readableEncoding() {
      return this._readableState.decoder?.encoding ?? null
    }
  }
  base.exposeStateFields(Readable, '_readableState', {
    readableDidRead: 'dataEmitted',
    readableEnded: 'endEmitted',
    readableFlowing: 'flowing',
    readableHighWaterMark: 'highWaterMark',
    readableLength: 'length',
    readableObjectMode: 'objectMode',
  })
  Object.assign(Readable.prototype, { addListener: Readable.prototype.on, off: Readable.prototype.removeListener })
  for (const name of STREAM_OPERATOR_NAMES) {
    Readable.prototype[name] = function (/** @type {unknown[]} */ ...args) {
      return require('sim:stream/operators')(name, this, args)
    }
  }
  return Readable
}
