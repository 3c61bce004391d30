// A mock of DeepSeek's chat API on loopback: it makes the given calls in one reply, then replies "done".
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'

/** @typedef {[tool: string, args: object]} Call */
/** @typedef {{tools?: {function: {name: string, parameters: object}}[], messages: {role: string, content: string}[]}} Request */

/**
 * @param {Call[]} calls
 * @param {() => void} onResults Runs while DSH waits for the last reply, with its session still open.
 */
export async function startModel(calls, onResults) {
  /** @type {Request[]} The requests of the turn. DSH also requests a session title, with no tools. */
  const requests = []
  const server = createServer(async (incoming, response) => {
    const request = /** @type {Request} */ (await json(incoming))
    if (request.tools) requests.push(request)
    const isFirstRequest = request === requests[0]
    if (request.tools && !isFirstRequest) onResults()
    const toolCalls = calls.map(([name, args], index) => ({
      index,
      id: `call-${index + 1}`,
      type: 'function',
      function: { name, arguments: JSON.stringify(args) },
    }))
    const choice = isFirstRequest
      ? { delta: { tool_calls: toolCalls }, finish_reason: 'tool_calls' }
      : { delta: { content: 'done' }, finish_reason: 'stop' }
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    response.end(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\ndata: [DONE]\n\n`)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address())
  return { url: `http://127.0.0.1:${port}`, requests, close: () => server.close() }
}
