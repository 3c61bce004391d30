// The messages of `node:http`. An outgoing message writes HTTP/1.1 to any socket that has `write` and `destroy`.

/** @typedef {(error?: any) => void} Callback */

/** Node keeps only the first value of these headers. */
const SINGLE_VALUE_HEADER =
  /^(?:age|authorization|content-(?:length|type)|etag|expires|from|host|if-(?:un)?modified-since|last-modified|location|max-forwards|proxy-authorization|referer|retry-after|server|user-agent)$/
const HEADER_NAME_PATTERN = /^[\w^`!#$%&'*+.|~-]+$/
const INVALID_HEADER_CHARACTER = /[^\t\x20-\x7e\x80-\xff]/

/** @param {undefined} _ @param {import('../../engine/types.js').Require} require */
export default (_, require) => {
  const [Readable, Writable] = [require('sim:stream/readable'), require('sim:stream/writable')]
  const STATUS_CODES = require('sim:http/status-codes')
  const { nextTick } = require('sim:stream/base')
  const { coded, invalidType, unsupported } = require('sim:errors')

  /** @param {unknown} name */
  function validateHeaderName(name, label = 'Header name') {
    if (typeof name !== 'string' || !HEADER_NAME_PATTERN.test(name))
      throw coded(TypeError, 'ERR_INVALID_HTTP_TOKEN', `${label} must be a valid HTTP token ["${name}"]`)
  }

  /** @param {string} name @param {unknown} value */
  function validateHeaderValue(name, value) {
    if (value === undefined)
      throw coded(TypeError, 'ERR_HTTP_INVALID_HEADER_VALUE', `Invalid value "undefined" for header "${name}"`)
    if (INVALID_HEADER_CHARACTER.test(String(value)))
      throw coded(TypeError, 'ERR_INVALID_CHAR', `Invalid character in header content ["${name}"]`)
  }

  /** Converts a flat list of names and values to pairs. @param {any[]} list @returns {[string, any][]} */
  const toHeaderPairs = (list) => list.flatMap((name, index) => (index % 2 ? [] : [[name, list[index + 1]]]))

  class IncomingMessage extends Readable {
    httpVersion = '1.1'
    httpVersionMajor = 1
    httpVersionMinor = 1
    complete = false
    aborted = false
    url = ''
    method = null
    statusCode = null
    statusMessage = null
    /** @type {string[]} */
    rawHeaders = []
    /** @type {Record<string, any>} */
    headers = {}
    /** @type {string[]} */
    rawTrailers = []
    trailers = {}

    /** @param {any} socket */
    constructor(socket) {
      super()
      this.socket = socket
    }

    get connection() {
      return this.socket
    }

    get headersDistinct() {
      const distinct = Object.create(null)
      for (const [name, value] of toHeaderPairs(this.rawHeaders)) (distinct[name.toLowerCase()] ??= []).push(value)
      return distinct
    }

    /** @param {string[]} rawHeaders Names and values, alternating. */
    _setRawHeaders(rawHeaders) {
      this.rawHeaders = rawHeaders
      for (const [name, values] of Object.entries(this.headersDistinct)) {
        if (name === 'set-cookie') this.headers[name] = values
        else if (SINGLE_VALUE_HEADER.test(name)) this.headers[name] = values[0]
        else this.headers[name] = values.join(name === 'cookie' ? '; ' : ', ')
      }
    }

    /** @param {number} delay @param {Callback} [callback] */
    setTimeout(delay, callback) {
      if (callback) this.on('timeout', callback)
      this.socket?.setTimeout(delay)
      return this
    }

    _read() {}

    /** @param {unknown} error @param {Callback} done */
    _destroy(error, done) {
      if (!this.readableEnded || !this.complete) {
        this.aborted = true
        this.emit('aborted')
        this.socket?.destroy()
      }
      nextTick(() => done(this.listenerCount('error') > 0 ? error : null))
    }
  }

  class OutgoingMessage extends Writable {
    /** @type {Map<string, [string, any]>} The original name and the value, by lowercase name. */
    #headers = new Map()
    /** The serialized head, until it is sent. */
    #pendingHead = ''
    /** @type {any} */
    socket = null
    /** @type {string | null} */
    _header = null
    /** @type {number | null} Set if `end` receives the whole body. */
    _contentLength = null
    _hasBody = true
    chunkedEncoding = false
    useChunkedEncodingByDefault = true
    shouldKeepAlive = true
    sendDate = false

    get connection() {
      return this.socket
    }

    get headersSent() {
      return this._header !== null
    }

    get finished() {
      return this.writableEnded
    }

    /** @param {string} verb */
    _assertHeadersUnsent(verb) {
      if (this.headersSent)
        throw coded(Error, 'ERR_HTTP_HEADERS_SENT', `Cannot ${verb} headers after they are sent to the client`)
    }

    /** @param {string} name @param {unknown} value */
    setHeader(name, value) {
      this._assertHeadersUnsent('set')
      validateHeaderName(name)
      validateHeaderValue(name, value)
      this.#headers.set(name.toLowerCase(), [name, value])
      return this
    }

    /** @param {Headers | Map<string, unknown>} headers */
    setHeaders(headers) {
      if (typeof headers?.get !== 'function') throw invalidType('headers', 'an instance of Headers or Map', headers)
      for (const [name, value] of headers)
        this.setHeader(name, name === 'set-cookie' && 'getSetCookie' in headers ? headers.getSetCookie() : value)
      return this
    }

    /** @param {string} name @param {unknown} value */
    appendHeader(name, value) {
      this._assertHeadersUnsent('append')
      validateHeaderValue(name, value)
      return this.setHeader(name, this.hasHeader(name) ? [this.getHeader(name), value].flat() : value)
    }

    /** @param {string} name */
    removeHeader(name) {
      this._assertHeadersUnsent('remove')
      if (name.toLowerCase() === 'date') this.sendDate = false
      this.#headers.delete(name.toLowerCase())
    }

    /** @param {string} name */
    getHeader(name) {
      return this.#headers.get(name.toLowerCase())?.[1]
    }

    /** @param {string} name */
    hasHeader(name) {
      return this.#headers.has(name.toLowerCase())
    }

    getHeaderNames() {
      return [...this.#headers.keys()]
    }

    getRawHeaderNames() {
      return Array.from(this.#headers.values(), ([name]) => name)
    }

    getHeaders() {
      const entries = Array.from(this.#headers, ([key, [, value]]) => [key, value])
      return Object.setPrototypeOf(Object.fromEntries(entries), null)
    }

    /**
     * Serializes the head, and selects the framing of the body.
     * @param {string} firstLine With or without its line break.
     * @param {[string, any][]} headers
     */
    _storeHeader(firstLine, headers = [...this.#headers.values()]) {
      const lines = [firstLine.replace(/\r\n$/, '')]
      const values = new Map()
      for (const [name, value] of headers) {
        validateHeaderName(name)
        for (const item of [value].flat()) {
          validateHeaderValue(name, item)
          lines.push(`${name}: ${item}`)
        }
        values.set(name.toLowerCase(), String(value))
      }
      if (this.sendDate && !values.has('date')) lines.push(`Date: ${new Date().toUTCString()}`)
      if (values.has('connection')) this.shouldKeepAlive = !/\bclose\b/i.test(values.get('connection'))
      else lines.push(`Connection: ${this.shouldKeepAlive ? 'keep-alive' : 'close'}`)
      if (values.has('transfer-encoding')) {
        this.chunkedEncoding = this._hasBody && /\bchunked\b/i.test(values.get('transfer-encoding'))
      } else if (!values.has('content-length') && this._hasBody && this.useChunkedEncodingByDefault) {
        this.chunkedEncoding = this._contentLength === null
        lines.push(this.chunkedEncoding ? 'Transfer-Encoding: chunked' : `Content-Length: ${this._contentLength}`)
      }
      this._header = this.#pendingHead = `${lines.join('\r\n')}\r\n\r\n`
    }

    /** Queues the head if it is unsent, then `body`. @param {Buffer[]} body @param {Callback} [callback] */
    #send(body, callback) {
      if (!this.headersSent) this._implicitHeader()
      const head = Buffer.from(this.#pendingHead, 'latin1')
      this.#pendingHead = ''
      return super.write(Buffer.concat([head, ...body]), callback)
    }

    /** @param {any} chunk @param {any} encoding */
    #toBuffer(chunk, encoding) {
      if (chunk === null) throw coded(TypeError, 'ERR_STREAM_NULL_VALUES', 'May not write null values to stream')
      if (typeof chunk !== 'string' && !(chunk instanceof Uint8Array))
        throw invalidType('chunk', 'of type string or an instance of Buffer or Uint8Array', chunk)
      return typeof chunk === 'string' ? Buffer.from(chunk, encoding || undefined) : Buffer.from(chunk)
    }

    /** @param {Buffer} data @param {Callback} [callback] */
    #writeBody(data, callback) {
      if (this.writableEnded || this.destroyed) {
        const error = this.writableEnded
          ? coded(Error, 'ERR_STREAM_WRITE_AFTER_END', 'write after end')
          : coded(Error, 'ERR_STREAM_DESTROYED', 'Cannot call write after a stream was destroyed')
        const shouldEmitError = !this.destroyed
        nextTick(() => {
          callback?.(error)
          if (shouldEmitError) this.emit('error', error)
        })
        return false
      }
      if (!this.headersSent) this._implicitHeader()
      if (!this._hasBody || data.length === 0) return this.#send([], callback)
      if (!this.chunkedEncoding) return this.#send([data], callback)
      return this.#send([Buffer.from(`${data.length.toString(16)}\r\n`), data, Buffer.from('\r\n')], callback)
    }

    /** @param {unknown} chunk @param {any} [encoding] @param {Callback} [callback] */
    write(chunk, encoding, callback) {
      if (typeof encoding === 'function') [encoding, callback] = [undefined, encoding]
      return this.#writeBody(this.#toBuffer(chunk, encoding), callback)
    }

    /** @param {any} [chunk] @param {any} [encoding] @param {Callback} [callback] */
    end(chunk, encoding, callback) {
      if (typeof chunk === 'function') [chunk, callback] = [undefined, chunk]
      else if (typeof encoding === 'function') [encoding, callback] = [undefined, encoding]
      if (this.writableEnded) {
        if (chunk) this.#writeBody(Buffer.alloc(0), callback)
        else callback?.(coded(Error, 'ERR_STREAM_ALREADY_FINISHED', 'Cannot call end after a stream was finished'))
        return this
      }
      const data = this.#toBuffer(chunk || '', encoding)
      if (this.destroyed) {
        this._writableState.ended = true
        return this
      }
      if (!this.headersSent) this._contentLength = data.length
      this.#writeBody(data)
      if (this.chunkedEncoding) this.#send([Buffer.from('0\r\n\r\n')])
      if (callback) this.once('finish', callback)
      return super.end()
    }

    flushHeaders() {
      if (!this.writableEnded && !this.destroyed) this.#send([])
    }

    addTrailers() {
      unsupported('http.OutgoingMessage.addTrailers')
    }

    /** @param {number} delay @param {Callback} [callback] */
    setTimeout(delay, callback) {
      if (callback) this.on('timeout', callback)
      if (this.socket) this.socket.setTimeout(delay)
      else this.once('socket', () => this.socket.setTimeout(delay))
      return this
    }

    /** @param {Buffer} chunk @param {string} encoding @param {Callback} done */
    _write(chunk, encoding, done) {
      if (!this.socket) return void this.once('socket', () => this._write(chunk, encoding, done))
      if (chunk.length > 0 && !this.socket.destroyed) this.socket.write(chunk)
      done()
    }

    /** The message emits no `error` for its own destruction. @param {unknown} _error @param {Callback} done */
    _destroy(_error, done) {
      if (!this.writableFinished) this.socket?.destroy()
      done()
    }
  }

  class ServerResponse extends OutgoingMessage {
    statusCode = 200
    /** @type {string | undefined} */
    statusMessage = undefined
    sendDate = true

    /** @param {any} request */
    constructor(request) {
      super()
      this.req = request
      this._hasBody = request.method !== 'HEAD'
    }

    /** @param {any} socket */
    assignSocket(socket) {
      const close = () => this.destroy()
      this.socket = socket
      socket.once('close', close)
      this.once('close', () => socket.off('close', close))
      this.emit('socket', socket)
    }

    _implicitHeader() {
      this.writeHead(this.statusCode)
    }

    /** @param {any} status @param {any} [reason] @param {any} [headers] */
    writeHead(status, reason, headers) {
      this._assertHeadersUnsent('write')
      const code = status | 0
      if (code < 100 || code > 999)
        throw coded(RangeError, 'ERR_HTTP_INVALID_STATUS_CODE', `Invalid status code: ${status}`)
      if (typeof reason === 'string') this.statusMessage = reason
      else headers ??= reason
      const statusMessage = (this.statusMessage ||= STATUS_CODES[code] ?? 'unknown')
      this.statusCode = code
      if (INVALID_HEADER_CHARACTER.test(statusMessage))
        throw coded(TypeError, 'ERR_INVALID_CHAR', 'Invalid character in statusMessage')
      if (code < 200 || code === 204 || code === 304) this._hasBody = false
      const isHeaderArray = Array.isArray(headers)
      const pairs = isHeaderArray
        ? Array.isArray(headers[0])
          ? headers
          : toHeaderPairs(headers)
        : Object.entries(headers ?? {})
      // `getHeader` returns these headers only if one was set before.
      const shouldMergeHeaders = this.getHeaderNames().length > 0
      if (shouldMergeHeaders) {
        for (const [name] of pairs) this.removeHeader(name)
        for (const [name, value] of pairs) this[isHeaderArray ? 'appendHeader' : 'setHeader'](name, value)
      }
      this._storeHeader(`HTTP/1.1 ${code} ${this.statusMessage}`, shouldMergeHeaders ? undefined : pairs)
      return this
    }
  }
  for (const name of ['writeContinue', 'writeEarlyHints', 'writeProcessing'])
    Reflect.set(ServerResponse.prototype, name, () => unsupported(`http.ServerResponse.${name}`))

  return { IncomingMessage, OutgoingMessage, ServerResponse, STATUS_CODES, validateHeaderName, validateHeaderValue }
}
