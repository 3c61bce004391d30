// The steps that act on a session.
import { globSync, rmSync } from 'node:fs'
import { ROUTE } from './model.js'
import { importDsh } from './modules.js'
import { record, recordFailure, recordObservation, reportUnsupported, recordSkippedStep, stopRun } from './report.js'
import { runState } from './run-state.js'

const { createUserMessage } = await importDsh('dsh-llm')

/**
 * @typedef {{session: string, cwd?: string, preset?: string, parent?: string}} OpenParams
 * @typedef {{preset: string, cwd?: string, parent?: string, abortController: AbortController, created?: Promise<void>, closing?: Promise<unknown>}} PendingSession
 * @typedef {PendingSession & {agent?: any, dispose?: () => Promise<void>}} Session
 */

/** @param {import('./dsh.js').Dsh} dsh @param {(messageId: string, script: import('./model.js').Script) => void} registerScript */
export function createSessionCommands({ ctx, presets, version }, registerScript) {
  /** @type {Map<string, Session>} */
  const sessions = new Map()
  /** @param {string} name */
  function findOpenSession(name) {
    const session = sessions.get(name)
    if (session && !session.closing) return session
    recordSkippedStep(`session ${name} is not open`)
  }

  // A subagent is disposed with its parent.
  ctx.on('agent/disposed', (/** @type {any} */ { agent }) => {
    if (sessions.get(agent.id)?.agent === agent) sessions.delete(agent.id)
  })

  // A session is open once DSH has emitted it. `create` resolves some microtasks later, when a turn that a
  // listener started may be over.
  /** @type {WeakMap<object, [kind: string, fields: object]>} What to record, by the signal of the creation. */
  const pendingSessionOpenEvents = new WeakMap()
  // From 0.2 on, input waits for the creation's listeners, and then starts a turn.
  ctx.on('agent/status', (/** @type {any} */ { agent }) => {
    const signal = sessions.get(agent.id)?.abortController.signal
    if (signal && !version.startsWith('0.1.')) recordSessionOpened(signal)
  })
  if (version.startsWith('0.1.')) {
    const { prepare } = Object.getPrototypeOf(ctx.agentLoop)
    ctx.agentLoop.prepare = function (/** @type {any[]} */ ...args) {
      const prepared = prepare.apply(this, args)
      const publish = (/** @type {string} */ source) => {
        const handle = prepared.publish(source)
        recordSessionOpened(args.at(-1))
        return handle
      }
      return { ...prepared, publish }
    }
  }

  /** @param {AbortSignal} signal */
  function recordSessionOpened(signal) {
    const openEvent = pendingSessionOpenEvents.get(signal)
    if (pendingSessionOpenEvents.delete(signal) && openEvent) record(...openEvent)
  }

  /** @param {OpenParams} open */
  async function open({ session: name, cwd, preset: requestedPreset, parent: parentName }, isStored = false) {
    await sessions.get(name)?.closing
    if (sessions.has(name)) return recordSkippedStep(`session ${name} is open`)
    const parent = parentName ? findOpenSession(parentName) : undefined
    await parent?.created
    if (parentName && !parent?.agent) return
    const parentHeader = parent?.agent.session.header
    const parentMeta = parentHeader && {
      parentSession: parentHeader.id,
      origin: 'subagent',
      delegationDepth: (parentHeader.delegationDepth ?? 0) + 1,
    }
    cwd ??= parentHeader && (ctx.get('workingDirectory')?.get(parent?.agent.session) ?? parentHeader.cwd)
    /** @type {Session} */
    const session = {
      preset: requestedPreset ?? parent?.preset ?? 'standard',
      cwd,
      parent: parentName,
      abortController: new AbortController(),
    }
    sessions.set(name, session)
    if (!isStored) removeStoredLog(name)
    const options = {
      ...(isStored
        ? { resumeSessionId: name }
        : { sessionId: name, meta: { ...(cwd && { cwd }), agentPreset: session.preset, ...parentMeta } }),
      agentOptions: ROUTE,
      signal: session.abortController.signal,
      setup: (/** @type {any} */ agentCtx) => presets.mount(agentCtx, session.preset),
    }
    const sessionOpenedFields = { session: name, cwd, preset: session.preset, parent: parentName }
    pendingSessionOpenEvents.set(
      options.signal,
      isStored ? ['resumed', { session: name }] : ['opened', sessionOpenedFields],
    )
    await (session.created = (parent?.agent.ctx ?? ctx).agents[isStored ? 'resume' : 'create'](options).then(
      (/** @type {any} */ handle) => {
        Object.assign(session, { agent: handle.agent, dispose: () => handle.dispose() })
        recordSessionOpened(options.signal)
      },
      (/** @type {unknown} */ error) => {
        sessions.delete(name)
        if (!session.abortController.signal.aborted) recordFailure('create_failed', error, { session: name })
      },
    ))
  }

  /** A scenario may give a new session the name of a closed one, whose ID DSH would refuse. @param {string} name */
  function removeStoredLog(name) {
    const root = ctx.get('sessionPersistence')?.root
    for (const entry of root ? globSync('*/*', { cwd: root, withFileTypes: true }) : [])
      if (entry.name === name) rmSync(`${entry.parentPath}/${name}`, { recursive: true })
  }

  /** Whether `name` has a stored log. Ends the run if DSH's reader refuses it. @param {string} name */
  async function checkStoredLog(name) {
    const persistence = ctx.get('sessionPersistence') ?? reportUnsupported('a restart without sessionPersistence')
    try {
      const listed = await persistence.list()
      if (!listed.some((/** @type {any} */ item) => (item.header ?? item).id === name)) return false
      if (persistence.inspect) return Boolean(await persistence.inspect(name))
      const handle = await persistence.open(name, 'read')
      await handle.read(0).finally(() => handle.close())
      return true
    } catch (/** @type {any} */ error) {
      recordObservation('log_refused', { session: name, reason: String(error?.message) })
      return stopRun()
    }
  }

  /** DSH stores no session without events, so such a session is created again. @param {{session: string}} resume */
  async function resume({ session: name }) {
    const params = runState.openSessions.find(({ session }) => session === name)
    if (params && ctx.agents.get(name)) reportUnsupported(`a restart after which a plugin resumes session ${name}`)
    if (params) await open(params, await checkStoredLog(name))
  }

  /** @returns {OpenParams[]} */
  const listOpenSessions = () =>
    [...sessions]
      .filter(([, { closing }]) => !closing)
      .map(([session, { cwd, preset, parent }]) => ({ session, cwd, preset, parent }))

  /** @param {{session: string}} close */
  async function close({ session: name }) {
    const session = findOpenSession(name)
    if (!session) return
    if (!session.agent) session.abortController.abort()
    await (session.closing = session.dispose?.() ?? session.created?.then(() => session.dispose?.()))
    record('closed', { session: name })
  }

  /** @param {(session: Session, params: any) => unknown} action */
  const withSession = (action) => async (/** @type {any} */ params) => {
    const session = findOpenSession(params.session)
    if (session && !session.agent) await session.created
    if (session?.agent) await action(session, params)
  }

  return {
    listOpenSessions,
    open,
    resume,
    close,
    turn: withSession(({ agent }, { message: text, ...script }) => {
      const message = createUserMessage({ content: [{ type: 'text', text }], source: { kind: 'user' } })
      registerScript(message.id, script)
      agent.followup(message)
      return agent.whenIdle()
    }),
    cancel: withSession(({ agent }) => {
      record('cancelled', { session: agent.id })
      agent.cancel({ kind: 'user' })
    }),
    preset: withSession(async (session, { to }) => {
      if (!(await presets.select(session.agent, to))) return recordSkippedStep('it has started')
      session.preset = to
      record('preset_switched', { session: session.agent.id, to })
    }),
    cd: withSession(({ agent }, { to }) => {
      const workingDirectory =
        ctx.get('workingDirectory') ?? reportUnsupported(`the step \`cd\`: DSH ${version} has no workingDirectory`)
      return workingDirectory.set(agent, to).catch((/** @type {Error} */ error) => recordSkippedStep(error.message))
    }),
    command: withSession(async ({ agent }, { line }) => {
      const { result } = await Promise.resolve(
        ctx.get('commands')?.execute(agent, line, [], new AbortController().signal),
      ).then(
        (/** @type {any} */ outcome) => {
          if (!outcome) record('command_unknown', { line })
          return outcome ?? { result: { kind: 'error', text: 'unknown command' } }
        },
        (/** @type {any} */ error) => ({ result: { kind: 'error', text: String(error?.message ?? error) } }),
      )
      record('command', { session: agent.id, line, is_error: result.kind === 'error', answer: result.text ?? '' })
    }),
  }
}
