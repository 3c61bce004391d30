// The client of a `request` step: connects an in-memory socket to the web server.

/** @import { WebHelpers } from './shared.js' */

const ADDRESS = { address: '127.0.0.1', family: 'IPv4', port: 3080 }

/** @param {WebHelpers} web @param {import('../../../engine/types.js').Require} require */
export default ({ helpers }, require) => {
  const { IncomingMessage, ServerResponse } = require('sim:http/messages')
  const { nextTick } = require('sim:stream/base')
  const EventEmitter = require('node:events')

  /** @param {(chunk: Buffer) => void} receive */
  function createSocket(receive) {
    /** @type {any} */
    const socket = Object.assign(new EventEmitter(), {
      remoteAddress: ADDRESS.address,
      remoteFamily: ADDRESS.family,
      remotePort: 50000,
      localAddress: ADDRESS.address,
      localPort: ADDRESS.port,
      readable: true,
      writable: true,
      destroyed: false,
      address: () => ({ ...ADDRESS }),
      write: (/** @type {string} */ chunk) => (receive(Buffer.from(chunk)), true),
      /** @param {string} [chunk] */
      end: (chunk) => (chunk && socket.write(chunk), socket.destroy()),
      destroy() {
        if (!socket.destroyed) nextTick(() => socket.emit('close', false))
        return Object.assign(socket, { readable: false, writable: false, destroyed: true })
      },
    })
    for (const name of ['cork', 'ref', 'setKeepAlive', 'setNoDelay', 'setTimeout', 'uncork', 'unref'])
      socket[name] = () => socket
    return socket
  }

  /** @param {{ method: string, target: string, headers: [string, string][], body: string }} parameters */
  return ({ method, target, headers, body }) => {
    const [started, ended] = [Promise.withResolvers(), Promise.withResolvers()]
    /** @type {Buffer[]} */
    const received = []
    const socket = createSocket((chunk) => started.resolve(received.push(chunk)))
    const request = Object.assign(new IncomingMessage(socket), { method, url: target })
    request._setRawHeaders(headers.flat())
    const response = new ServerResponse(request)
    response.assignSocket(socket)
    response.once('finish', () => ended.resolve(request.resume()))
    socket.prependOnceListener('close', () => {
      if (!response.writableFinished) request.destroy(Object.assign(new Error('aborted'), { code: 'ECONNRESET' }))
      ended.resolve(undefined)
    })
    const server = helpers.ctx.get('webServer')
    if (!server) socket.destroy()
    else if (server._serve) server._serve(request, response)
    else helpers.reportUnsupported("a request to a plugin's own `webServer`")
    if (body) request.push(Buffer.from(body))
    request.complete = true
    request.push(null)
    return {
      started: started.promise,
      ended: ended.promise,
      disconnect: () => (socket.destroy(), Buffer.concat(received)),
    }
  }
}
