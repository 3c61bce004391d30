// What readable and writable streams share: construction, failure and destruction.

/** @typedef {(error?: any, value?: any) => void} Callback */

/** @param {{ nextTick: (tick: () => void) => void }} native @param {import('../../engine/types.js').Require} require */
export default ({ nextTick }, require) => {
  const EventEmitter = require('node:events')
  const { aborted, coded, invalidType } = require('sim:errors')

  /** Initializes the lifecycle state, which the readable and writable sides share. @param {any} stream @param {any} options */
  function initialize(stream, options) {
    if (stream._lifecycle) return
    const lifecycle = {
      autoDestroy: options?.autoDestroy !== false,
      emitClose: options?.emitClose !== false,
      constructed: true,
      /** @type {(() => void)[]} The callbacks to run after `_construct` completes. */
      onConstructed: [],
      destroyed: false,
      errored: null,
      errorEmitted: false,
      closed: false,
      closeEmitted: false,
    }
    stream._lifecycle = lifecycle
    for (const name of ['construct', 'destroy', 'read', 'write', 'writev', 'final', 'transform', 'flush']) {
      if (typeof options?.[name] === 'function') stream[`_${name}`] = options[name]
    }
    if (options?.signal) addAbortSignal(options.signal, stream)
    if (!stream._construct) return
    lifecycle.constructed = false
    nextTick(() =>
      callHook(stream._construct.bind(stream), (error) =>
        nextTick(() => {
          lifecycle.constructed = true
          if (error) errorOrDestroy(stream, error)
          lifecycle.onConstructed.splice(0).forEach((resume) => resume())
        }),
      ),
    )
  }

  /** Calls `done` once, whether the hook calls back or throws. @param {(done: Callback) => void} hook @param {Callback} done */
  function callHook(hook, done) {
    let called = false
    /** @type {Callback} */
    const once = (error) => {
      if (called) return
      called = true
      done(error)
    }
    try {
      hook(once)
    } catch (error) {
      once(error)
    }
  }

  /** @param {any} stream @param {unknown} error */
  function emitError(stream, error) {
    if (stream._lifecycle.errorEmitted) return
    stream._lifecycle.errorEmitted = true
    stream.emit('error', error)
  }

  /** @param {any} stream @param {unknown} error */
  function errorOrDestroy(stream, error) {
    const lifecycle = stream._lifecycle
    if (lifecycle.destroyed) return
    if (lifecycle.autoDestroy) return void stream.destroy(error)
    lifecycle.errored ??= error
    nextTick(() => emitError(stream, error))
  }

  /** Destroys a stream that has nothing left to read or write. @param {any} stream */
  function destroyIfDone(stream) {
    const { _readableState: input, _writableState: output, _lifecycle: lifecycle } = stream
    const isReadableSideDone = !input || input.endEmitted || input.disabled
    if (lifecycle.autoDestroy && isReadableSideDone && (!output || output.finished || output.disabled)) stream.destroy()
  }

  /** @param {AbortSignal} signal @param {any} stream */
  function addAbortSignal(signal, stream) {
    const abort = () => stream.destroy(aborted(signal.reason))
    if (signal.aborted) nextTick(abort)
    else signal.addEventListener('abort', abort, { once: true })
    stream.once('close', () => signal.removeEventListener('abort', abort))
    return stream
  }

  class Stream extends EventEmitter {}

  /** Separate from `Stream`, because legacy subclasses of `Stream` define their own `destroyed`. */
  class LifecycleStream extends /** @type {any} */ (Stream) {
    get destroyed() {
      return this._lifecycle?.destroyed ?? false
    }
    set destroyed(value) {
      if (this._lifecycle) this._lifecycle.destroyed = value
    }
    get closed() {
      return this._lifecycle.closed
    }
    get errored() {
      return this._lifecycle.errored
    }

    /** @param {unknown} error @param {Callback} done */
    _destroy(error, done) {
      done(error)
    }

    /** @param {unknown} [error] @param {Callback} [callback] */
    destroy(error, callback) {
      const { _lifecycle: lifecycle, _writableState: output } = this
      if (lifecycle.destroyed) {
        callback?.()
        return this
      }
      lifecycle.destroyed = true
      if (error) lifecycle.errored ??= error
      output?.scheduleFailPending()
      /** @type {Callback} */
      const close = (failure) => {
        if (failure) lifecycle.errored ??= failure
        lifecycle.closed = true
        callback?.(failure)
        nextTick(() => {
          if (failure) emitError(this, failure)
          lifecycle.closeEmitted = true
          if (lifecycle.emitClose) this.emit('close')
        })
      }
      const tearDown = () => callHook((done) => this._destroy(error ?? null, done), close)
      if (lifecycle.constructed) tearDown()
      else lifecycle.onConstructed.push(tearDown)
      return this
    }

    async [Symbol.asyncDispose]() {
      if (this._lifecycle.closeEmitted) return
      await new Promise((resolve) => this.destroy().once('close', resolve))
    }
  }

  /** Converts `chunk` to a Buffer, for a stream that is not in object mode. @param {any} chunk @param {BufferEncoding} [encoding] */
  function toBuffer(chunk, encoding) {
    if (typeof chunk === 'string') return Buffer.from(chunk, encoding)
    if (Buffer.isBuffer(chunk)) return chunk
    if (ArrayBuffer.isView(chunk)) return Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength)
    throw invalidType('chunk', 'of type string or an instance of Buffer, TypedArray, or DataView', chunk)
  }

  /** @param {string} method */
  const createNotImplementedError = (method) =>
    coded(Error, 'ERR_METHOD_NOT_IMPLEMENTED', `The ${method} method is not implemented`)

  /** @param {any} options @param {'readable' | 'writable'} side */
  function getBufferOptions(options, side) {
    const objectMode = Boolean(options?.objectMode || options?.[`${side}ObjectMode`])
    const highWaterMark = options?.highWaterMark ?? options?.[`${side}HighWaterMark`] ?? (objectMode ? 16 : 65536)
    return { objectMode, highWaterMark }
  }

  /** Exposes `fields` of the `state` object as read-only properties of `Class`. @param {any} Class @param {string} state @param {Record<string, string>} fields */
  function exposeStateFields(Class, state, fields) {
    for (const [name, field] of Object.entries(fields)) {
      Object.defineProperty(Class.prototype, name, {
        configurable: true,
        get() {
          return this[state][field]
        },
      })
    }
  }

  const helpers = {
    addAbortSignal,
    exposeStateFields,
    errorOrDestroy,
    callHook,
    initialize,
    getBufferOptions,
    nextTick,
    createNotImplementedError,
    destroyIfDone,
    toBuffer,
  }
  return { Stream, LifecycleStream, ...helpers }
}
