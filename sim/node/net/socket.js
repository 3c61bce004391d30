// net.Socket. A connection is a pair of sockets, and a write arrives in a later iteration of the event loop.

const FIRST_CLIENT_PORT = 50000
const ERROR_NUMBERS = {
  EADDRINUSE: -98,
  EADDRNOTAVAIL: -99,
  ECONNREFUSED: -111,
  ECONNRESET: -104,
  ENOENT: -2,
  EPIPE: -32,
}

/** @typedef {{ address: string, family: string, port: number }} Endpoint */

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  /** @type {any} */
  const Duplex = require('node:stream').Duplex
  const addresses = require('sim:net/addresses')
  const { coded, invalidType, unsupported } = require('sim:errors')
  const { validateNumber } = require('sim:validate')
  const { schedule, trackHandle } = require('sim:io')
  let connectionCount = 0

  /** @param {keyof typeof ERROR_NUMBERS} code @param {string} syscall @param {object} [details] */
  const createSocketError = (code, syscall, details, message = `${syscall} ${code}`) =>
    Object.assign(new Error(message), { errno: ERROR_NUMBERS[code], code, syscall }, details)

  /** @param {string} address @param {number} port @returns {Endpoint} */
  const createEndpoint = (address, port) => ({ address, family: `IPv${addresses.isIP(address)}`, port })

  /** @param {any} port @param {string} name */
  function parsePort(port, name) {
    if (['number', 'string'].includes(typeof port) && String(port).trim() && +port === (port & 0xffff)) return +port
    const received = `type ${typeof port} (${require('sim:inspect').inspect(port)})`
    throw coded(RangeError, 'ERR_SOCKET_BAD_PORT', `${name} should be >= 0 and < 65536. Received ${received}.`)
  }

  /** Parses the arguments of `connect` and `listen`. @param {any[]} args @returns {[any, Function?]} */
  function parseEndpointArguments(args) {
    const callback = typeof args.at(-1) === 'function' ? args.at(-1) : undefined
    const [first, second] = callback ? args.slice(0, -1) : args
    if (typeof first === 'object' && first !== null) return [first, callback]
    if (typeof first === 'string' && !(Number(first) >= 0)) return [{ path: first }, callback]
    return [{ port: first, host: typeof second === 'string' ? second : undefined }, callback]
  }

  class Socket extends Duplex {
    connecting = false
    bytesRead = 0
    bytesWritten = 0
    /** @type {Socket | undefined} */
    #peer
    /** @type {Endpoint | undefined} */
    #localEndpoint
    /** @type {Endpoint | undefined} */
    #remoteEndpoint
    #hasSentEnd = false
    #isReset = false
    /** @type {(() => void) | undefined} */
    #cancelTimeout
    /** @type {(() => void) | undefined} */
    #releaseHandle

    /** @param {any} [options] */
    constructor(options) {
      super({ allowHalfOpen: options?.allowHalfOpen ?? false, emitClose: false, signal: options?.signal })
      for (const name of ['fd', 'onread', 'blockList'])
        if (options?.[name] !== undefined) unsupported(`net.Socket with ${name}`)
    }

    /** @param {any[]} args */
    connect(...args) {
      const [options, onConnect] = parseEndpointArguments(args)
      if (options.port === undefined && !options.path)
        throw coded(TypeError, 'ERR_MISSING_ARGS', 'The "options" or "port" or "path" argument must be specified')
      if (this.destroyed || this.#peer) unsupported('connecting a net.Socket again')
      if (!options.path && !['number', 'string'].includes(typeof options.port))
        throw invalidType('options.port', 'one of type number or string', options.port)
      const [host, port] = [options.host || 'localhost', options.path ? 0 : parsePort(options.port, 'Port')]
      if (onConnect) this.once('connect', onConnect)
      this.connecting = true
      // Like a pending `fetch`, a pending request of `node:http` is not a leak.
      if (!options._isHttpRequest)
        this.#releaseHandle = trackHandle(`a connection to ${options.path ?? `${host}:${port}`}`)
      this.#refreshTimeout()
      const open = (/** @type {string} */ address) =>
        schedule(() => this.destroyed || this.#open(options, host, address, port))
      if (!options.lookup || options.path || addresses.isIP(host)) open(host)
      else {
        const onLookup = (/** @type {unknown} */ error, /** @type {any} */ result) =>
          error ? schedule(() => this.destroy(error)) : open(Array.isArray(result) ? result[0].address : result)
        const triesAllFamilies = options.autoSelectFamily !== false && !options.family
        options.lookup(host, { family: options.family, hints: 32, ...(triesAllFamilies && { all: true }) }, onLookup)
      }
      return this
    }

    /** @param {any} options @param {string} host @param {string} resolvedHost @param {number} port */
    #open(options, host, resolvedHost, port) {
      const { path } = options
      if (path && require('node:fs').existsSync(path)) unsupported(`a connection to the Unix socket ${path}`)
      if (path) return this.destroy(createSocketError('ENOENT', 'connect', { address: path }, `connect ENOENT ${path}`))
      const [server, isLocal] = [addresses.findServer(resolvedHost, port), addresses.isLocal(resolvedHost)]
      const address = addresses.isIP(resolvedHost) ? resolvedHost : isLocal ? '127.0.0.1' : addresses.SCRIPTED_ADDRESS
      if (!addresses.isIP(host)) this.emit('lookup', null, address, addresses.isIP(address), host)
      if (this.destroyed) return
      const isScripted = options._isHttpRequest
        ? !addresses.isPluginPort(resolvedHost, port)
        : addresses.isScripted(host, port)
      if (!server && !isScripted) {
        if (!isLocal) unsupported(`a connection to ${host}:${port}, which \`http\` lacks`)
        return this.destroy(
          createSocketError('ECONNREFUSED', 'connect', { address, port }, `connect ECONNREFUSED ${address}:${port}`),
        )
      }
      if (server && (this.encrypted || server._isEncrypted)) unsupported("a TLS connection to a plugin's own server")
      const peer = new Socket({ allowHalfOpen: server?.allowHalfOpen })
      const clientPort = FIRST_CLIENT_PORT + (connectionCount++ % 10000)
      const clientAddress = addresses.isIP(address) === 6 ? '::1' : '127.0.0.1'
      const prefix = server?.address().address === '::' && addresses.isIP(address) === 4 ? '::ffff:' : ''
      this.#attach(peer, createEndpoint(clientAddress, clientPort), createEndpoint(address, port))
      peer.#attach(this, createEndpoint(prefix + address, port), createEndpoint(prefix + clientAddress, clientPort))
      if (server) server._acceptConnection(peer)
      else require('sim:http/scripted-server').serveConnection(peer, { host, port, isEncrypted: this.encrypted })
      this.connecting = false
      this.emit('connect')
      this.emit('ready')
    }

    /** @param {Socket} peer @param {Endpoint} localEndpoint @param {Endpoint} remoteEndpoint */
    #attach(peer, localEndpoint, remoteEndpoint) {
      this.#peer = peer
      this.#localEndpoint = localEndpoint
      this.#remoteEndpoint = remoteEndpoint
    }

    /** Sends `chunk`, or the end of the stream for `null`. @param {Buffer | null} chunk */
    #send(chunk) {
      const peer = this.#peer
      if (!peer || this.#hasSentEnd) return
      this.#hasSentEnd = chunk === null
      schedule(() => {
        if (peer.destroyed) return void (this.#isReset ||= chunk !== null)
        peer.#refreshTimeout()
        peer.bytesRead += chunk?.length ?? 0
        peer.push(chunk)
        if (chunk === null) peer.read(0)
      })
    }

    #refreshTimeout() {
      this.#cancelTimeout?.()
      if (this.timeout && !this.destroyed)
        this.#cancelTimeout = schedule(() => this.emit('timeout'), Math.ceil(this.timeout))
    }

    _read() {}

    /** @param {Buffer} chunk @param {string} encoding @param {(error?: unknown) => void} done */
    _write(chunk, encoding, done) {
      if (this.connecting) return void this.once('connect', () => this._write(chunk, encoding, done))
      if (!this.#peer) return done(coded(Error, 'ERR_SOCKET_CLOSED', 'Socket is closed'))
      if (this.#isReset) return done(createSocketError('EPIPE', 'write'))
      this.bytesWritten += chunk.length
      this.#refreshTimeout()
      this.#send(Buffer.from(chunk))
      done()
    }

    /** @param {{ chunk: Buffer }[]} writes @param {(error?: unknown) => void} done */
    _writev(writes, done) {
      this._write(Buffer.concat(writes.map(({ chunk }) => chunk)), 'buffer', done)
    }

    /** @param {() => void} done */
    _final(done) {
      if (this.connecting) return void this.once('connect', () => this._final(done))
      this.#send(null)
      done()
    }

    /** @param {unknown} error @param {(error?: unknown) => void} done */
    _destroy(error, done) {
      this.connecting = false
      this.#cancelTimeout?.()
      this.#releaseHandle?.()
      this.#send(null)
      done(error)
      schedule(() => this.emit('close', Boolean(error)))
    }

    destroySoon() {
      if (this.writableFinished) this.destroy()
      else this.end().once('finish', () => this.destroy())
    }

    resetAndDestroy() {
      this.#hasSentEnd = true
      schedule(() => this.#peer?.destroy(createSocketError('ECONNRESET', 'read')))
      return this.destroy()
    }

    /** @param {number} timeout @param {Function} [onTimeout] */
    setTimeout(timeout, onTimeout) {
      validateNumber('msecs', timeout)
      this.timeout = timeout
      this.#refreshTimeout()
      if (onTimeout) this[timeout === 0 ? 'removeListener' : 'once']('timeout', onTimeout)
      return this
    }

    address() {
      return { ...this.#localEndpoint }
    }

    get pending() {
      return !this.#peer || this.destroyed
    }

    get readyState() {
      if (this.connecting) return 'opening'
      return this.readable ? (this.writable ? 'open' : 'readOnly') : this.writable ? 'writeOnly' : 'closed'
    }

    get bufferSize() {
      return this.writableLength
    }

    static {
      for (const [suffix, key] of /** @type {const} */ ([
        ['Address', 'address'],
        ['Family', 'family'],
        ['Port', 'port'],
      ])) {
        Object.defineProperties(this.prototype, {
          [`local${suffix}`]: {
            /** @this {Socket} */ get() {
              return this.#localEndpoint?.[key]
            },
          },
          [`remote${suffix}`]: {
            /** @this {Socket} */ get() {
              return this.#remoteEndpoint?.[key]
            },
          },
        })
      }
      for (const name of ['ref', 'unref', 'setKeepAlive', 'setNoDelay', 'setTypeOfService']) {
        this.prototype[name] = function () {
          return this
        }
      }
    }
  }

  /** @param {any[]} args */
  function connect(...args) {
    const [options] = parseEndpointArguments(args)
    const socket = new Socket(options)
    if (options.timeout) socket.setTimeout(options.timeout)
    return socket.connect(...args)
  }

  return {
    Socket,
    connect,
    createConnection: connect,
    createEndpoint,
    createSocketError,
    parseEndpointArguments,
    parsePort,
  }
}
