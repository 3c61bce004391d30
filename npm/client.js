// The connection to `dsh-sim serve`, whose protocol is in sim/cli/serve.rs.
import { spawn } from 'node:child_process'
import { addAbortListener } from 'node:events'
import { resolveBinary } from './binary.cjs'

/** @typedef {{result?: any, error?: string}} Response */

/** One server process. It keeps Node alive only while a request is pending, and exits when Node closes its stdin. */
class Connection {
  isClosed = false
  #child = spawn(resolveBinary(), ['serve'], { windowsHide: true })
  /** @type {Map<number, (response: Response) => void>} */
  #pendingRequests = new Map()
  #lastId = 0
  #partialLine = ''

  constructor() {
    const { stdin, stdout, stderr } = this.#child
    let stderrText = ''
    stderr.setEncoding('utf8').on('data', (text) => (stderrText += text))
    // The `close` event reports the cause of a failed write.
    stdin.on('error', () => {})
    stdout.setEncoding('utf8').on('data', (text) => this.#handleOutput(text))
    this.#child.on('error', (error) => this.#close(`cannot start dsh-sim: ${error.message}`))
    this.#child.on('close', (code, signal) =>
      this.#close(`dsh-sim exited with ${signal ?? `code ${code}`}\n${stderrText}`.trim()),
    )
  }

  /** @param {string} json @param {AbortSignal} [signal] @returns {Promise<Response>} */
  async send(json, signal) {
    const id = ++this.#lastId
    /** @type {PromiseWithResolvers<Response>} */
    const { promise, resolve, reject } = Promise.withResolvers()
    let abortListener
    try {
      this.#pendingRequests.set(id, resolve)
      this.#updateReferences()
      abortListener =
        signal &&
        addAbortListener(signal, () => {
          this.#child.stdin.write(`${id}\n`)
          reject(signal.reason)
        })
      this.#child.stdin.write(`${id} ${json}\n`)
      return await promise
    } finally {
      abortListener?.[Symbol.dispose]()
      this.#pendingRequests.delete(id)
      this.#updateReferences()
    }
  }

  /** `readline` would also split at U+2028, which JSON does not escape. @param {string} text */
  #handleOutput(text) {
    const lines = text.split('\n')
    lines[0] = this.#partialLine + lines[0]
    this.#partialLine = lines.pop() ?? ''
    for (const response of lines.map((line) => JSON.parse(line))) this.#pendingRequests.get(response.id)?.(response)
  }

  #updateReferences() {
    const refOrUnrefHandle = this.#pendingRequests.size > 0 ? process.ref : process.unref
    for (const handle of [this.#child, ...this.#child.stdio]) refOrUnrefHandle(handle)
  }

  /** @param {string} error */
  #close(error) {
    this.isClosed = true
    for (const resolve of this.#pendingRequests.values()) resolve({ error })
  }
}

/** @type {Connection | undefined} */
let connection

/**
 * Rejects a value that JSON would replace with `{}` or `null`, or drop: the scenario would assert less than it says.
 * @param {string} key @param {unknown} value
 */
function validateJsonValue(key, value) {
  const type = Object.prototype.toString.call(value).slice('[object '.length, -1)
  if (['Object', 'Array', 'String', 'Boolean', 'Null', 'Undefined'].includes(type) || Number.isFinite(value))
    return value
  const help = type === 'RegExp' ? '; write {matches: regexp.source}' : ''
  throw new TypeError(`\`${key}\` must be JSON data, but is ${type === 'Number' ? value : `a ${type}`}${help}`)
}

/** @param {object} request @param {AbortSignal} [signal] */
export async function sendRequest(request, signal) {
  signal?.throwIfAborted()
  const json = JSON.stringify(request, validateJsonValue)
  if (!connection || connection.isClosed) connection = new Connection()
  const { result, error } = await connection.send(json, signal)
  if (error !== undefined) throw new Error(error)
  return result
}
