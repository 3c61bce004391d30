// The plugin that `dsh-sim conform --random` runs. Its config is a list of operations, each `{verb: details}`.
// It logs each event payload, so that the hosts are compared on those too. It has no module-level state.
import { execFile } from 'node:child_process'
import { appendFile, readFile } from 'node:fs/promises'

export const name = 'probe'
export const inject = ['agents', 'commands', 'subprocess', 'systemPrompt', 'tools']

/** @typedef {{agent?: any, exec?: any}} OperationContext Where an operation runs. */

/** @param {string} text */
const toTextBlocks = (text) => [{ type: 'text', text }]
const TEXT = {
  schema: { type: 'string' },
  render: (/** @type {unknown} */ _, /** @type {string} */ text) => toTextBlocks(text),
}

const ERROR_INFO = { name: 'ProbeError', code: 'PROBE' }

/** The order of a search's results differs from run to run. @param {{name: string}} exec */
const isSearch = ({ name }) => name === 'grep' || name === 'glob'

/** @param {any} message */
const summarizeMessage = ({ role, source, content }) => [
  role,
  source.kind,
  content.map((/** @type {any} */ block) => block.type),
]

/** The logged summary of an entry in a session's log. @param {string} type @param {number} seq @param {any} data */
function summarizeLogEntry(type, seq, data) {
  if (type === 'tool/result') return [type, seq, data.turn, data.step, data.error, summarizeMessage(data.message)]
  // The model has its own wording of the prompt.
  if (type === 'system/message') return [type, seq, data.turn, data.step, summarizeMessage(data.message)]
  if (type === 'tool/ptc-dispatch') return [type, seq, data.subCallId, data.error, Object.keys(data).sort()]
  if (type === 'request/header') return [type, seq, data.reason, data.header.config]
  return [type, seq, data]
}

/** A `JSON.stringify` replacer that omits times, which are not compared. @param {string} key @param {unknown} value */
const omitTimes = (key, value) => (/^(at|dt|time0?|startedAt|finishedAt)$/.test(key) ? undefined : value)

/** @param {unknown} value */
const serialize = (value) => JSON.stringify(value, omitTimes)

/** Counts microtasks. `read` returns the count since the last call, or nothing after the counter has expired. */
function createMicrotaskCounter() {
  const LENGTH = 60
  let jobs = 0
  let readings = 0
  const count = () => void (++jobs < LENGTH && queueMicrotask(count))
  queueMicrotask(count)
  return {
    read() {
      if (jobs >= LENGTH) return undefined
      const reading = `#${++readings} after ${jobs} jobs`
      jobs = 0
      return reading
    },
  }
}

/**
 * @param {any} ctx
 * @param {{setup: any[], listMethod?: string, findMethod?: string}} config The methods are those of `tools`.
 */
