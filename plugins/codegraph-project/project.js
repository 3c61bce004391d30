// Runs one server for a project while sessions use it, and records a failed start.
import { startServer } from './server.js'
import { settlesWithin, waitUntilAborted } from './wait.js'

/** @typedef {ReturnType<typeof createProject>} Project */

/** @param {Dsh.Context} ctx @param {import('./config.js').Settings} settings @param {string} root */
export function createProject(ctx, settings, root) {
  /** @type {Set<() => void>} One listener for each session, called when the tools change. */
  const listeners = new Set()
  let activeCallCount = 0
  /** @type {ReturnType<typeof startServer> | undefined} */
  let server
  /** @type {import('./tools.js').McpTool[] | undefined} Undefined until the first start attempt has ended. */
  let tools
  /** @type {Promise<void> | undefined} The start or ping in progress. */
  let pendingOperation
  /** @type {{at: number, message: string} | undefined} The last start, if it failed. */
  let failure
  /** @type {Promise<unknown>} Resolves when every process started so far has exited. */
  let allExited = Promise.resolve()
  /** The value of `allExited` at the last stop. A server that has not exited yet may hold the index's lock. */
  let previousExit = allExited

  /** @param {import('./tools.js').McpTool[]} newTools */
  function publishTools(newTools) {
    tools = newTools
    for (const listener of listeners) listener()
  }

  function ensureServer() {
    if (server?.isAlive() || (failure && Date.now() - failure.at < settings.watchIntervalMs)) return
    const attempt = (server = startServer(ctx, settings, root, previousExit, publishTools))
    allExited = allExited.then(() => attempt.exited)
    pendingOperation = attempt.started.then((result) => {
      if (attempt !== server) return // It was stopped during the start, which is not a failure.
      pendingOperation = undefined
      const failed = result instanceof Error
      const failedAgain = failed && failure
      failure = failed ? { at: Date.now(), message: `CodeGraph did not start in ${root}: ${result.message}` } : undefined
      if (failedAgain) return
      if (failure) ctx.logger.warn('%s', failure.message)
      publishTools(failed ? [] : result)
    })
  }

  function stopServer() {
    server?.stop('the server was stopped')
    server = pendingOperation = undefined
    if (!failure) tools = undefined
    return (previousExit = allExited)
  }

  /** A call keeps the server running after its session has changed directory. */
  const stopIfUnused = () => (listeners.size === 0 && activeCallCount === 0 ? stopServer() : undefined)

  /** Stops an unresponsive server after an aborted call, because every later call would time out too. */
  function pingServer() {
    const target = server
    if (!target || pendingOperation) return
    // Short enough that a call which waits for the ping can still finish within `toolCallTimeoutMs`.
    const timeoutMs = Math.min(settings.connectTimeoutMs, settings.toolCallTimeoutMs / 2)
    pendingOperation = settlesWithin(target.sendRequest('ping', {}), timeoutMs).then((responded) => {
      if (!responded) target.stop('the server stopped responding')
      if (target === server) pendingOperation = undefined
    })
  }

  /** @type {import('./tools.js').CallTool} */
  async function callTool(name, args, signal) {
    activeCallCount++
    try {
      if (pendingOperation) await waitUntilAborted(pendingOperation, signal)
      if (listeners.size > 0) ensureServer()
      if (pendingOperation) await waitUntilAborted(pendingOperation, signal)
      if (signal.aborted) throw new Error('tool call aborted')
      if (failure || !server) throw new Error(failure?.message ?? 'the server was stopped')
      return await server.sendRequest('tools/call', { name, arguments: args }, signal)
    } finally {
      activeCallCount--
      stopIfUnused()
      if (signal.aborted) pingServer()
    }
  }

  /** @param {() => void} listener */
  function acquire(listener) {
    listeners.add(listener)
    if (!failure) ensureServer()
  }

  /** Returns a promise of the server's exit, if `listener` belonged to the last session. @param {() => void} listener */
  function release(listener) {
    listeners.delete(listener)
    ctx.logger.debug('%s', `released ${root}: ${listeners.size} session(s) remain`)
    return stopIfUnused()
  }

  const retryFailedStart = () => failure && ensureServer()
  const getFirstStart = () => (tools ? undefined : pendingOperation)
  return { root, acquire, release, callTool, retryFailedStart, stopServer, getFirstStart, getTools: () => tools }
}
