// Binds one session to the project of its current directory.
import { findProject } from './discover.js'
import { defineTool } from './tools.js'
import { waitUntilAborted } from './wait.js'

/**
 * @param {Dsh.Context} ctx
 * @param {import('./config.js').Settings} settings
 * @param {Dsh.Session} dshSession
 * @param {ReturnType<typeof import('./toolset.js').createToolset>} toolset
 * @param {(root: string) => import('./project.js').Project} getProject
 */
export function createSession(ctx, settings, dshSession, toolset, getProject) {
  /** @type {import('./project.js').Project | undefined} */
  let project
  let hasDirectory = dshSession.header.cwd !== undefined
  let resolvedAt = 0
  let isClosed = false
  // `isStale`: the tools have changed since DSH last read them for a request.
  const session = { isStale: false, toolset, resolveProject, beginMessage, beginStep, waitForFirstStart, close }

  function getDirectory() {
    const service = ctx.get('workingDirectory')
    if (!service) return dshSession.header.cwd
    // DSH assigns the host's directory to a session that has none, and logs that as a directory change.
    hasDirectory ||= service.get(dshSession) !== (service.defaultDirectory ?? process.cwd())
    return hasDirectory ? service.get(dshSession) : undefined
  }

  function resolveProject() {
    if (isClosed) return
    resolvedAt = Date.now()
    const cwd = getDirectory()
    const root = cwd && findProject(cwd)
    if (root === project?.root) return
    project?.release(syncTools)
    project = root ? getProject(root) : undefined
    project?.acquire(syncTools)
    syncTools()
  }

  /** Until the project's tools are known, the previous ones stay registered and their calls wait for the new server. */
  function syncTools() {
    const tools = project ? project.getTools() : []
    if (!tools) return
    session.isStale = true
    try {
      toolset.setTools(tools.map((tool) => defineTool(tool, settings, callTool)))
      toolset.hideConflicts() // A removed tool may have shadowed one of the preset's.
    } catch (error) {
      ctx.logger.warn('%s', `could not offer the tools of ${project?.root}: ${error}`)
    }
  }

  /** @type {import('./tools.js').CallTool} */
  async function callTool(name, args, signal) {
    resolveProject() // A server whose index was deleted would answer from an enclosing project.
    if (!project) throw new Error("no CodeGraph index covers this session's directory; `codegraph init` makes one")
    return project.callTool(name, args, signal)
  }

  function beginMessage() {
    resolveProject()
    toolset.hideConflicts()
    session.isStale = false
  }

  function beginStep() {
    if (Date.now() - resolvedAt >= settings.watchIntervalMs) resolveProject()
    project?.retryFailedStart()
  }

  /** Waits for the project's first start attempt, but not for a retry. @param {AbortSignal} [signal] */
  async function waitForFirstStart(signal) {
    for (let start; (start = project?.getFirstStart()) && !signal?.aborted; ) await waitUntilAborted(start, signal)
  }

  function close() {
    const exited = project?.release(syncTools)
    isClosed = true
    project = undefined
    toolset.dispose()
    return exited
  }

  return session
}
