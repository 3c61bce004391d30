// Sends a request of `fetch` to a plugin's own server.

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) =>
  /** @param {string} url @param {AbortSignal} signal @param {string} method @param {string[][]} headers @param {Uint8Array | null} body */
  (url, signal, method, headers, body) =>
    new Promise((resolve, reject) => {
      const defaultHeaders = { accept: '*/*', 'user-agent': 'node', ...(body && { 'content-length': body.length }) }
      const options = { method, signal, timeout: 0, headers: { ...defaultHeaders, ...Object.fromEntries(headers) } }
      const request = require(url.startsWith('https:') ? 'node:https' : 'node:http').request(url, options)
      /** @param {unknown} cause @param {string} message */
      const toFetchError = (cause, message) => (signal.aborted ? signal.reason : new TypeError(message, { cause }))
      request.on('error', (/** @type {unknown} */ error) => reject(toFetchError(error, 'fetch failed')))
      request.on('response', (/** @type {any} */ response) => {
        if (response.headers['content-encoding'])
          require('sim:errors').unsupported("fetching a compressed response from a plugin's own server")
        const stream = require('sim:stream/adapters').toWebReadable(response, (/** @type {unknown} */ error) =>
          toFetchError(error, 'terminated'),
        )
        const pairs = Object.entries(response.headersDistinct).flatMap(([name, values]) =>
          values.map((/** @type {string} */ value) => [name, value]),
        )
        resolve({ status: response.statusCode, statusText: response.statusMessage, headers: pairs, body: stream })
      })
      request.end(body)
    })
