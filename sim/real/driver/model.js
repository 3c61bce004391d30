// The mocks that DSH calls: the model, the user who approves calls, and the network.
import { joinText } from './calls.js'
import { waitOrAbort } from './clock.js'
import { importDsh } from './modules.js'
import { listRequestTools, wrapCallsInRunCode } from './ptc.js'
import { record, reportUnsupported } from './report.js'
import { runState } from './run-state.js'
import { recordRequestHistory } from './session-log.js'

const { LlmAdapter, isAgentLoopRequest } = await importDsh('dsh-llm')

export const ROUTE = { provider: 'scripted', model: 'scripted' }

/** @typedef {{text?: string, calls: import('./calls.js').Call[], error?: object}} Reply */
/** @typedef {{replies: Reply[], approvals: string[]}} Script */

/** @type {Reply} */
const DEFAULT_REPLY = { text: 'done', calls: [] }

/** From 0.2 on an adapter may get a copy of the loop's request, which only its fields identify. @param {any} request */
const isLoopRequest = (request) => isAgentLoopRequest(request) || Boolean(request.toolHistory && !request.purpose)

/**
 * The system prompt that is in effect. From 0.2 on it is among the messages, and from 0.2.3 on each system message
 * holds only the sections that changed.
 * @param {any} request @returns {string}
 */
function getSystemPrompt({ system, messages }) {
  const updates = messages.filter((/** @type {any} */ { role }) => role === 'system')
  if (!updates.at(-1)?.source?.sections) return system ?? joinText(updates.at(-1)?.content ?? [])
  const sections = new Map()
  for (const { source, content } of updates) {
    if (source.reset) sections.clear()
    for (const { name, order = 0, contentIndex } of source.sections ?? [])
      sections.set(name, { name, order, text: content[contentIndex]?.text })
  }
  return [...sections.values()]
    .sort((a, b) => a.order - b.order || (a.name < b.name ? -1 : 1))
    .flatMap(({ text }) => text || [])
    .join('\n\n')
}

/** @param {any} request */
const recordPluginRequest = ({ model, system, messages }) =>
  record('model_request', {
    request: {
      model: String(model ?? ''),
      system: String(system ?? ''),
      messages: JSON.stringify(messages ?? []),
    },
  })

/**
 * @param {import('./dsh.js').Dsh} dsh
 * @param {Reply[]} pluginReplies For the requests that plugins make themselves.
 * @param {boolean} hasDefaultStub Whether those requests may outnumber `pluginReplies`.
 */
export function mockModel({ ctx, takeLatency, callLog, requireTool }, pluginReplies, hasDefaultStub) {
  /** @type {Map<string, Script>} By the id of the message that starts the turn. */
  const pendingScripts = new Map()
  /** @type {Map<string, Script>} By session. */
  const activeScripts = new Map()
  /** Numbers the calls in script order, including those that are never made. @param {Reply[]} replies @param {number} callCount */
  function assignCallIds(replies, callCount) {
    for (const call of replies.flatMap((reply) => reply.calls)) call.id = `call_${++callCount}`
    runState.callCount = Math.max(runState.callCount, callCount)
  }
  assignCallIds(pluginReplies, 0)
  pluginReplies.splice(0, runState.pluginRequestCount)

  ctx.on('agent/inbox/claimed', (/** @type {any} */ { agent, message }) => {
    const script = pendingScripts.get(message.id)
    if (script) activeScripts.set(agent.id, script)
  })
  ctx.on('session/event', (/** @type {any} */ session, /** @type {any} */ { type }) => {
    if (type === 'turn/end') activeScripts.delete(session.id)
  })
  // Like DSH's own listener for the user's interface, it is added before the plugins load, and never calls `next`.
  ctx.on('approval/request', (/** @type {any} */ { agent }) =>
    Promise.resolve().then(() => activeScripts.get(agent.id)?.approvals.shift() ?? 'unavailable'),
  )

  class ScriptedAdapter extends LlmAdapter {
    /** @param {any} request @returns {AsyncGenerator<object, unknown, unknown>} */
    async *stream(request) {
      const { sessionId: session, signal } = request
      const isFromLoop = isLoopRequest(request)
      const toolSchemas = listRequestTools(request).map((tool) => ({ name: tool.name, json: JSON.stringify(tool) }))
      if (isFromLoop) record('request', { session, tools: toolSchemas, prompt: getSystemPrompt(request) })
      else recordPluginRequest(request)
      if (!isFromLoop && pluginReplies.length === 0 && !hasDefaultStub)
        reportUnsupported("a plugin's own model call that `llm` does not script")
      if (isFromLoop) recordRequestHistory(request)
      else runState.pluginRequestCount++
      const reply = (isFromLoop ? activeScripts.get(session)?.replies : pluginReplies)?.shift() ?? DEFAULT_REPLY
      for (const { tool } of reply.calls)
        if (isFromLoop && !toolSchemas.some(({ name }) => name === tool)) requireTool(tool)
      await waitOrAbort(takeLatency('model'), signal).then(() => signal?.throwIfAborted())
      if (reply.error) {
        yield { type: 'finish', reason: { kind: 'error', failure: reply.error } }
        return
      }
      let index = 0
      if (reply.text != null) {
        yield { type: 'block-start', index, blockType: 'text' }
        yield { type: 'text-delta', index, text: reply.text }
        yield { type: 'block-end', index: index++, block: { type: 'text', text: reply.text } }
      }
      for (const { id, tool: name, arguments: text } of wrapCallsInRunCode(request, reply.calls, callLog)) {
        yield { type: 'block-start', index, blockType: 'tool-call' }
        yield { type: 'tool-call-delta', index, id, name, argumentsDelta: text }
        yield { type: 'block-end', index: index++, block: { type: 'tool-call', id, name, arguments: text } }
      }
      yield { type: 'finish', reason: { kind: reply.calls.length > 0 ? 'tool-calls' : 'stop' } }
    }
  }
  ctx.llm.registerAdapter([ROUTE.provider, 'deepseek-official', 'deepseek'], new ScriptedAdapter())

  return (/** @type {string} */ messageId, /** @type {Script} */ script) => {
    assignCallIds(script.replies, runState.callCount)
    pendingScripts.set(messageId, script)
  }
}

/** @param {Record<string, {status: number, headers: Record<string, string>, body: string, duration: number}>} replies */
export function mockNetwork(replies) {
  globalThis.fetch = async (input, init) => {
    const request = new Request(input, init)
    const { url, signal, method } = request
    const body = request.body ? await request.text() : ''
    signal.throwIfAborted()
    record('http_request', { method, url, headers: [...request.headers], body })
    const matchesUrl = (/** @type {string} */ key) =>
      key.endsWith('*') ? url.startsWith(key.slice(0, -1)) : URL.parse(key)?.href === url
    const reply =
      replies[Object.keys(replies).find(matchesUrl) ?? reportUnsupported(`a fetch of ${url}, which \`http\` lacks`)]
    await waitOrAbort(reply.duration, signal)
    signal.throwIfAborted()
    return new Response(reply.body || null, reply)
  }
}
