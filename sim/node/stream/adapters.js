// Web streams over Node's streams.

/** @type {Record<string, string[]>} The zlib classes that compress and decompress each format. */
const COMPRESSION_FORMATS = {
  brotli: ['BrotliCompress', 'BrotliDecompress'],
  deflate: ['Deflate', 'Inflate'],
  'deflate-raw': ['DeflateRaw', 'InflateRaw'],
  gzip: ['Gzip', 'Gunzip'],
}

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { ReadableStream, WritableStream } = require('node:stream/web')

  /** @param {any} stream @param {(error: unknown) => unknown} mapError */
  function toWebReadable(stream, mapError = (error) => error) {
    const chunks = stream.on('error', () => {}).iterator()
    return new ReadableStream({
      /** @param {any} controller */
      async pull(controller) {
        const { done, value } = await chunks
          .next()
          .catch((/** @type {unknown} */ error) => Promise.reject(mapError(error)))
        if (done) controller.close()
        else controller.enqueue(Buffer.isBuffer(value) && !stream.readableObjectMode ? new Uint8Array(value) : value)
      },
      cancel: () => void stream.destroy(),
    })
  }

  /** @param {any} stream */
  function toWebWritable(stream) {
    /** @param {(callback: (error: unknown) => void) => void} start */
    const runAsPromise = (start) =>
      new Promise((resolve, reject) => start((error) => (error ? reject(error) : resolve(undefined))))
    stream.on('error', () => {})
    return new WritableStream({
      write: (/** @type {unknown} */ chunk) => runAsPromise((callback) => stream.write(chunk, callback)),
      close: () => runAsPromise((callback) => stream.end(callback)),
      abort: (/** @type {unknown} */ reason) => void stream.destroy(reason),
    })
  }

  const [CompressionStream, DecompressionStream] = [0, 1].map(
    (direction) =>
      class {
        /** @param {string} format */
        constructor(format) {
          const message = `The argument 'format' is invalid. Received '${format}'`
          if (!Object.hasOwn(COMPRESSION_FORMATS, format))
            throw require('sim:errors').coded(TypeError, 'ERR_INVALID_ARG_VALUE', message)
          const stream = new (require('node:zlib')[COMPRESSION_FORMATS[format][direction]])()
          this.readable = toWebReadable(stream, (cause) =>
            Object.assign(new TypeError('', { cause }), { code: Object(cause).code }),
          )
          this.writable = toWebWritable(stream)
        }
      },
  )

  return { CompressionStream, DecompressionStream, toWebReadable, toWebWritable }
}
