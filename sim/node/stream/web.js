// node:stream/web. Queues are counted in chunks, and there are no byte streams.

/** @typedef {ReturnType<typeof Promise.withResolvers<any>>} Deferred */

/** Creates a deferred promise whose rejection is never reported as unhandled. @returns {Deferred} */
function createHandledDeferred() {
  const deferred = Promise.withResolvers()
  deferred.promise.catch(() => {})
  return deferred
}

/** @param {unknown} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { coded, unsupported } = require('sim:errors')
  const createInvalidStateError = (/** @type {string} */ reason) =>
    coded(TypeError, 'ERR_INVALID_STATE', `Invalid state: ${reason}`)

  class ReadableStream {
    /** @type {unknown[]} */
    #queue = []
    /** @type {Deferred[]} */
    #pendingReads = []
    #closed = createHandledDeferred()
    /** @type {{ error?: unknown } | undefined} */
    #end
    #source
    #controller
    /** A `start` or `pull` call is in progress. */
    #busy = false
    #pullAgain = false
    locked = false
    _disturbed = false

    /** @param {any} [source] @param {{ highWaterMark?: number }} [strategy] */
    constructor(source = {}, { highWaterMark = 1 } = {}) {
      const queue = this.#queue
      this.#source = source
      this.#controller = {
        get desiredSize() {
          return highWaterMark - queue.length
        },
        enqueue: (/** @type {unknown} */ chunk) => {
          if (this.#end) throw createInvalidStateError('Controller is already closed')
          queue.push(chunk)
          this.#processQueue()
        },
        close: () => {
          if (this.#end) throw createInvalidStateError('Controller is already closed')
          this.#finish({})
        },
        error: (/** @type {unknown} */ error) => {
          queue.length = 0
          this.#finish({ error })
        },
      }
      this.#trackSourceCall(source.start?.(this.#controller))
      this.#pullAgain = true
    }

    /** @param {any} iterable */
    static from(iterable) {
      const iterator = (iterable[Symbol.asyncIterator] ?? iterable[Symbol.iterator]).call(iterable)
      /** @param {any} controller */
      async function pull(controller) {
        const { value, done } = await iterator.next()
        if (done) controller.close()
        else controller.enqueue(await value)
      }
      return new ReadableStream({ pull, cancel: () => iterator.return?.() }, { highWaterMark: 0 })
    }

    /** @param {unknown} sourceResult */
    #trackSourceCall(sourceResult) {
      this.#busy = true
      this.#pullAgain = false
      Promise.resolve(sourceResult).then(() => {
        this.#busy = false
        if (this.#pullAgain) this.#processQueue()
      }, this.#controller.error)
    }

    /** @param {{ error?: unknown }} result */
    #finish(result) {
      this.#end ??= result
      this.#processQueue()
    }

    #processQueue() {
      while (this.#pendingReads.length > 0 && this.#queue.length > 0)
        this.#pendingReads.shift()?.resolve({ value: this.#queue.shift(), done: false })
      const end = this.#end
      if (end && this.#queue.length === 0) {
        for (const read of this.#pendingReads.splice(0))
          'error' in end ? read.reject(end.error) : read.resolve({ value: undefined, done: true })
        return 'error' in end ? this.#closed.reject(end.error) : this.#closed.resolve(undefined)
      }
      this.#pullAgain = true
      if (end || this.#busy || (this.#pendingReads.length === 0 && this.#controller.desiredSize <= 0)) return
      this.#trackSourceCall(Promise.resolve().then(() => this.#source.pull?.(this.#controller)))
    }

    /** @param {unknown} reason */
    async #cancel(reason) {
      const wasOpen = !this.#end
      this._disturbed = true
      this.#queue.length = 0
      this.#finish({})
      await (wasOpen ? this.#source.cancel?.(reason) : this.#closed.promise)
    }

    /** @param {unknown} [reason] */
    async cancel(reason) {
      if (this.locked) throw createInvalidStateError('ReadableStream is locked')
      await this.#cancel(reason)
    }

    /** @param {{ mode?: string }} [options] */
    getReader(options) {
      if (options?.mode) unsupported('a BYOB reader of a ReadableStream')
      if (this.locked) throw createInvalidStateError('ReadableStream is locked')
      this.locked = true
      return {
        closed: this.#closed.promise,
        cancel: (/** @type {unknown} */ reason) => this.#cancel(reason),
        releaseLock: () => void (this.locked = false),
        read: () => {
          const read = Promise.withResolvers()
          this._disturbed = true
          this.#pendingReads.push(read)
          this.#processQueue()
          return read.promise
        },
      }
    }

    /** @param {{ preventCancel?: boolean }} [options] */
    async *values(options) {
      const reader = this.getReader()
      try {
        for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value
      } finally {
        if (!options?.preventCancel) await reader.cancel(undefined)
        reader.releaseLock()
      }
    }

    [Symbol.asyncIterator]() {
      return this.values()
    }

    /** @param {WritableStream} destination @param {{ signal?: AbortSignal, preventClose?: boolean }} [options] */
    async pipeTo(destination, options) {
      const writer = destination.getWriter()
      const abort = () => this.#controller.error(options?.signal?.reason)
      if (options?.signal?.aborted) abort()
      options?.signal?.addEventListener('abort', abort)
      try {
        for await (const chunk of this) await writer.write(chunk)
        if (!options?.preventClose) await writer.close()
      } catch (error) {
        await writer.abort(error)
        throw error
      } finally {
        options?.signal?.removeEventListener('abort', abort)
        writer.releaseLock()
      }
    }

    /** @param {{ readable: ReadableStream, writable: WritableStream }} pair @param {object} [options] */
    pipeThrough({ readable, writable }, options) {
      this.pipeTo(writable, options).catch(() => {})
      return readable
    }

    tee() {
      const reader = this.getReader()
      /** @type {Promise<any>[]} */
      const readPromises = []
      async function* branch() {
        for (let index = 0; !(await (readPromises[index] ??= reader.read())).done; index++)
          yield (await readPromises[index]).value
      }
      return [ReadableStream.from(branch()), ReadableStream.from(branch())]
    }
  }

  class WritableStream {
    #sink
    #closed = createHandledDeferred()
    #controller = { error: (/** @type {unknown} */ error) => this.#enqueueOperation(() => Promise.reject(error)) }
    /** @type {Promise<unknown>} The last operation. Once one has failed, all that follow do. */
    #lastOperation = Promise.resolve()
    locked = false

    /** @param {any} [sink] */
    constructor(sink = {}) {
      this.#sink = sink
      const started = sink.start?.(this.#controller)
      this.#enqueueOperation(() => started)
    }

    /** @param {() => unknown} operation */
    #enqueueOperation(operation) {
      this.#lastOperation = this.#lastOperation.then(operation)
      this.#lastOperation.catch(this.#closed.reject)
      return this.#lastOperation
    }

    async close() {
      await this.#enqueueOperation(() => this.#sink.close?.())
      this.#closed.resolve(undefined)
    }

    /** @param {unknown} [reason] */
    async abort(reason) {
      const aborted = this.#lastOperation.then(
        () => this.#sink.abort?.(reason),
        () => {},
      )
      this.#controller.error(reason)
      await aborted
    }

    getWriter() {
      if (this.locked) throw createInvalidStateError('WritableStream is locked')
      this.locked = true
      return {
        closed: this.#closed.promise,
        ready: Promise.resolve(),
        get desiredSize() {
          return unsupported('WritableStreamDefaultWriter.desiredSize')
        },
        write: async (/** @type {unknown} */ chunk) =>
          void (await this.#enqueueOperation(() => this.#sink.write?.(chunk, this.#controller))),
        close: () => this.close(),
        abort: (/** @type {unknown} */ reason) => this.abort(reason),
        releaseLock: () => void (this.locked = false),
      }
    }
  }

  class TransformStream {
    /** @param {any} [transformer] */
    constructor(transformer = {}) {
      /** @type {any} */
      let output
      let readDemandDeferred = createHandledDeferred()
      this.readable = new ReadableStream(
        {
          start: (/** @type {any} */ controller) =>
            (output = Object.assign(controller, { terminate: controller.close })),
          pull: () => readDemandDeferred.resolve(undefined),
          // The next chunk then finds the readable side closed, which fails the writable one.
          cancel: () => readDemandDeferred.resolve(undefined),
        },
        { highWaterMark: 0 },
      )
      /** @param {() => unknown} step */
      async function forwardErrors(step) {
        try {
          await step()
        } catch (error) {
          output.error(error)
          throw error
        }
      }
      const { enqueue } = output
      output.enqueue = (/** @type {unknown} */ chunk) => {
        enqueue(chunk)
        readDemandDeferred = createHandledDeferred()
      }
      this.writable = new WritableStream({
        start: () => transformer.start?.(output),
        write: (/** @type {unknown} */ chunk) =>
          forwardErrors(() =>
            readDemandDeferred.promise.then(() =>
              transformer.transform ? transformer.transform(chunk, output) : output.enqueue(chunk),
            ),
          ),
        close: () => forwardErrors(async () => output.close(await transformer.flush?.(output))),
        abort: output.error,
      })
    }
  }

  class TextDecoderStream extends TransformStream {
    /** @param {ConstructorParameters<typeof TextDecoder>} args */
    constructor(...args) {
      const decoder = new TextDecoder(...args)
      const enqueueText = (/** @type {string} */ text, /** @type {any} */ output) => text && output.enqueue(text)
      super({
        transform: (/** @type {any} */ chunk, /** @type {any} */ output) =>
          enqueueText(decoder.decode(chunk, { stream: true }), output),
        flush: (/** @type {any} */ output) => enqueueText(decoder.decode(), output),
      })
    }
  }

  class TextEncoderStream extends TransformStream {
    constructor() {
      super({
        transform: (/** @type {string} */ text, /** @type {any} */ output) =>
          output.enqueue(new TextEncoder().encode(text)),
      })
    }
  }

  return { ReadableStream, WritableStream, TransformStream, TextDecoderStream, TextEncoderStream }
}
