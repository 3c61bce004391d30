// Gives each DSH session the CodeGraph server of its own project. This file registers the DSH event listeners.
import { createConflictDetector } from './conflicts.js'
import { createErrorBoundary, findMissingApis } from './faults.js'
import { createProject } from './project.js'
import { createSession } from './session.js'
import { createToolset } from './toolset.js'

export { Config } from './config.js'
export const name = 'codegraph-project'
export const inject = ['agents', 'subprocess', 'systemPrompt', 'tools']

/** The session event of a `cd` on DSH 0.2.1, and from 0.2.3 on. */
const DIRECTORY_EVENTS = ['working-directory/change', 'workspace-root/change']

/** @param {Dsh.Context} ctx @param {import('./config.js').Settings} settings */
export function apply(ctx, settings) {
  if (!settings.enabled) return
  const missingApis = findMissingApis(ctx)
  if (missingApis.length > 0) {
    ctx.logger.warn('%s', `no CodeGraph tools are offered: this DSH version lacks ${missingApis.join(', ')}`)
    return
  }
  // Read now, because a step that waits in a listener may outlive the plugin and its services.
  const { systemPrompt } = ctx
  /** @type {Map<Dsh.Session, ReturnType<typeof createSession>>} */
  const sessions = new Map()
  /** @type {Set<() => unknown>} An effect registered through `agent.ctx` is not disposed with the plugin. */
  const disposers = new Set()
  /** @type {Map<string, import('./project.js').Project>} Unused entries stay, so that a failure is reported once. */
  const projects = new Map()
  const conflicts = createConflictDetector(ctx, settings.serverName)
  const catchErrors = createErrorBoundary(ctx)
  let isLoaded = true
  let isHiding = false

  /** @param {string} root */
  function getProject(root) {
    const project = projects.get(root) ?? createProject(ctx, settings, root)
    projects.set(root, project)
    return project
  }

  /** @param {Dsh.Agent} agent */
  function attachAgent(agent) {
    if (!isLoaded || sessions.has(agent.session)) return
    const session = createSession(ctx, settings, agent.session, createToolset(agent, conflicts), getProject)
    try {
      const dispose = agent.ctx.effect(() => () => {
        sessions.delete(agent.session)
        disposers.delete(dispose)
        return catchErrors(session.close)
      })
      disposers.add(dispose)
    } catch {
      return // The agent is being disposed.
    }
    sessions.set(agent.session, session)
    session.toolset.hideConflicts()
    session.resolveProject()
  }

  ctx.effect(() => async () => {
    isLoaded = false
    for (const dispose of disposers) dispose()
    await Promise.all([...projects.values()].map((project) => project.stopServer()))
  })

  ctx.on('agent/created', async ({ agent, signal }) => {
    catchErrors(() => attachAgent(agent))
    await sessions.get(agent.session)?.waitForFirstStart(signal)
  })

  // The last event before DSH reads the tool list for a new message.
  ctx.on('agent/inbox/claimed', ({ agent }) => {
    catchErrors(() => sessions.get(agent.session)?.beginMessage())
  })

  ctx.on('session/event', (dshSession, event) => {
    if (DIRECTORY_EVENTS.includes(event.type)) catchErrors(() => sessions.get(dshSession)?.resolveProject())
  })

  // An MCP client registers its tools whenever its server is ready. Hiding them emits this event again.
  ctx.on('tools/change', () => {
    if (isHiding) return
    isHiding = true
    catchErrors(() => {
      const names = conflicts.findConflicts()
      if (names.length > 0) for (const session of sessions.values()) session.toolset.hideConflicts(names)
    })
    isHiding = false
  })

  // Denies a conflicting tool that is not hidden: its name is unknown under PTC, or a preset added it during the turn.
  ctx.tools.guard((exec) =>
    catchErrors(() => {
      const session = exec.agent && sessions.get(exec.agent.session)
      return session && conflicts.getDenialReason(exec, session.toolset.getOwnNames())
    }),
  )

  // DSH has already read the tool list, so a change reaches this request only through a second assembly.
  ctx.on(
    'system-prompt/assemble',
    async (assembly, context, next) => {
      const session = context.agent && sessions.get(context.agent.session)
      if (!session) return next()
      catchErrors(session.beginStep)
      // Before the wait, because DSH's own listener moves a session whose directory was deleted.
      const result = await next()
      await session.waitForFirstStart(context.signal)
      // From DSH 0.2.2 on, a step's tools are fixed before the assembly, and the wait benefits the next step.
      if (!session.isStale || !('tools' in assembly)) return result
      session.isStale = false
      return systemPrompt.assemble(context)
    },
    { prepend: true },
  )

  for (const agent of ctx.agents.list()) catchErrors(() => attachAgent(agent))
}
