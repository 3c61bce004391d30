// node:stream: the duplex stream classes, and the module's exports.

/** @typedef {(error?: any, value?: any) => void} Callback */

/** @param {any} base @param {import('../../engine/types.js').Require} require */
export default (base, require) => {
  const [Readable, Writable] = [require('sim:stream/readable'), require('sim:stream/writable')]
  const flow = require('sim:stream/flow')
  const { unsupported } = require('sim:errors')

  class Duplex extends Readable {
    /** @param {any} stream @param {any} options */
    static _initialize(stream, options) {
      if (!stream._readableState) Readable._initialize(stream, options)
      Writable._initialize(stream, options)
      stream.allowHalfOpen = options?.allowHalfOpen !== false
    }

    /** @param {any} [options] */
    constructor(options) {
      super(options)
      Duplex._initialize(this, options)
    }
  }
  const { constructor: _, ...writableSide } = Object.getOwnPropertyDescriptors(Writable.prototype)
  Object.defineProperties(Duplex.prototype, writableSide)

  class Transform extends Duplex {
    _transform() {
      throw base.createNotImplementedError('_transform()')
    }

    /** The next write waits while the readable side is full. @param {any} chunk @param {string} encoding @param {Callback} done */
    _write(chunk, encoding, done) {
      const state = this._readableState
      const previousLength = state.length
      state.sync = false
      Reflect.apply(this._transform, this, [
        chunk,
        encoding,
        /** @type {Callback} */ (error, value) => {
          if (error) return done(error)
          if (value != null) this.push(value)
          if (state.length === previousLength || state.length < state.highWaterMark || state.ended) done()
          else this._pendingWriteCallback = done
        },
      ])
    }

    _read() {
      const done = this._pendingWriteCallback
      this._pendingWriteCallback = undefined
      done?.()
    }

    /** @param {Callback} done */
    _final(done) {
      /** @type {Callback} */
      const onFlushed = (error, value) => {
        if (error) return done(error)
        if (value != null) this.push(value)
        this.push(null)
        done()
      }
      if (this._flush) this._flush(onFlushed)
      else onFlushed()
    }
  }

  class PassThrough extends Transform {
    /** @param {any[]} args */
    _transform(...[chunk, , done]) {
      done(null, chunk)
    }
  }

  /** Lets legacy code call `Class` without `new`, or on its own `this`. @param {any} Class */
  const makeCallable = (Class) =>
    new Proxy(Class, {
      apply: (_, self, [options]) => (self instanceof Class ? Class._initialize?.(self, options) : new Class(options)),
    })

  Readable.fromWeb = (/** @type {any} */ stream, /** @type {any} */ options) =>
    flow.from(stream, { objectMode: false, ...options })
  Readable.toWeb = (/** @type {unknown} */ stream) => require('sim:stream/adapters').toWebReadable(stream)
  Writable.toWeb = (/** @type {unknown} */ stream) => require('sim:stream/adapters').toWebWritable(stream)
  Writable.fromWeb = () => unsupported('stream.Writable.fromWeb')
  for (const name of ['from', 'fromWeb', 'toWeb']) Reflect.set(Duplex, name, () => unsupported(`stream.Duplex.${name}`))

  /** @param {(done: Callback) => void} start */
  const runAsPromise = (start) =>
    new Promise((resolve, reject) => start((error, value) => (error ? reject(error) : resolve(value))))

  const promises = {
    /** @param {any} stream @param {any} [options] */
    finished: (stream, options) => runAsPromise((done) => flow.finished(stream, options, done)),
    /** @param {any[]} stages */
    pipeline(...stages) {
      const options = Object.getPrototypeOf(stages.at(-1) ?? 0) === Object.prototype ? stages.pop() : undefined
      return runAsPromise((done) => flow.pipeline(stages.length === 1 ? stages[0] : stages, options, done))
    },
  }

  const Stream = makeCallable(base.Stream)
  return Object.assign(Stream, {
    Stream,
    Readable: makeCallable(Readable),
    Writable: makeCallable(Writable),
    Duplex: makeCallable(Duplex),
    Transform: makeCallable(Transform),
    PassThrough: makeCallable(PassThrough),
    promises,
    addAbortSignal: base.addAbortSignal,
    /** @param {any} stream @param {any[]} rest */
    finished: (stream, ...rest) => flow.finished(stream, rest.at(-2), rest.at(-1)),
    /** @param {any[]} args */
    pipeline: (...args) => flow.pipeline(args.length === 2 ? args[0] : args.slice(0, -1), undefined, args.at(-1)),
    /** @param {boolean} objectMode */
    getDefaultHighWaterMark: (objectMode) => base.getBufferOptions({ objectMode }, 'readable').highWaterMark,
    isDestroyed: (/** @type {any} */ stream) => (stream instanceof base.Stream ? Boolean(stream.destroyed) : null),
    isDisturbed: (/** @type {any} */ stream) =>
      Boolean(stream?._disturbed ?? (stream?.readableDidRead || stream?.readableAborted)),
    isErrored: (/** @type {any} */ stream) => Boolean(stream?.errored),
    isReadable: (/** @type {any} */ stream) => stream?.readable ?? null,
    isWritable: (/** @type {any} */ stream) => stream?.writable ?? null,
  })
}
