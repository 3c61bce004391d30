// Converts DSH's session log and runtime events to trace events.
import { getErrorAttribution, findCallingPlugin } from './attribution.js'
import { joinText } from './calls.js'
import { DRAINED_PHASE } from './clock.js'
import { delayResult } from './files.js'
import { importDsh } from './modules.js'
import { findFiberPlugin } from './plugins.js'
import { record, recordObservation, recordFailure, reportUnsupported } from './report.js'
import { observeLogEntry } from './session-log.js'

const { Logger, symbols } = await importDsh('cordis')
const { LlmError } = await importDsh('dsh-llm')
const { TOOL_RUNTIME_SCHEDULER } = await importDsh('dsh-tools')
const pipeline = TOOL_RUNTIME_SCHEDULER ? undefined : await importDsh('dsh-tools/pipeline')
const dispatchInPipeline = pipeline?.ToolExecutionPipeline.prototype.dispatch

/** @param {string} session @param {{cwd: string}} change */
const recordDirectoryChange = (session, { cwd }) => record('moved', { session, to: cwd })

/** @param {any} ctx @param {import('./calls.js').CallLog} callLog */
export function observeDsh(ctx, callLog) {
  /** @type {Map<string, string>} The tool that each approval request is about. */
  const approvalTools = new Map()

  /** @type {Record<string, (session: string, data: any) => void>} */
  const sessionEventHandlers = {
    'turn/start'(session, { turn }) {
      callLog.startTurn(session)
      record('turn_started', { session, turn })
    },
    'user/message': (session, { source, content }) =>
      record('message', { session, from: source?.kind === 'user' ? 'user' : 'plugin', text: joinText(content) }),
    'assistant/message'(session, { message }) {
      const text = joinText(message.content.filter((/** @type {any} */ block) => block.type === 'text'))
      if (text) record('message', { session, from: 'model', text })
    },
    'tool/call': (session, { callId, name, arguments: text }) => callLog.recordCall(session, callId, name, text),
    'tool/ptc-dispatch-start': (session, { parentCallId, subCallId, name }) =>
      callLog.recordNestedCall(session, parentCallId, subCallId, name),
    'tool/result'(session, { message, error }) {
      // Before 0.2 the result is the one block of a user message.
      const { toolCallId, content, isError } = message.role === 'tool' ? message : message.content[0]
      callLog.recordResult(session, toolCallId, {
        is_error: Boolean(isError),
        code: error?.code,
        text: joinText(content),
      })
    },
    'working-directory/change': recordDirectoryChange,
    'workspace-root/change': recordDirectoryChange,
    'turn/end': (session, { reason }) =>
      record('turn_ended', { session, reason: reason.kind, detail: reason.error?.message ?? reason.reason?.kind }),
    'approval/asked': (_, { id, toolName }) => approvalTools.set(id, toolName),
    'approval/decided': (session, { id, outcome }) =>
      record('asked', { session, tool: approvalTools.get(id), answer: outcome }),
  }
  /** @param {any} session @param {any} event */
  function recordSessionLogEntry(session, event) {
    try {
      observeLogEntry(session, event)
      sessionEventHandlers[event.type]?.(session.id, event.data)
    } catch (error) {
      // DSH would only log this, and the trace would lack an event.
      reportUnsupported(`this DSH version's format of the session entry ${event.type} (${error})`)
    }
  }
  ctx.on('session/event', recordSessionLogEntry)
  // A disposed agent can still send model requests, but its session no longer emits `session/event`.
  ctx.on('session/disposed', (/** @type {any} */ session) => {
    const { append } = session
    session.append = (/** @type {unknown[]} */ ...args) => {
      const event = append.apply(session, args)
      recordSessionLogEntry(session, event)
      return event
    }
  })
  ctx.on('agent/error', (/** @type {any} */ { agent, error }) => {
    if (!(error instanceof LlmError)) recordFailure('turn_failed', error, { session: agent.id })
  })

  /** @type {WeakMap<object, object>} The plugin that registered each definition. */
  const toolRegistrants = new WeakMap()
  ctx.on('tools/result', (/** @type {any} */ exec, /** @type {any} */ { error, content, isError }) => {
    const { name: tool, agent, parent, callId } = exec
    // The log entry of a nested call's result may come after the start of the next call.
    if (parent && agent) {
      callLog.recordResult(agent.id, callId, { is_error: isError, code: error?.info?.code, text: joinText(content) })
    }
    const findToolRegistrant = () => toolRegistrants.get(exec.definition ?? ctx.tools.get(tool, agent))
    if (error?.info?.code === 'INVALID_TOOL_OUTPUT') {
      // The rule adds this prefix itself.
      const problem = error.message.replace(/^tool ".*?" returned invalid output: /, '')
      recordObservation('bad_tool_output', { tool, problem }, findToolRegistrant())
    }
    const isTruncated =
      /^(grep|glob)$/.test(tool) && joinText(content).includes('The complete result could not be saved')
    if (isTruncated && ctx.get('spillStore') && !parent) recordObservation('spill_lost', { tool }, findToolRegistrant())
  })

  // The log does not show who registers a tool, when a call holds a slot, or what is spilled.
  ctx.inject(['tools'], (/** @type {any} */ { tools }) => {
    const { register } = tools[symbols.original]
    tools.register = function (/** @type {object} */ definition, /** @type {unknown[]} */ ...rest) {
      const dispose = register.call(this, definition, ...rest)
      toolRegistrants.set(definition, getErrorAttribution(new Error()))
      return dispose
    }
    const scheduler = pipeline?.ToolExecutionPipeline.prototype ?? tools[TOOL_RUNTIME_SCHEDULER]
    const dispatch = dispatchInPipeline ?? scheduler.dispatch
    scheduler.dispatch = function (/** @type {any} */ exec) {
      const call = callLog.find(exec.agent?.id, exec.callId)
      if (call) record('dispatched', call)
      const result = dispatch.call(this, exec)
      if (call) result.then(() => record('settled', call))
      return result
    }
  })
  ctx.inject(['spillStore'], (/** @type {any} */ { spillStore }) => {
    const { saveText } = Object.getPrototypeOf(spillStore)
    spillStore.saveText = async function (/** @type {any} */ input) {
      // Concurrent saves complete in call order, whatever the disk does.
      const saved = await delayResult(saveText.call(this, input), 0, undefined, DRAINED_PHASE)
      if (callLog.isWrapper(input.source?.callId)) return saved
      const session = input.owner.sessionId
      record('spilled', {
        ...(callLog.find(session, input.source?.callId) ?? { session, call: 0 }),
        name: input.suggestedName,
        content: input.content,
      })
      return saved
    }
  })

  // A log line holds its fiber weakly, and a plugin may log after its unload.
  const fibers = new Set()
  ctx.on('internal/plugin', (/** @type {object} */ fiber) => void fibers.add(fiber))
  ctx.logger.exporter({
    levels: { default: 3 },
    /** @param {any} message */
    export(message) {
      const caller = findCallingPlugin(/Logger|^Proxy\.(error|warn|info|debug)/)
      if (!caller) return
      // An error's stack differs between engines.
      const args = message.args[0] instanceof Error ? ['%s', ...message.args] : message.args
      const plugin = findFiberPlugin(message.fiber.deref()) ?? caller
      record('log', { plugin, level: message.type, text: Logger.format({ maxLength: Infinity }, { ...message, args }) })
    },
  })
}
