// http.Server.

const METHODS = `ACL BIND CHECKOUT CONNECT COPY DELETE GET HEAD LINK LOCK M-SEARCH MERGE MKACTIVITY MKCALENDAR MKCOL MOVE NOTIFY
  OPTIONS PATCH POST PROPFIND PROPPATCH PURGE PUT QUERY REBIND REPORT SEARCH SOURCE SUBSCRIBE TRACE UNBIND UNLINK UNLOCK UNSUBSCRIBE`

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { ServerResponse } = require('sim:http/messages')
  const { unsupported } = require('sim:errors')

  class Server extends require('sim:net/server').Server {
    timeout = 0
    keepAliveTimeout = 5000
    headersTimeout = 60000
    requestTimeout = 300000
    maxHeadersCount = null
    maxRequestsPerSocket = 0
    /** The unfinished responses of each connection, in order. @type {Map<any, any[]>} */
    #responsesBySocket = new Map()

    /** @param {any} [options] @param {Function} [onRequest] */
    constructor(options, onRequest) {
      super()
      if (typeof options === 'function') [options, onRequest] = [undefined, options]
      if (options?.IncomingMessage || options?.ServerResponse)
        unsupported('http.createServer with custom message classes')
      if (onRequest) this.on('request', onRequest)
      this.on('connection', (/** @type {any} */ socket) => this.#serveConnection(socket))
    }

    /** @param {any} socket */
    #serveConnection(socket) {
      const { createResetError, readMessages } = require('sim:http/parser')
      /** @type {any[]} */
      const responses = []
      this.#responsesBySocket.set(socket, responses)
      const onError = (/** @type {Error} */ error) => {
        if (this.emit('clientError', error, socket)) return
        if (socket.writable && !responses[0]?.headersSent)
          socket.write('HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n')
        socket.destroy()
      }
      const onTimeout = () => {
        const timeoutEmitResults = [responses[0], this].map((emitter) => emitter?.emit('timeout', socket))
        if (!timeoutEmitResults.includes(true)) socket.destroy()
      }
      socket.on('error', onError).on('timeout', onTimeout).setTimeout(this.timeout)
      socket.once('close', () => {
        this.#responsesBySocket.delete(socket)
        for (const response of responses) response.req.destroy(createResetError('aborted'))
      })
      const getUpgradeEvent = (/** @type {any} */ request) => (request.method === 'CONNECT' ? 'connect' : 'upgrade')
      readMessages(socket, {
        onError,
        onMessage: (/** @type {any} */ request) => this.#handleRequest(request, responses),
        acceptsUpgrade: (/** @type {any} */ request) =>
          request.method === 'CONNECT' || (request.headers.upgrade && this.listenerCount('upgrade') > 0),
        onUpgrade: (/** @type {any} */ request, /** @type {Buffer} */ rest) => {
          this.#responsesBySocket.delete(socket)
          socket.off('error', onError).off('timeout', onTimeout).allowHalfOpen = true
          if (!this.emit(getUpgradeEvent(request), request, socket, rest)) socket.destroy()
        },
      })
    }

    /** @param {any} request @param {any[]} responses */
    #handleRequest(request, responses) {
      const { socket, headers } = request
      const response = new ServerResponse(request)
      response.useChunkedEncodingByDefault = request.httpVersionMinor > 0
      response.shouldKeepAlive = request.httpVersionMinor > 0 && !/\bclose\b/i.test(headers.connection)
      if (responses.push(response) === 1) response.assignSocket(socket)
      response.once('finish', () => {
        responses.shift()
        request.resume()
        if (!response.shouldKeepAlive) socket.destroySoon()
        else responses[0]?.assignSocket(socket)
      })
      if (headers.expect && this.listenerCount('checkContinue') > 0)
        unsupported("the http.Server event 'checkContinue'")
      if (headers.expect) socket.write('HTTP/1.1 100 Continue\r\n\r\n')
      this.emit('request', request, response)
    }

    /** @param {Function} [onClose] */
    close(onClose) {
      this.closeIdleConnections()
      return super.close(onClose)
    }

    closeIdleConnections() {
      for (const [socket, responses] of this.#responsesBySocket)
        if (socket.bytesRead > 0 && responses.every((response) => response.writableFinished)) socket.destroy()
    }

    closeAllConnections() {
      for (const socket of this.#responsesBySocket.keys()) socket.destroy()
    }

    /** @param {number} timeout @param {Function} [onTimeout] */
    setTimeout(timeout, onTimeout) {
      this.timeout = timeout
      return onTimeout ? this.on('timeout', onTimeout) : this
    }
  }

  return { Server, METHODS: METHODS.split(/\s+/) }
}
