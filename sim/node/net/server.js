// net.Server: a port of the simulated network.

const FIRST_EPHEMERAL_PORT = 40000

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  /** @type {any} */
  const EventEmitter = require('node:events')
  const { findServer, isIP, isLocal, serversByPort } = require('sim:net/addresses')
  const { createEndpoint, createSocketError, parseEndpointArguments, parsePort } = require('sim:net/socket')
  const { coded, unsupported } = require('sim:errors')
  const { schedule, trackHandle } = require('sim:io')
  let nextPort = FIRST_EPHEMERAL_PORT

  class Server extends EventEmitter {
    /** @type {{ address: string, family: string, port: number } | null} */
    #endpoint = null
    #connectionCount = 0
    /** Incremented by `listen` and `close`, which cancel a pending `listen`. */
    #listenId = 0
    /** @type {(() => void) | undefined} */
    #releaseHandle

    /** @param {any} [options] @param {Function} [onConnection] */
    constructor(options, onConnection) {
      super()
      if (typeof options === 'function') [options, onConnection] = [undefined, options]
      this.allowHalfOpen = options?.allowHalfOpen ?? false
      if (onConnection) this.on('connection', onConnection)
    }

    /** @param {any[]} args */
    listen(...args) {
      const [options, onListening] = parseEndpointArguments(args)
      if (this.#endpoint)
        throw coded(Error, 'ERR_SERVER_ALREADY_LISTEN', 'Listen method has been called more than once without closing.')
      if (!('port' in options)) unsupported('listening on a Unix socket, a named pipe or a file descriptor')
      const [port, host, listenId] = [parsePort(options.port ?? 0, 'options.port'), options.host, ++this.#listenId]
      if (host && !isLocal(host)) unsupported(`listening on the address ${host}`)
      if (port > 0 && port < 1024 && process.platform === 'linux')
        unsupported(`listening on the privileged port ${port}`)
      if (onListening) this.once('listening', onListening)
      options.signal?.addEventListener('abort', () => this.close(), { once: true })
      const bind = (/** @type {string} */ address) => listenId === this.#listenId && this.#bind(address, port)
      // Node resolves a host first, even if it is an address.
      if (!host) bind('::')
      else if (isIP(host)) process.nextTick(bind, host)
      else schedule(() => bind('127.0.0.1'))
      return this
    }

    /** @param {string} address @param {number} port */
    #bind(address, port) {
      if (findServer(address, port)) {
        const message = `listen EADDRINUSE: address already in use ${address}:${port}`
        return process.nextTick(() =>
          this.emit('error', createSocketError('EADDRINUSE', 'listen', { address, port }, message)),
        )
      }
      while (port === 0) port = serversByPort.has(nextPort++) ? 0 : nextPort - 1
      this.#endpoint = createEndpoint(address, port)
      serversByPort.set(port, (serversByPort.get(port) ?? new Set()).add(this))
      this.#releaseHandle = trackHandle(`a server on port ${port}`)
      process.nextTick(() => this.#endpoint && this.emit('listening'))
    }

    /** @param {any} socket */
    _acceptConnection(socket) {
      if (this.#connectionCount >= (this.maxConnections ?? Infinity)) return socket.destroy()
      this.#connectionCount++
      socket.server = this
      socket.once('close', () => {
        this.#connectionCount--
        this.#emitCloseIfIdle()
      })
      this.emit('connection', socket)
    }

    #emitCloseIfIdle() {
      if (!this.#endpoint && this.#connectionCount === 0) process.nextTick(() => this.emit('close'))
    }

    /** @param {(error?: Error) => void} [onClose] */
    close(onClose) {
      this.#listenId++
      const error = this.#endpoint ? [] : [coded(Error, 'ERR_SERVER_NOT_RUNNING', 'Server is not running.')]
      if (typeof onClose === 'function') this.once('close', () => onClose(...error))
      serversByPort.get(this.#endpoint?.port)?.delete(this)
      this.#endpoint = null
      this.#releaseHandle?.()
      this.#emitCloseIfIdle()
      return this
    }

    async [Symbol.asyncDispose]() {
      if (this.#endpoint) await new Promise((resolve) => this.close(resolve))
    }

    address() {
      return this.#endpoint && { ...this.#endpoint }
    }

    get listening() {
      return Boolean(this.#endpoint)
    }

    /** @param {(error: null, count: number) => void} callback */
    getConnections(callback) {
      process.nextTick(callback, null, this.#connectionCount)
      return this
    }

    ref() {
      return this
    }

    unref() {
      return this
    }
  }

  return { Server, createServer: (/** @type {any[]} */ ...args) => new Server(...args) }
}
