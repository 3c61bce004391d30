// MCP's stdio transport: JSON-RPC, one message per line.
import { waitUntilAborted } from './wait.js'

const METHOD_NOT_FOUND = { code: -32601, message: 'Method not found' }

/**
 * @param {Dsh.Process} child
 * @param {Promise<Error>} stopped Resolves to the error with which all pending requests are rejected.
 * @param {(method: string) => void} onNotification
 */
export function createConnection({ stdin, stdout }, stopped, onNotification) {
  /** @type {Map<number, PromiseWithResolvers<any>>} */
  const pending = new Map()
  let lastId = 0
  let partialLine = ''

  /** @param {object} message */
  const sendMessage = (message) => stdin?.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)

  /** @param {any} message */
  function handleMessage({ id, method, result, error }) {
    if (method && id === undefined) onNotification(method)
    else if (method) sendMessage(method === 'ping' ? { id, result: {} } : { id, error: METHOD_NOT_FOUND })
    else if (error) pending.get(id)?.reject(new Error(`MCP error ${error.code}: ${error.message}`))
    else pending.get(id)?.resolve(result)
  }

  /** @param {string} line */
  function handleLine(line) {
    try {
      // Protocol version 2025-03-26 allows an array of messages.
      for (const message of [JSON.parse(line)].flat()) handleMessage(message)
    } catch {
      // A line that is not a message, such as a launcher's banner, is ignored.
    }
  }

  /** @param {string} method @param {object} params @param {AbortSignal} [signal] */
  async function sendRequest(method, params, signal) {
    const id = ++lastId
    const response = Promise.withResolvers()
    pending.set(id, response)
    sendMessage({ id, method, params })
    await waitUntilAborted(response.promise, signal)
    pending.delete(id)
    if (!signal?.aborted) return response.promise
    sendMessage({ method: 'notifications/cancelled', params: { requestId: id } })
    throw new Error('tool call aborted')
  }

  // An unhandled EPIPE terminates the host. The exit that follows it gives a more useful reason.
  stdin?.on('error', () => {})
  stdout?.setEncoding('utf8')
  stdout?.on('data', (/** @type {string} */ text) => {
    const lines = text.split('\n')
    lines[0] = partialLine + lines[0]
    partialLine = lines.pop() ?? ''
    lines.forEach(handleLine)
  })
  stopped.then((error) => pending.forEach((response) => response.reject(error)))
  return { sendMessage, sendRequest }
}