export function apply(ctx, { setup, listMethod = 'schemas', findMethod = 'get' }) {
  // Read now, since an operation may outlast the plugin.
  const { agents, logger, subprocess, systemPrompt, tools } = ctx
  /** @type {Map<string, () => void>} */
  const disposers = new Map()
  let messages = 0

  /** @type {ReturnType<typeof createMicrotaskCounter> | undefined} */
  let microtaskCounter

  /** @param {...unknown} values */
  function logValues(...values) {
    const reading = microtaskCounter?.read()
    if (reading) values.unshift(reading)
    logger.info('%s', values.map(serialize).join(' '))
  }
  /** @param {string} text */
  const message = (text) => ({
    id: `${text}-${++messages}`,
    role: 'user',
    content: toTextBlocks(text),
    source: { kind: 'plugin', plugin: name },
  })
  /** @param {{own?: boolean}} details @param {OperationContext} operationContext */
  const scope = ({ own }, { agent }) => (own && agent ? agent.ctx : ctx)

  /**
   * Stays synchronous until an operation waits: a listener's throw and its rejection differ.
   * @param {any[]} list @param {OperationContext} operationContext @returns {any} The last value that an operation gave.
   */
  function run(list, operationContext, /** @type {unknown} */ last = undefined) {
    if (list.length === 0) return last
    const [[verb, details]] = Object.entries(list[0])
    const value = operations[verb](details, operationContext)
    const runRemaining = (/** @type {unknown} */ settled) => run(list.slice(1), operationContext, settled ?? last)
    return value instanceof Promise ? value.then(runRemaining) : runRemaining(value)
  }

  /** For each event: the agent and call that it is about, and its logged summary. @type {Record<string, (...args: any[]) => [OperationContext, unknown]>} */
  const EVENTS = {
    'agent/created': ({ agent }) => [{ agent }, agent.session.header.cwd],
    'agent/disposed': ({ agent }) => [{ agent }, agents.list().length],
    'agent/session-start': ({ agent, source }) => [{ agent }, source],
    'agent/inbox/inserted': ({ agent, message }) => [{ agent }, [message.source, agent.inbox.hasPending]],
    'agent/inbox/discarded': ({ agent, message }) => [{ agent }, message.content],
    'session/disposed': (session) => [{}, session.id],
    'llm/stream': ({ sessionId, messages }) => [{ agent: agents.get(sessionId) }, messages.map(summarizeMessage)],
    'agent/status': ({ agent, status }) => [{ agent }, status],
    'agent/error': ({ agent, turn, step, error }) => [{ agent }, [turn, step, error.message]],
    'agent/inbox/claimed': ({ agent, turn, message }) => [{ agent }, [turn, message.content]],
    'agent/pre-step': ({ agent, turn, step, messages }) => [{ agent }, [turn, step, messages.length]],
    'agent/request': ({ agent, turn, step }) => [{ agent }, [turn, step]],
    'agent/request-error': ({ agent, failure, retryPolicy }) => [{ agent }, [failure, retryPolicy]],
    'agent/request-finish': ({ agent, turn, step, config, reason, usage, retryPolicy }) => [
      { agent },
      [turn, step, config, reason, usage, retryPolicy],
    ],
    'agent/assistant-stream': ({ agent, frame }) => [{ agent }, [frame.type, frame.chunk?.type, frame.outcome?.kind]],
    'agent/paused': ({ agent }) => [{ agent }, agent.status],
    'agent/resumed': ({ agent, cancelled }) => [{ agent }, cancelled],
    'working-directory/access': ({ agent, path }) => [{ agent }, path],
    'agent/turn-stopping': ({ agent, turn }) => [{ agent }, turn],
    'system-prompt/assemble': (assembly, { agent }) => [
      { agent },
      [assembly.tools ?? [], assembly.sections, assembly.contexts].map(names),
    ],
    'session/event': (session, { type, seq, data }) => [
      { agent: agents.get(session.id) },
      summarizeLogEntry(type, seq, data),
    ],
    'tools/pre-execute': (exec) => [
      { agent: exec.agent, exec },
      [exec.name, exec.arguments, exec.callId, exec.rootCallId, Object.keys(exec).sort().join()],
    ],
    'tools/ptc-dispatch-log': ({ agent, subCallId, name, isError }) => [{ agent }, [subCallId, name, isError]],
    'tools/execute': (exec) => [{ agent: exec.agent, exec }, [exec.name, exec.signal.aborted]],
    'tools/post-execute': (exec, result) => [
      { agent: exec.agent, exec },
      [exec.name, result.isError, result.error?.info],
    ],
    'tools/result': (exec, result) => [
      { agent: exec.agent, exec },
      [exec.name, Object.keys(result).sort(), result.error, isSearch(exec) || result.meta],
    ],
  }

  /** @param {{name: string}[]} items */
  const names = (items) => items.map((item) => item.name).join()

  /** @type {Record<string, (...args: any[]) => unknown>} What a waterfall's listener can answer, given the inner answer. */
  const ANSWERS = {
    deny: () => ({ kind: 'deny', reason: 'the probe says no' }),
    denyWithInfo: () => ({ kind: 'deny', reason: 'the probe says no', info: ERROR_INFO }),
    cancelCall: () => ({ kind: 'cancel' }),
    blockWithInfo: () => ({ kind: 'block', feedback: toTextBlocks('blocked by the probe'), info: ERROR_INFO }),
    ask: () => ({ kind: 'ask', reason: 'the probe asks' }),
    block: () => ({ kind: 'block', feedback: toTextBlocks('blocked by the probe') }),
    replace: () => ({ kind: 'accept', content: toTextBlocks('replaced by the probe') }),
    revalue: () => ({ kind: 'accept', value: 'a new value' }),
    addContext: async (next) => ({ ...(await next()), additionalContexts: [message('added context')] }),
    addMessage: async (next) => {
      const decision = await next()
      return decision.messages?.length
        ? { ...decision, messages: [...decision.messages, message('added message')] }
        : decision
    },
    reject: () => ({ kind: 'reject' }),
    retry: () => ({ kind: 'retry' }),
    twice: (next) => next().then(next),
    assembleAgain: (_next, _assembly, context) => systemPrompt.assemble(context),
    abortSoon: (next, exec) => {
      const { signal } = exec
      exec.signal = AbortSignal.timeout(4)
      return next().finally(() => (exec.signal = signal))
    },
    async *trickle(next) {
      for await (const chunk of next()) yield await operations.sleep(1, {}).then(() => chunk)
      yield { type: 'usage', usage: { inputTokens: 3, outputTokens: 2 } }
    },
    otherModel: async (next) => ({ ...(await next()), model: 'other', maxTokens: 99 }),
    dropSection: async (next) => {
      const assembly = await next()
      return { ...assembly, sections: assembly.sections.slice(1) }
    },
    dropTool: async (next) => {
      const assembly = await next()
      return { ...assembly, tools: assembly.tools.slice(1) }
    },
  }

  /** @type {Record<string, (details: any, operationContext: OperationContext) => any>} */
  const operations = {
    give: (value) => value,
    throw(text) {
      throw new Error(text)
    },
    /** Logs the error of operations that may fail. */
    attempt(list, operationContext) {
      const caught = (/** @type {any} */ error) => logValues('caught', error.message)
      try {
        const value = run(list, operationContext)
        return value instanceof Promise ? value.catch(caught) : value
      } catch (error) {
        caught(error)
      }
    },
    sleep: (millis) => new Promise((resolve) => setTimeout(resolve, millis)),
    /** Sleeps, until the call's signal aborts. */
    work: (millis, { exec }) =>
      new Promise((resolve, reject) => {
        setTimeout(resolve, millis)
        exec.signal.addEventListener('abort', () => reject(new Error('the probe stopped')))
      }),

    /** Acts the first `times` that it receives the event, about `tool` if that is given. */
    on({ event, tool, times, prepend, first = [], answer, ...where }, operationContext) {
      const listener = (/** @type {any[]} */ ...args) => {
        const [about, shown] = EVENTS[event](...args)
        const next = typeof args.at(-1) === 'function' ? args.at(-1) : () => {}
        logValues(event, about.agent?.id, shown)
        if ((tool && about.exec?.name !== tool) || times-- <= 0) return next()
        const done = run(first, about)
        const respond = () => (answer ? ANSWERS[answer](next, ...args) : next())
        return done instanceof Promise ? done.then(respond) : respond()
      }
      scope(where, operationContext).on(event, listener, { prepend })
    },
    effect(list, operationContext) {
      scope({ own: true }, operationContext).effect(() => () => run(list, operationContext))
    },

    register({ name, safe, timeoutMs, body, finalize, project, guidance, ...where }, operationContext) {
      const definition = {
        name,
        description: `The probe's ${name}.`,
        parameters: { type: 'object', properties: { n: { type: 'number' } } },
        output: TEXT,
        execute: (/** @type {unknown} */ _, /** @type {any} */ exec) => run(body, { agent: exec.agent, exec }),
        isConcurrencySafe: (/** @type {any} */ args) => (safe === 'odd' ? args.n % 2 === 1 : safe),
        ...(timeoutMs && { timeoutMs }),
        ...(finalize && { finalizeContent: () => toTextBlocks('finalized') }),
        ...(project && { projectContent: () => toTextBlocks('projected') }),
        ...(guidance && { guidance }),
      }
      disposers.set(name, scope(where, operationContext).tools.register(definition))
    },
    unregister: (name) => void disposers.get(name)?.(),
    /** Edits the registered definition. */
    mark: (name, { agent }) =>
      void Object.assign(tools[findMethod](name, agent) ?? {}, { isConcurrencySafe: () => true }),
    /** Registers a copy over it. */
    shadow(name, operationContext) {
      const original = tools[findMethod](name, operationContext.agent)
      if (original)
        disposers.set(
          name,
          scope({ own: true }, operationContext).tools.register({ ...original, isConcurrencySafe: () => true }),
        )
    },
    restrict: (filter, operationContext) =>
      void disposers.set('restriction', scope({ own: true }, operationContext).tools.restrict(filter)),
    guard: ({ tool, hasInfo, ...where }, operationContext) =>
      void scope(where, operationContext).tools.guard((/** @type {any} */ exec) =>
        exec.name !== tool ? undefined : hasInfo ? { reason: 'guarded', info: ERROR_INFO } : 'guarded',
      ),
    checkGuards: (_, { exec }) => void (exec && logValues('guards', tools.checkGuards(exec))),
    section: ({ own, ...section }, operationContext) =>
      void scope({ own }, operationContext).systemPrompt.section(section),
    context: ({ own, ...context }, operationContext) =>
      void scope({ own }, operationContext).systemPrompt.context(context),
    view: (_, { agent }) => logValues('view', agent?.id, names(tools[listMethod](agent)), agent?.status),
    /** Logs the `meta` of each result so far, unless it is that of a search with several. */
    recall(member, { agent }) {
      for (const { type, data } of (member === 'events' ? agent?.session.events : agent?.session[member]()) ?? [])
        if (type === 'tool/result') logValues('recall', agent.id, data.meta?.total > 1 ? data.meta.total : data.meta)
    },

    send: (how, { agent }) => void agent?.[how](message(how)),
    cancel: (keepInbox, { agent }) => void agent?.cancel({ kind: 'hook', reason: 'probe' }, { keepInbox }),
    /** If the agent has this status, each log line includes a microtask count until the counter expires. */
    measure: (status, { agent }) =>
      void (microtaskCounter = agent?.status === status ? createMicrotaskCounter() : microtaskCounter),
    maintain: (list, { agent }) => void agent?.runMaintenance(() => run(list, { agent })),
    command: (list) =>
      void ctx.commands.register({
        name: 'probe',
        description: 'Runs operations.',
        handler: async (/** @type {any} */ { agent, rawInput }) => ({
          kind: 'success',
          text: `${rawInput}: ${await run(list, { agent })}`,
        }),
      }),
    /** Has a subagent of its own answer one message. */
    async delegate(_, { agent, exec }) {
      const options = {
        sessionId: `${agent.id}-${exec.arguments.n}`,
        meta: { parentSession: agent.id },
        agentOptions: agent.options,
      }
      const child = await agent.ctx.agents.create(options)
      child.agent.followup(message('delegated'))
      await child.agent.whenIdle()
      await child.dispose()
    },
    conclude: (_, { exec }) => void exec.concludeTurn(),
    defer: (_, { exec }) => void exec.deferContext(message('deferred')),
    async call({ tool, args }, { agent, exec }) {
      const { callId, signal, token } = exec
      const result = await tools.execute({
        callId: `${callId}/1`,
        name: tool,
        arguments: args,
        agent,
        signal,
        parent: token,
      })
      return JSON.stringify([result.isError, result.error])
    },
    async batch({ calls, maxParallelToolCalls, hasStep }, { agent, exec }) {
      const { results, additionalContexts, concluded } = await tools.execute({
        calls: calls.map((/** @type {any} */ [name, args], /** @type {number} */ index) => ({
          type: 'tool-call',
          id: `${exec.callId}/${index}`,
          name,
          arguments: JSON.stringify(args),
        })),
        agent,
        signal: exec.signal,
        maxParallelToolCalls,
        ...(hasStep && { toolStep: exec.toolStep }),
      })
      const errors = results.map((/** @type {any} */ { callId, result }) => [callId, result.error])
      return serialize([errors, additionalContexts.length, concluded])
    },

    changeDirectory: (path, { agent }) => ctx.get('workingDirectory').set(agent, path),
    async runShell(request, { exec }) {
      const shell = ctx.get('shell')
      const execution = await shell.execute(shell.resolve({ ...request, signal: exec.signal }))
      return serialize([await execution.result(), execution.status, execution.readOutput()])
    },
    /** Starts a job that ends after `duration`, and waits for it for at most `timeout`. */
    async runJob({ duration, timeout }, { agent }) {
      const jobs = ctx.get('jobs')
      const detachController = jobs.attachController('probe')
      const unsubscribe = jobs.events.subscribe({ owner: agent.id }, (/** @type {any} */ event) =>
        logValues('job', event.type, event.job?.status, event.cause),
      )
      try {
        const id = jobs.start({
          kind: 'probe',
          label: 'a job',
          owner: agent.id,
          run(/** @type {any} */ job) {
            const { promise: done, resolve } = Promise.withResolvers()
            job.append('started\n')
            setTimeout(resolve, duration, { status: 'completed', result: 'finished' })
            return { done, cancel: () => resolve({ status: 'killed' }) }
          },
        })
        const view = await jobs.wait(id, timeout, agent.id)
        return serialize([view, jobs.read(id, agent.id), jobs.kill(id, agent.id, 'no longer needed')])
      } finally {
        unsubscribe()
        detachController()
      }
    },
    /** Registers a projection that counts the session's results, and reads it. */
    async countResults(_, { agent }) {
      const projections = ctx.get('sessionProjections')
      await projections.register({
        key: 'probe',
        stateVersion: 1,
        stateSchema: { parse: (/** @type {unknown} */ state) => state },
        init: (/** @type {any} */ header) => ({ session: header.id, count: 0 }),
        apply: (/** @type {any} */ state, /** @type {any} */ { type }) =>
          type === 'tool/result' ? { ...state, count: state.count + 1 } : state,
      })
      return serialize(projections.stateOf(agent.session, 'probe'))
    },
    updateSettings: (namespace) => ctx.get('settings').update(namespace, { limit: 1 }),

    async spawn({ argv, input, maxBytes, graceMs, stopAfter, heedsSignal }, { agent, exec }) {
      const stdio = { stdin: input ? { data: input } : 'ignore', stdout: { maxBytes }, stderr: { maxBytes } }
      const cwd = agent.session.header.cwd ?? '.'
      const child = subprocess.spawn({
        argv,
        cwd,
        stdio,
        graceMs,
        env: { EXTRA: 'x' },
        ...(heedsSignal && { signal: exec.signal }),
      })
      setTimeout(() => child.terminate(), stopAfter)
      const outcome = await child.done
      return JSON.stringify([outcome, child.collected.stdout.readFrom(0), child.collected.stderr.readFrom(0)])
    },
    /** Talks to a server through pipes, and closes its input after the first answer. */
    async converse({ argv, input, stopAfter }) {
      const child = subprocess.spawn({
        argv,
        cwd: '.',
        stdio: { stdin: 'pipe', stdout: 'pipe', stderr: 'inherit' },
        graceMs: 5,
      })
      let received = ''
      child.stdin?.on('error', () => {}).write(input)
      child.stdout
        ?.setEncoding('utf8')
        .on('data', (/** @type {string} */ text) => (received += text).endsWith('\n') && child.stdin.end())
      setTimeout(() => child.terminate(), stopAfter)
      return JSON.stringify([await child.done, received, await child.waitForExit()])
    },
    execFile: ({ program, timeout }) =>
      new Promise((resolve) => {
        execFile(program, ['x'], { timeout, killSignal: 'SIGKILL' }, (error, ...output) =>
          resolve(JSON.stringify([error?.message, error, output])),
        )
      }),
    async append(path, { agent }) {
      const file = `${agent.session.header.cwd ?? '.'}/${path}`
      await appendFile(file, '')
      return (await readFile(file, 'utf8')).slice(0, 20)
    },
    resolve: (program) => subprocess.resolveExecutable(program),
  }

  return Promise.resolve(run(setup, {})).then(() => {})
}
