// The lifecycle of one CodeGraph process: spawn, handshake, tool list, shutdown.
import { resolveCommand } from './command.js'
import { createConnection } from './rpc.js'
import { settlesWithin } from './wait.js'

/** The time from closing the server's stdin to SIGTERM. */
const EXIT_TIMEOUT_MS = 200
/** The time from SIGTERM to SIGKILL. DSH also waits this long to report an exit if a child keeps the pipes open. */
const GRACE_MS = 500
const NOT_FOUND = 'not found: install CodeGraph, or set codegraphBin'
const CLIENT_INFO = { name: 'dsh-codegraph-project', version: '0.1.0' }
/** Newest first. The client requests the first one. */
const PROTOCOL_VERSIONS = ['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05']

/**
 * @param {Dsh.Context} ctx
 * @param {import('./config.js').Settings} settings
 * @param {string} root
 * @param {Promise<unknown>} previousExit Awaited before the spawn.
 * @param {(tools: import('./tools.js').McpTool[]) => void} onToolsChange
 */
export function startServer({ subprocess, logger }, settings, root, previousExit, onToolsChange) {
  /** @type {Dsh.Process | undefined} */
  let child
  /** @type {ReturnType<typeof createConnection> | undefined} */
  let connection
  /** @type {Error | undefined} */
  let stopReason
  /** @type {PromiseWithResolvers<Error>} */
  const stopped = Promise.withResolvers()
  let listChangeCount = 0

  /** Rejects the pending requests, and shuts the process down. @param {string} reason */
  function stop(reason) {
    const stderr = child?.collected.stderr?.readFrom(0).text.trim()
    stopReason ??= new Error(stderr ? `${reason}; its stderr ends: ${stderr}` : reason)
    stopped.resolve(stopReason)
  }

  /** @param {string} method @param {object} params @param {AbortSignal} [signal] */
  const sendRequest = (method, params, signal) =>
    stopReason || !connection ? Promise.reject(stopReason) : connection.sendRequest(method, params, signal)

  /** Reads pages until `nextCursor` is missing or repeats. @returns {Promise<import('./tools.js').McpTool[]>} */
  async function listTools() {
    const tools = []
    const usedCursors = new Set()
    for (let cursor; !usedCursors.has(cursor); ) {
      usedCursors.add(cursor)
      const page = await sendRequest('tools/list', { cursor })
      tools.push(...page.tools)
      cursor = page.nextCursor ?? undefined
    }
    return tools
  }

  /** @param {string} method */
  async function handleNotification(method) {
    if (method !== 'notifications/tools/list_changed') return
    const changeNumber = ++listChangeCount
    try {
      await started
      const tools = await listTools()
      if (changeNumber === listChangeCount && !stopReason) onToolsChange(tools)
    } catch (error) {
      if (!stopReason) logger.warn('%s', `could not update the tool list of ${root}: ${error}`)
    }
  }

  async function performHandshake() {
    const argv = await resolveCommand(subprocess, settings)
    if (stopReason) throw stopReason
    const stdio = /** @type {const} */ ({ stdin: 'pipe', stdout: 'pipe', stderr: { maxBytes: 2000 } })
    child = subprocess.spawn({ argv, cwd: root, env: { DSH_CODEGRAPH_PROJECT: root }, stdio, graceMs: GRACE_MS })
    child.done.then(
      ({ exitCode, signal }) => stop(`the server ended with ${signal ? `signal ${signal}` : `exit code ${exitCode}`}`),
      (error) => stop(error.code === 'ENOENT' ? `${error.message} (${NOT_FOUND})` : error.message),
    )
    connection = createConnection(child, stopped.promise, handleNotification)
    const params = { protocolVersion: PROTOCOL_VERSIONS[0], capabilities: {}, clientInfo: CLIENT_INFO }
    const { protocolVersion } = await sendRequest('initialize', params)
    if (!PROTOCOL_VERSIONS.includes(protocolVersion)) {
      throw new Error(`unsupported MCP protocol version ${protocolVersion}; expected ${PROTOCOL_VERSIONS.join(', ')}`)
    }
    connection.sendMessage({ method: 'notifications/initialized' })
    return listTools()
  }

  async function startProcess() {
    await previousExit
    const handshake = performHandshake().catch((error) => stop(error.message))
    const isInTime = await settlesWithin(Promise.race([handshake, stopped.promise]), settings.connectTimeoutMs)
    if (!isInTime) stop(`the handshake timed out after ${settings.connectTimeoutMs}ms (connectTimeoutMs)`)
    return stopReason ?? (await handshake) ?? []
  }

  async function terminateProcess() {
    if (!child) return
    child.stdin?.end()
    await settlesWithin(child.done, EXIT_TIMEOUT_MS)
    // Also after an exit: npm's launcher can die and leave the server running in its process group.
    child.terminate()
    await settlesWithin(child.done, 2 * GRACE_MS)
  }

  /** Resolves to the tools, or to the error. */
  const started = startProcess()
  return { started, exited: stopped.promise.then(terminateProcess), isAlive: () => !stopReason, sendRequest, stop }
}
