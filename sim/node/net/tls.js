// node:tls, for clients. Nothing is encrypted, and every host in the scenario's `http` has a valid certificate.

const UNMODELLED_METHODS = `exportKeyingMaterial getCertificate getCipher getEphemeralKeyInfo getFinished getPeerCertificate
  getPeerFinished getPeerX509Certificate getSession getSharedSigalgs getTLSTicket getX509Certificate renegotiate`

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { Socket, parseEndpointArguments } = require('sim:net/socket')
  const { markUnsupported, unsupported } = require('sim:errors')

  class TLSSocket extends Socket {
    encrypted = true
    authorized = false
    authorizationError = null

    /** @param {unknown} [socket] @param {any} [options] */
    constructor(socket, options) {
      super(options)
      if (socket) unsupported('TLS over an existing socket')
      this.alpnProtocol = options?.ALPNProtocols?.includes('http/1.1') ? 'http/1.1' : false
      this.servername = options?.servername || false
      this.once('ready', () => {
        this.authorized = true
        this.emit('secureConnect')
      })
    }

    getProtocol() {
      return 'TLSv1.3'
    }

    isSessionReused() {
      return false
    }
  }
  markUnsupported(TLSSocket.prototype, 'tls.TLSSocket', UNMODELLED_METHODS)

  /** @param {any[]} args */
  function connect(...args) {
    const [endpoint, onSecureConnect] = parseEndpointArguments(args)
    const options = { ...endpoint, ...args.slice(1).find((argument) => typeof argument === 'object') }
    const socket = new TLSSocket(options.socket, options)
    if (onSecureConnect) socket.once('secureConnect', onSecureConnect)
    if (options.timeout) socket.setTimeout(options.timeout)
    return socket.connect(options)
  }

  return { TLSSocket, connect, DEFAULT_MIN_VERSION: 'TLSv1.2', DEFAULT_MAX_VERSION: 'TLSv1.3' }
}
