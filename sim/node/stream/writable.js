// stream.Writable: a queue of chunks, handed to a sink one write at a time.

/** @typedef {(error?: any) => void} Callback */
/** @typedef {{ chunk: any, encoding: string, size: number, callback?: Callback }} Write */

/** @param {any} base @param {import('../../engine/types.js').Require} require */
export default (base, require) => {
  const { LifecycleStream, errorOrDestroy, nextTick } = base
  const { coded } = require('sim:errors')

  /** @param {string} method */
  const createDestroyedError = (method) =>
    coded(Error, 'ERR_STREAM_DESTROYED', `Cannot call ${method} after a stream was destroyed`)

  class WritableState {
    /** @type {Write[]} The writes before `headIndex` have been started. */
    queue = []
    headIndex = 0
    length = 0
    corked = 0
    /** Writes whose callbacks have not run yet. */
    pendingCallbackCount = 0
    /** @type {Callback[]} */
    onFinished = []
    writing = false
    flushing = false
    needDrain = false
    ended = false
    finalCalled = false
    finished = false

    /** @param {any} stream @param {any} options */
    constructor(stream, options) {
      const { objectMode, highWaterMark } = base.getBufferOptions(options, 'writable')
      this.stream = stream
      this.objectMode = objectMode
      this.highWaterMark = highWaterMark
      this.decodeStrings = options?.decodeStrings !== false
      this.defaultEncoding = options?.defaultEncoding ?? 'utf8'
      this.disabled = options?.writable === false
    }

    get failed() {
      return this.stream._lifecycle.destroyed || this.stream._lifecycle.errored
    }

    /** Starts queued writes for as long as the sink completes them synchronously. */
    flush() {
      if (this.flushing) return
      this.flushing = true
      try {
        while (this.headIndex < this.queue.length && !this.writing && !this.corked && !this.failed) {
          if (!this.stream._lifecycle.constructed) return
          const batch = this.queue.slice(this.headIndex, this.stream._writev ? undefined : this.headIndex + 1)
          this.headIndex += batch.length
          if (this.headIndex === this.queue.length) Object.assign(this, { queue: [], headIndex: 0 })
          this.startBatch(batch)
        }
      } finally {
        this.flushing = false
      }
    }

    /** @param {Write[]} batch */
    startBatch(batch) {
      let [sync, called] = [true, false]
      /** @type {Callback} */
      const done = (error) => {
        if (called)
          return errorOrDestroy(this.stream, coded(Error, 'ERR_MULTIPLE_CALLBACK', 'Callback called multiple times'))
        called = true
        this.writing = false
        for (const { size } of batch) this.length -= size
        if (error) this.stream._lifecycle.errored ??= error
        else this.flush()
        if (sync) nextTick(() => this.completeBatch(batch, error))
        else this.completeBatch(batch, error)
      }
      this.writing = true
      if (batch.length > 1) this.stream._writev(batch, done)
      else this.stream._write(batch[0].chunk, batch[0].encoding, done)
      sync = false
    }

    /** @param {Write[]} batch @param {unknown} error */
    completeBatch(batch, error) {
      if (this.needDrain && this.length === 0 && !this.ended && !this.failed) {
        this.needDrain = false
        this.stream.emit('drain')
      }
      this.pendingCallbackCount -= batch.length
      for (const { callback } of batch) callback?.(error ?? null)
      if (this.failed) this.failPendingCallbacks()
      if (error) errorOrDestroy(this.stream, error)
      else this.finish()
    }

    finish() {
      const { stream } = this
      if (
        !this.ended ||
        this.pendingCallbackCount > 0 ||
        this.finalCalled ||
        this.failed ||
        !stream._lifecycle.constructed
      )
        return
      this.finalCalled = true
      /** @type {Callback} */
      const done = (error) => {
        if (error) for (const callback of this.onFinished.splice(0)) callback(error)
        if (error) errorOrDestroy(stream, error)
        else nextTick(() => this.emitFinish())
      }
      if (stream._final) base.callHook(stream._final.bind(stream), done)
      else done()
    }

    emitFinish() {
      if (this.failed) return
      this.finished = true
      for (const callback of this.onFinished.splice(0)) callback(null)
      this.stream.emit('finish')
      base.destroyIfDone(this.stream)
    }

    scheduleFailPending() {
      nextTick(() => this.failPendingCallbacks())
    }

    failPendingCallbacks() {
      if (this.writing) return
      const { errored } = this.stream._lifecycle
      for (const { size, callback } of this.queue.splice(this.headIndex)) {
        this.length -= size
        callback?.(errored ?? createDestroyedError('write'))
      }
      for (const callback of this.onFinished.splice(0)) callback(errored ?? createDestroyedError('end'))
    }
  }

  class Writable extends LifecycleStream {
    /** @param {any} [options] */
    constructor(options) {
      super()
      Writable._initialize(this, options)
    }

    /** @param {any} stream @param {any} options */
    static _initialize(stream, options) {
      const state = (stream._writableState = new WritableState(stream, options))
      base.initialize(stream, options)
      if (!stream._lifecycle.constructed)
        stream._lifecycle.onConstructed.push(
          () => state.flush(),
          () => state.finish(),
        )
    }

    /** A Duplex is also an instance of Writable. @param {any} value */
    static [Symbol.hasInstance](value) {
      const inherits = Object.prototype.isPrototypeOf.call(this.prototype, value)
      return inherits || (this.prototype === Writable.prototype && value?._writableState instanceof WritableState)
    }

    /** @param {any} chunk @param {string} encoding @param {Callback} done */
    _write(chunk, encoding, done) {
      if (!this._writev) throw base.createNotImplementedError('_write()')
      this._writev([{ chunk, encoding }], done)
    }

    /** @param {any} chunk @param {any} [encoding] @param {Callback} [callback] */
    write(chunk, encoding, callback) {
      const state = this._writableState
      if (typeof encoding === 'function') [encoding, callback] = [undefined, encoding]
      encoding ||= state.defaultEncoding
      if (chunk === null) throw coded(TypeError, 'ERR_STREAM_NULL_VALUES', 'May not write null values to stream')
      if (!state.objectMode && (state.decodeStrings || typeof chunk !== 'string')) {
        chunk = base.toBuffer(chunk, encoding)
        encoding = 'buffer'
      }
      if (state.ended || this._lifecycle.destroyed) {
        const error = state.ended
          ? coded(Error, 'ERR_STREAM_WRITE_AFTER_END', 'write after end')
          : createDestroyedError('write')
        nextTick(() => callback?.(error))
        errorOrDestroy(this, error)
        return false
      }
      const size = state.objectMode ? 1 : chunk.length
      state.length += size
      state.pendingCallbackCount++
      state.queue.push({ chunk, encoding, size, callback })
      state.flush()
      const hasCapacity = state.length < state.highWaterMark || state.length === 0
      state.needDrain ||= !hasCapacity
      return hasCapacity && !state.failed
    }

    /** @param {any[]} args */
    end(...args) {
      const state = this._writableState
      const callback = typeof args.at(-1) === 'function' ? args.pop() : undefined
      if (args[0] != null) this.write(args[0], args[1])
      if (state.finished || state.failed) {
        const finished = () =>
          coded(Error, 'ERR_STREAM_ALREADY_FINISHED', 'Cannot call end after a stream was finished')
        if (callback)
          nextTick(() =>
            callback(state.finished ? finished() : (this._lifecycle.errored ?? createDestroyedError('end'))),
          )
        return this
      }
      if (callback) state.onFinished.push(callback)
      Object.assign(state, { ended: true, corked: 0 })
      state.flush()
      state.finish()
      return this
    }

    cork() {
      this._writableState.corked++
    }

    uncork() {
      if (this._writableState.corked > 0) this._writableState.corked--
      this._writableState.flush()
    }

    /** @param {BufferEncoding} encoding */
    setDefaultEncoding(encoding) {
      this._writableState.defaultEncoding = encoding
      return this
    }

    get writable() {
      const state = this._writableState
      return Boolean(state) && !state.disabled && !state.ended && !state.failed
    }
    set writable(value) {
      if (this._writableState) this._writableState.disabled = !value
    }
    get writableAborted() {
      return Boolean(this._writableState.failed) && !this._writableState.finished
    }
    get writableNeedDrain() {
      return this._writableState.needDrain && this.writable
    }
  }
  base.exposeStateFields(Writable, '_writableState', {
    writableCorked: 'corked',
    writableEnded: 'ended',
    writableFinished: 'finished',
    writableHighWaterMark: 'highWaterMark',
    writableLength: 'length',
    writableObjectMode: 'objectMode',
  })
  return Writable
}
