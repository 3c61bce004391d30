// Reads HTTP/1 messages from a socket, as instances of IncomingMessage.

const MAX_HEAD_BYTES = 16384

/**
 * @typedef {object} ParserOptions
 * @property {string} [requestMethod] The method of the request, if the messages are responses.
 * @property {(message: any) => void} onMessage Called before the body arrives.
 * @property {(message: any, rest: Buffer) => void} [onUpgrade] Takes over the socket, if `acceptsUpgrade` is true.
 * @property {(message: any) => boolean} [acceptsUpgrade]
 * @property {(message: any) => void} [onComplete]
 * @property {(error: Error) => void} onError
 */

/** @param {(bytes: Buffer, isRequest: boolean) => any} parseHead @param {import('../../engine/types.js').Require} require */
export default (parseHead, require) => {
  const { IncomingMessage } = require('sim:http/messages')
  const { coded } = require('sim:errors')

  /** @param {any} socket @param {ParserOptions} options */
  function readMessages(socket, options) {
    const isRequest = options.requestMethod === undefined
    let input = Buffer.alloc(0)
    let isEnded = false

    /** @param {number} length */
    function takeBytes(length) {
      const bytes = input.subarray(0, length)
      input = input.subarray(length)
      return bytes
    }

    /** Stops the parser. @param {string} code @param {string} reason */
    function* fail(code, reason) {
      socket.off('data', onData).off('end', onEnd)
      options.onError(Object.assign(coded(Error, code, `Parse Error: ${reason}`), { reason }))
      for (;;) yield
    }

    function* readLine() {
      while (!input.includes('\r\n')) yield
      return takeBytes(input.indexOf('\r\n') + 2)
        .toString('latin1')
        .slice(0, -2)
    }

    /** An infinite `length` reads to the end of the connection. @param {any} message @param {number} length */
    function* readBody(message, length) {
      while (length > 0 && !(isEnded && length === Infinity)) {
        const chunk = takeBytes(Math.min(length, input.length))
        length -= chunk.length
        if (chunk.length > 0) message.push(chunk)
        else yield
      }
    }

    /** @param {any} message */
    function* readChunkedBody(message) {
      for (let size; size !== 0;) {
        size = parseInt(yield* readLine(), 16)
        if (!(size >= 0)) yield* fail('HPE_INVALID_CHUNK_SIZE', 'Invalid character in chunk size')
        yield* readBody(message, size)
        for (let line; (line = yield* readLine());) {
          const [name, value] = line.split(/:\s*(.*)/)
          message.rawTrailers.push(name, value)
          message.trailers[name.toLowerCase()] = value
        }
      }
    }

    function* readMessage() {
      let head
      while (input.length === 0 || !(head = parseHead(input.subarray(0, MAX_HEAD_BYTES), isRequest))) {
        if (input.length >= MAX_HEAD_BYTES) yield* fail('HPE_HEADER_OVERFLOW', 'Header overflow')
        yield
      }
      if (head.errorCode) yield* fail(head.errorCode, head.reason)
      const { length, minorVersion, rawHeaders, ...startLine } = head
      const message = Object.assign(new IncomingMessage(socket), startLine)
      Object.assign(message, { httpVersion: `1.${minorVersion}`, httpVersionMinor: minorVersion })
      message._setRawHeaders(rawHeaders)
      takeBytes(length)
      return message
    }

    function* parse() {
      for (;;) {
        const message = yield* readMessage()
        const { headers, statusCode } = message
        if (options.acceptsUpgrade?.(message)) {
          socket.off('data', onData).off('end', onEnd)._readableState.flowing = null
          Object.assign(message, { upgrade: true, complete: true }).push(null)
          return options.onUpgrade?.(message, input)
        }
        options.onMessage(message)
        const hasBody =
          isRequest || !(options.requestMethod === 'HEAD' || statusCode < 200 || [204, 304].includes(statusCode))
        if (hasBody && /\bchunked\b/i.test(headers['transfer-encoding'])) yield* readChunkedBody(message)
        else if (hasBody) yield* readBody(message, Number(headers['content-length'] ?? (isRequest ? 0 : Infinity)))
        message.complete = true
        message.push(null)
        options.onComplete?.(message)
      }
    }

    const parser = parse()
    /** @param {Buffer<ArrayBuffer>} chunk */
    function onData(chunk) {
      input = input.length > 0 ? Buffer.concat([input, chunk]) : chunk
      parser.next()
    }
    function onEnd() {
      isEnded = true
      parser.next()
    }
    socket.on('data', onData).on('end', onEnd)
  }

  /** @param {string} message */
  const createResetError = (message) => coded(Error, 'ECONNRESET', message)

  return { MAX_HEAD_BYTES, createResetError, readMessages }
}
