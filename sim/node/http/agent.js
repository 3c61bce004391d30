// The agents of node:http and node:https. Each request has its own connection.

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  class Agent extends require('node:events') {
    static defaultMaxSockets = Infinity
    /** @type {Record<string, any[]>} */
    sockets = Object.create(null)
    /** The requests that wait because of `maxSockets`. @type {Record<string, any[]>} */
    requests = Object.create(null)
    freeSockets = Object.create(null)
    totalSocketCount = 0

    /** @param {any} [options] */
    constructor(options) {
      super()
      if (options?.proxyEnv) require('sim:errors').unsupported('http.Agent with proxyEnv')
      this.options = { ...options }
      this.defaultPort = options?.defaultPort || 80
      this.protocol = options?.protocol || 'http:'
      this.keepAlive = options?.keepAlive || false
      this.keepAliveMsecs = options?.keepAliveMsecs || 1000
      this.maxSockets = options?.maxSockets || Infinity
      this.maxFreeSockets = options?.maxFreeSockets || 256
      this.maxTotalSockets = options?.maxTotalSockets ?? Infinity
    }

    /** @param {any} [options] */
    getName(options) {
      return `${options?.host || 'localhost'}:${options?.port ?? ''}:${options?.localAddress ?? ''}`
    }

    /** @param {any[]} args */
    createConnection(...args) {
      return require('sim:net/socket').connect(...args)
    }

    /** @param {any} request @param {any} requestOptions */
    addRequest(request, requestOptions) {
      const options = { ...requestOptions, ...this.options, timeout: request.timeout ?? this.options.timeout }
      const name = this.getName(options)
      if ((this.sockets[name]?.length ?? 0) >= this.maxSockets)
        return void (this.requests[name] ??= []).push([request, requestOptions])
      this.createSocket(request, options, (/** @type {unknown} */ error, /** @type {unknown} */ socket) =>
        request.onSocket(socket, error),
      )
    }

    /** @param {any} _request @param {any} options @param {Function} callback */
    createSocket(_request, options, callback) {
      const name = this.getName(options)
      let isSocketCreated = false
      const onSocketCreated = (/** @type {unknown} */ error, /** @type {any} */ socket) => {
        if (isSocketCreated) return
        isSocketCreated = true
        if (error) return callback(error)
        ;(this.sockets[name] ??= []).push(socket)
        socket.once('close', () => this.#removeSocket(name, socket))
        callback(null, socket)
      }
      const socket = this.createConnection(options, onSocketCreated)
      if (socket) onSocketCreated(null, socket)
    }

    /** @param {string} name @param {unknown} socket */
    #removeSocket(name, socket) {
      this.sockets[name] = this.sockets[name].filter((other) => other !== socket)
      if (this.sockets[name].length === 0) delete this.sockets[name]
      const [request, options] = this.requests[name]?.shift() ?? []
      if (request) this.addRequest(request, options)
    }

    destroy() {
      for (const socket of Object.values(this.sockets).flat()) socket.destroy()
    }
  }

  class SecureAgent extends Agent {
    /** @param {any} [options] */
    constructor(options) {
      super({ defaultPort: 443, protocol: 'https:', ...options })
    }

    /** @param {any[]} args */
    createConnection(...args) {
      return require('node:tls').connect(...args)
    }
  }

  return { Agent, SecureAgent }
}
