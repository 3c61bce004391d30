// Piping between streams and iterables, and detecting when a stream has finished.

/** @typedef {(error?: any, value?: any) => void} Callback */

/** @param {any} base @param {import('../../engine/types.js').Require} require */
export default (base, require) => {
  const { nextTick } = base
  const { aborted, coded, invalidType } = require('sim:errors')

  /** Adds `listeners` to `emitter`, and returns a function that removes them. @param {any} emitter @param {Record<string, Callback>} listeners */
  function listen(emitter, listeners) {
    const entries = Object.entries(listeners)
    for (const [event, listener] of entries) emitter.on(event, listener)
    return () => entries.forEach(([event, listener]) => emitter.removeListener(event, listener))
  }

  /** @param {any} source @param {any} destination @param {{ end?: boolean }} [options] */
  function pipe(source, destination, options) {
    const state = source._readableState
    const end = () =>
      options?.end === false || destination === process.stdout || destination === process.stderr || destination.end()
    const resume = () => state.pipes.some((/** @type {any} */ other) => other.needsDrain) || source.resume()
    const link = { destination, needsDrain: false, unpipe }
    function unpipe() {
      if (!state.pipes.includes(link)) return
      state.pipes.splice(state.pipes.indexOf(link), 1)
      for (const stop of disposers) stop()
      if (state.pipes.length === 0) source.pause()
      else resume()
      destination.emit('unpipe', source)
    }
    /** @type {Callback} */
    function data(chunk) {
      link.needsDrain = destination.write(chunk) === false
      if (link.needsDrain) source.pause()
    }
    function drain() {
      link.needsDrain = false
      resume()
    }
    /** @type {Callback} */
    function error(failure) {
      unpipe()
      if (destination.listenerCount('error') === 0) throw failure
    }
    const disposers = [
      listen(source, { data, end }),
      listen(destination, { drain, error, close: unpipe, finish: unpipe }),
    ]
    state.pipes.push(link)
    if (state.endEmitted) nextTick(end)
    destination.emit('pipe', source)
    source.resume()
    return destination
  }

  /** @param {any} stream @param {any} options @param {Callback} callback @returns {() => void} Removes its listeners. */
  function finished(stream, options, callback) {
    if (!stream?._lifecycle)
      throw invalidType('stream', 'an instance of ReadableStream, WritableStream, or Stream', stream)
    const { _lifecycle: lifecycle, _readableState: input, _writableState: output } = stream
    const [isReadable, isWritable] = [input && !input.disabled, output && !output.disabled]
    const [waitsForEnd, waitsForFinish] = [options?.readable ?? isReadable, options?.writable ?? isWritable]
    const isDone = () => (!waitsForEnd || input?.endEmitted) && (!waitsForFinish || output?.finished)
    const willClose =
      lifecycle.autoDestroy && lifecycle.emitClose && (waitsForEnd || !isReadable) && (waitsForFinish || !isWritable)
    const signal = options?.signal
    let isCallbackPending = true
    /** @type {Callback} */
    function settle(error) {
      signal?.removeEventListener('abort', abort)
      if (!isCallbackPending) return
      isCallbackPending = false
      callback.call(stream, error)
    }
    const abort = () => settle(aborted(signal.reason))
    const close = () =>
      settle(
        lifecycle.errored ?? (isDone() ? undefined : coded(Error, 'ERR_STREAM_PREMATURE_CLOSE', 'Premature close')),
      )
    const progress = () => !willClose && isDone() && settle()
    const stop = listen(stream, { end: progress, finish: progress, error: settle, close })
    if (lifecycle.closed || lifecycle.errorEmitted) nextTick(close)
    else if (isDone()) nextTick(progress)
    if (signal?.aborted) nextTick(abort)
    else signal?.addEventListener('abort', abort, { once: true })
    return () => {
      isCallbackPending = false
      stop()
    }
  }

  /** @param {any} stream @param {{ destroyOnReturn?: boolean }} [options] */
  async function* iterate(stream, options) {
    /** @type {{ error: unknown } | undefined} */
    let outcome
    let wake = () => {}
    const stopReading = listen(stream, { readable: () => wake() })
    const stopWaiting = finished(stream, { writable: false }, (error) => {
      outcome = { error }
      wake()
    })
    try {
      for (;;) {
        const chunk = stream.destroyed ? null : stream.read()
        if (chunk !== null) yield chunk
        else if (outcome?.error) throw outcome.error
        else if (outcome) return
        else await new Promise((resolve) => (wake = () => resolve(undefined)))
      }
    } finally {
      if (options?.destroyOnReturn === false) [stopReading, stopWaiting].forEach((stop) => stop())
      else if (!outcome) stream.destroy(aborted(undefined))
    }
  }

  /** @param {any} iterable @param {object} [options] */
  function from(iterable, options) {
    const items = typeof iterable === 'string' || Buffer.isBuffer(iterable) ? [iterable] : iterable
    const iterator = items?.[Symbol.asyncIterator]?.() ?? items?.[Symbol.iterator]?.()
    if (!iterator) throw invalidType('iterable', 'an instance of Iterable', iterable)
    const stream = new (require('sim:stream/readable'))({ objectMode: true, highWaterMark: 1, ...options })
    async function pushNext() {
      const { value, done } = await iterator.next()
      const chunk = done ? null : await value
      if (chunk === null && !done)
        throw coded(TypeError, 'ERR_STREAM_NULL_VALUES', 'May not write null values to stream')
      stream.push(chunk)
    }
    stream._read = () => pushNext().catch((error) => stream.destroy(error))
    stream._destroy = (/** @type {unknown} */ error, /** @type {Callback} */ done) =>
      Promise.resolve(iterator.return?.()).then(
        () => done(error),
        (other) => done(error ?? other),
      )
    return stream
  }

  /** Each stage is a stream, an iterable, or a function of the stage before. @param {any[]} stages @param {any} options @param {Callback} callback */
  function pipeline(stages, options, callback) {
    if (stages.length < 2) throw coded(TypeError, 'ERR_MISSING_ARGS', 'The "streams" argument must be specified')
    const [controller, signal] = [new AbortController(), options?.signal]
    /** @type {any[]} */
    const streams = []
    /** @type {{ error?: any, value?: any, pendingCount: number }} */
    const outcome = { pendingCount: 0 }
    /** @param {any} error */
    function stop(error) {
      if (!outcome.error || outcome.error.code === 'ERR_STREAM_PREMATURE_CLOSE') outcome.error = error
      for (const stream of streams) stream.destroy(outcome.error)
      controller.abort()
    }
    const abort = () => stop(aborted(signal.reason))
    /** @type {Callback} */
    function onStageEnd(error) {
      if (error) stop(error)
      if (--outcome.pendingCount > 0) return
      signal?.removeEventListener('abort', abort)
      nextTick(() => callback(outcome.error, outcome.value))
    }
    const last = stages.reduce((previous, rawStage, index) => {
      const [isFirst, isLast] = [index === 0, index === stages.length - 1]
      let stage =
        typeof rawStage === 'function'
          ? rawStage(...(isFirst ? [] : [previous]), { signal: controller.signal })
          : rawStage
      const isSink = !isFirst && typeof rawStage !== 'function'
      if (isLast && !isSink) {
        outcome.pendingCount++
        const ended =
          typeof stage?.then === 'function'
            ? stage
            : from(stage)
                .toArray()
                .then(() => {})
        ended.then((/** @type {unknown} */ value) => onStageEnd(void (outcome.value = value)), onStageEnd)
        return stage
      }
      if (!isSink && !stage?._lifecycle) stage = from(stage)
      const staysOpen = isLast && (options?.end === false || !stage._lifecycle)
      if (isSink) previous.pipe(stage, { end: !staysOpen })
      if (staysOpen) return stage
      streams.push(stage)
      outcome.pendingCount++
      finished(stage, { readable: !isLast, writable: isSink }, onStageEnd)
      return stage
    }, undefined)
    if (signal?.aborted) abort()
    else signal?.addEventListener('abort', abort, { once: true })
    return last
  }

  return { finished, from, iterate, pipe, pipeline }
}
