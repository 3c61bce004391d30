// http.ClientRequest.

const METHODS_WITHOUT_BODY = ['CONNECT', 'DELETE', 'GET', 'HEAD', 'OPTIONS', 'TRACE']

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { OutgoingMessage, validateHeaderName } = require('sim:http/messages')
  const { createResetError, readMessages } = require('sim:http/parser')
  const { aborted, coded, invalidType, unsupported } = require('sim:errors')
  const { validateNumber, validateType } = require('sim:validate')

  /** Parses `(url?, options?, callback?)`. @param {any[]} args @returns {[any, Function?]} */
  function parseRequestArguments(args) {
    const url = typeof args[0] === 'string' ? new URL(args[0]) : args[0] instanceof URL ? args[0] : undefined
    const rest = url ? args.slice(1) : args
    const [options, callback] = typeof rest[0] === 'function' ? [undefined, rest[0]] : rest
    return [{ ...(url && require('node:url').urlToHttpOptions(url)), ...options }, callback]
  }

  /** @param {any} options */
  function selectAgent(options) {
    const defaultAgent = options._defaultAgent ?? require('node:http').globalAgent
    if (options.agent === false) return new defaultAgent.constructor()
    if (options.agent == null) return options.createConnection ? undefined : defaultAgent
    if (typeof options.agent.addRequest === 'function') return options.agent
    throw invalidType('options.agent', 'one of Agent-like Object, undefined, or false', options.agent)
  }

  class ClientRequest extends OutgoingMessage {
    /** @type {any} */
    res = null
    aborted = false
    reusedSocket = false
    #hasEmittedError = false
    #isClosed = false
    /** @type {unknown} */
    #destroyError

    /** @param {any[]} args */
    constructor(...args) {
      super()
      // The request outlives its body: it closes with the response.
      Object.assign(this._lifecycle, { autoDestroy: false, emitClose: false })
      const [options, onResponse] = parseRequestArguments(args)
      const agent = (this.agent = selectAgent(options))
      const defaultProtocol = options._defaultAgent?.protocol ?? 'http:'
      const expectedProtocol = agent?.protocol ?? defaultProtocol
      this.path = options.path || '/'
      this.protocol = options.protocol || defaultProtocol
      if (/[^\u0021-\u00ff]/.test(this.path))
        throw coded(TypeError, 'ERR_UNESCAPED_CHARACTERS', 'Request path contains unescaped characters')
      if (this.protocol !== expectedProtocol)
        throw coded(
          TypeError,
          'ERR_INVALID_PROTOCOL',
          `Protocol "${this.protocol}" not supported. Expected "${expectedProtocol}"`,
        )
      if (options.method != null) validateType('options.method', options.method, 'string')
      if (options.method) validateHeaderName(options.method, 'Method')
      if (options.timeout !== undefined) validateNumber('timeout', options.timeout)
      const defaultPort = options.defaultPort || agent?.defaultPort
      const port = options.port || defaultPort || 80
      this.host = options.hostname || options.host || 'localhost'
      this.method = options.method?.toUpperCase() || 'GET'
      this.timeout = options.timeout
      this.useChunkedEncodingByDefault = !METHODS_WITHOUT_BODY.includes(this.method)
      this.shouldKeepAlive = Boolean(agent && (agent.keepAlive || Number.isFinite(agent.maxSockets)))
      this.#setInitialHeaders(options, Number(port) === defaultPort ? '' : `:${port}`)
      if (onResponse) this.once('response', onResponse)
      if (options.signal) this.#watchSignal(options.signal)
      const socketOptions = {
        ...options,
        host: this.host,
        port,
        path: options.socketPath,
        signal: undefined,
        _isHttpRequest: true,
      }
      if (agent) agent.addRequest(this, socketOptions)
      else
        this.onSocket(
          options.createConnection(socketOptions, () => {}) ?? unsupported('an asynchronous createConnection'),
        )
      if (this.hasHeader('expect')) this.flushHeaders()
    }

    /** @param {any} options @param {string} portSuffix */
    #setInitialHeaders({ headers, setHost, auth }, portSuffix) {
      if (Array.isArray(headers)) unsupported('request headers as an array')
      for (const [name, value] of Object.entries(headers ?? {})) this.setHeader(name, value)
      const host = this.host.includes(':') && !this.host.startsWith('[') ? `[${this.host}]` : this.host
      if (setHost !== false && !this.hasHeader('host')) this.setHeader('Host', host + portSuffix)
      if (auth && !this.hasHeader('authorization'))
        this.setHeader('Authorization', `Basic ${Buffer.from(auth).toString('base64')}`)
    }

    /** @param {AbortSignal} signal */
    #watchSignal(signal) {
      const abort = () => this.destroy(aborted(signal.reason))
      if (signal.aborted) return abort()
      signal.addEventListener('abort', abort, { once: true })
      this.once('close', () => signal.removeEventListener('abort', abort))
    }

    _implicitHeader() {
      this._storeHeader(`${this.method} ${this.path} HTTP/1.1`)
    }

    /** @param {any} socket @param {unknown} [error] */
    onSocket(socket, error) {
      socket?.on('error', this.#emitError)
      process.nextTick(() => {
        if (!error && !this.destroyed) return this.#attachSocket(socket)
        socket?.destroy()
        if (error || !this.aborted) this.#emitError(error ?? this.#destroyError ?? createResetError('socket hang up'))
        this.#emitClose()
      })
    }

    /** @param {any} socket */
    #attachSocket(socket) {
      const onTimeout = () => [this, this.res].forEach((emitter) => emitter?.emit('timeout'))
      const onClose = () => {
        if (this.res?.complete) return
        if (this.res) this.res.destroy(createResetError('aborted'))
        else if (!this.#hasEmittedError) this.#emitError(createResetError('socket hang up'))
        this.#emitClose()
      }
      this.socket = socket.once('timeout', onTimeout).once('close', onClose)
      if (this.timeout !== undefined) socket.setTimeout(this.timeout)
      readMessages(socket, {
        requestMethod: this.method,
        onError: (/** @type {Error} */ error) => socket.destroy(error),
        onMessage: (/** @type {any} */ response) => this.#handleResponse(response),
        onComplete: (/** @type {any} */ response) => response === this.res && socket.destroy(),
        acceptsUpgrade: (/** @type {any} */ response) => response.statusCode === 101 || this.method === 'CONNECT',
        onUpgrade: (/** @type {any} */ response, /** @type {Buffer} */ rest) => {
          socket.off('error', this.#emitError).off('timeout', onTimeout).off('close', onClose)
          this.res = response
          if (!this.emit(this.method === 'CONNECT' ? 'connect' : 'upgrade', response, socket, rest)) socket.destroy()
          this.#emitClose()
        },
      })
      this.emit('socket', socket)
    }

    /** @param {any} response */
    #handleResponse(response) {
      if (response.statusCode === 100) this.emit('continue')
      if (response.statusCode < 200) return void this.emit('information', response)
      this.res = Object.assign(response, { req: this })
      const emitCloseLater = () => process.nextTick(() => this.#emitClose())
      response.once('end', emitCloseLater).once('close', emitCloseLater)
      if (!this.emit('response', response)) response.resume()
    }

    /** @param {unknown} error */
    #emitError = (error) => {
      this.#hasEmittedError = true
      this.emit('error', error)
    }

    #emitClose() {
      if (this.#isClosed) return
      this.#isClosed = this.destroyed = true
      this.emit('close')
    }

    /** @param {unknown} [error] */
    destroy(error) {
      if (this.destroyed) return this
      this.destroyed = true
      this.#destroyError = error
      this.res?.removeAllListeners('data').resume()
      // The socket of a complete response is closed already.
      if (error && this.res?.complete) process.nextTick(this.#emitError, error)
      this.socket?.destroy(error)
      return this
    }

    abort() {
      if (!this.aborted) process.nextTick(() => this.emit('abort'))
      this.aborted = true
      this.destroy()
    }

    /** @param {number} timeout @param {Function} [onTimeout] */
    setTimeout(timeout, onTimeout) {
      validateNumber('msecs', timeout)
      this.timeout = timeout
      this.socket?.setTimeout(timeout)
      return onTimeout ? this.once('timeout', onTimeout) : this
    }

    setNoDelay() {}

    setSocketKeepAlive() {}
  }

  return { ClientRequest, parseRequestArguments }
}
