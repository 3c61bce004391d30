// Detects the tools of a CodeGraph server that is configured in DSH itself, and so serves one project to all sessions.
import { getPublicName, sanitizeName } from './tools.js'

const CODEGRAPH_TOOLS = ['callees', 'callers', 'explore', 'files', 'impact', 'node', 'search', 'status']
/** DSH's MCP client registers this tool for a server whose tools load on demand. */
const LOADER_TOOL = 'load_tools'

/** @param {Dsh.Context} ctx @param {string} serverName */
export function createConflictDetector(ctx, serverName) {
  const prefix = sanitizeName(`mcp__${serverName}__`)
  const rawNames = [LOADER_TOOL, ...CODEGRAPH_TOOLS.map((name) => `codegraph_${name}`)]
  /** Under PTC, DSH lists only `run_code`, so other tools must be looked up by name. */
  const knownNames = new Set(rawNames.map((name) => getPublicName(serverName, name)))
  let hasWarned = false

  /** @param {Dsh.Agent} [agent] */
  function listToolNames(agent) {
    const { tools } = ctx
    const registeredNames = [...knownNames].filter((name) => tools.getRegistration?.(name, agent))
    try {
      const listed = tools.getAll ? tools.getAll(agent) : tools.schemas(agent)
      return [...registeredNames, ...listed.map(({ name }) => name)]
    } catch (error) {
      // DSH has no root registry for a moment when it starts, reloads or stops.
      if (/** @type {Error} */ (error).name === 'ToolRegistryUnavailableError') return registeredNames
      throw error
    }
  }

  /** @param {string} name */
  function reportConflict(name) {
    knownNames.add(name)
    if (hasWarned) return
    hasWarned = true
    const fix = `Remove the MCP server "${serverName}" from cordis.patch.yml, or give this plugin another serverName.`
    ctx.logger.warn('%s', `hiding the globally configured ${name}: it would answer from the wrong project. ${fix}`)
  }

  /**
   * Returns the conflicting names that `agent` sees, or those in the global layer if `agent` is undefined.
   * @param {Dsh.Agent} [agent] @param {string[]} ownNames The names that this plugin offers to `agent`.
   */
  function findConflicts(agent, ownNames = []) {
    for (const name of ownNames) knownNames.add(name)
    const names = listToolNames(agent).filter((name) => name.startsWith(prefix) && !ownNames.includes(name))
    names.forEach(reportConflict)
    return names
  }

  /** Returns a message if `exec` calls a conflicting tool. @param {Dsh.ToolExecution} exec @param {string[]} ownNames */
  function getDenialReason({ name, agent, definition }, ownNames) {
    if (!name.startsWith(prefix) || ownNames.includes(name) || !(definition ?? ctx.tools.get(name, agent))) return
    reportConflict(name)
    return `${name} belongs to a globally configured server, and would answer from the wrong project`
  }

  return { findConflicts, getDenialReason }
}
