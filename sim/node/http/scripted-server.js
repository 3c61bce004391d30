// The server end of a connection to a host in the scenario's `http`. It responds to one request, then closes.

/** A client that waits longer than this expects the server to send first, so its protocol is not HTTP. */
const FIRST_BYTE_TIMEOUT_MS = 100
/** The trace omits these, as it does for `fetch`. */
const CONNECTION_HEADERS = ['connection', 'content-length', 'host', 'keep-alive', 'transfer-encoding']

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { SCRIPTED_ADDRESS, formatHost } = require('sim:net/addresses')
  const { STATUS_CODES } = require('sim:http/messages')
  const { readMessages } = require('sim:http/parser')
  const { unsupported } = require('sim:errors')
  const { schedule } = require('sim:io')
  const sendRequest = require('sim:send-request')

  /** @param {any} socket @param {{ status: number, headers: string[][], body: Uint8Array }} reply @param {string} method */
  function writeReply(socket, { status, headers, body }, method) {
    const hasBody = status >= 200 && status !== 204 && status !== 304
    const lines = headers
      .filter(([name]) => !CONNECTION_HEADERS.includes(name.toLowerCase()))
      .map((pair) => pair.join(': '))
    const declaredLength = method === 'HEAD' && headers.find(([name]) => /^content-length$/i.test(name))?.[1]
    if (hasBody) lines.push(`Content-Length: ${declaredLength || body.length}`)
    const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}`, ...lines, 'Connection: close', '', ''].join(
      '\r\n',
    )
    socket.write(Buffer.concat([Buffer.from(head), ...(hasBody && method !== 'HEAD' ? [body] : [])]))
    socket.end()
  }

  /** @param {any} socket @param {{ host: string, port: number, isEncrypted?: boolean }} target */
  function serveConnection(socket, { host, port, isEncrypted }) {
    const reportUnsupportedProtocol = () =>
      unsupported(`a connection to ${host}:${port} with a protocol other than HTTP/1`)
    const cancelTimeout = schedule(reportUnsupportedProtocol, FIRST_BYTE_TIMEOUT_MS)
    const controller = new AbortController()
    socket
      .on('error', () => {})
      .once('data', cancelTimeout)
      .once('close', cancelTimeout)
    socket.once('end', () => controller.abort())

    /** @param {any} request @param {Buffer} body */
    function respond(request, body) {
      const authority = (host === SCRIPTED_ADDRESS && request.headers.host) || `${formatHost(host)}:${port}`
      const url = URL.parse(
        request.url.startsWith('/') ? `http${isEncrypted ? 's' : ''}://${authority}${request.url}` : request.url,
      )
      if (!url) return unsupported(`an HTTP request for ${request.url}`)
      const names = Object.keys(request.headersDistinct).filter((name) => !CONNECTION_HEADERS.includes(name))
      const headers = names.sort().map((name) => [name, request.headersDistinct[name].join(', ')])
      const onReply = (/** @type {any} */ reply) => socket.writable && writeReply(socket, reply, request.method)
      sendRequest(url.href, controller.signal, request.method, headers, body).then(onReply, () => {})
    }

    readMessages(socket, {
      onError: reportUnsupportedProtocol,
      onMessage(/** @type {any} */ request) {
        if (request.method === 'CONNECT' || request.headers.upgrade)
          unsupported(`a WebSocket or a tunnel through ${host}:${port}`)
        if (/^100-continue$/i.test(request.headers.expect)) socket.write('HTTP/1.1 100 Continue\r\n\r\n')
      },
      onComplete: (/** @type {any} */ request) => respond(request, request.read() ?? Buffer.alloc(0)),
    })
    // A line-based protocol can look like an incomplete request line.
    socket.once(
      'data',
      (/** @type {Buffer} */ chunk) =>
        /^[A-Z-]+ \S+ HTTP\/1/.test(chunk.toString('latin1', 0, 16384)) || reportUnsupportedProtocol(),
    )
  }

  return { serveConnection }
}
