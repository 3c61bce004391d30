// Records the observations for the rule `session-log-invalid`.
import { getErrorAttribution } from './attribution.js'
import { importDsh } from './modules.js'
import { record, sendMessage } from './report.js'

const { KNOWN_SESSION_EVENT_TYPES } = await importDsh('dsh-session')

/** @type {Map<string, object>} By session: the plugin that last appended a message itself, until the next request. */
const lastMessageWriterBySession = new Map()

/** Must be called synchronously from `append`, whose caller it finds on the stack. @param {any} session @param {any} event */
export function observeLogEntry(session, { type: kind, data, ignorable, surfaceOp }) {
  if (kind === 'assistant/chunk') return
  const isKnown = KNOWN_SESSION_EVENT_TYPES?.has(kind) !== false || ignorable === true
  const isCompaction = kind.startsWith('compaction/')
  // A stack trace is expensive, and DSH itself appends the other entries.
  const attribution = !isKnown || surfaceOp || isCompaction ? getErrorAttribution(new Error()) : {}
  if (surfaceOp && attribution.plugin) lastMessageWriterBySession.set(session.id, attribution)
  const isReplacement = surfaceOp instanceof Object
  const logEntry = { session: session.id, attribution, kind, isKnown, isReplacement }
  if (isCompaction || /^(turn|user)\//.test(kind)) Object.assign(logEntry, { data })
  if (isCompaction) {
    const { nodes } = session.surface
    const startsWithSystemMessage = session.deriveMessages()[0]?.role === 'system'
    Object.assign(logEntry, { surface: [nodes, startsWithSystemMessage ? nodes[0] : null] })
  }
  sendMessage({ logEntry })
}

/** See `HistoryMessage` in sim/trace. @param {any} message @returns {unknown[]} */
function summarizeMessage({ role, content, toolCallId }) {
  if (role === 'system' || role === 'developer') return []
  /** @param {string} type @param {string} key */
  const listContentBlockIds = (type, key) =>
    [content].flat().flatMap((block) => (block?.type === type ? block[key] : []))
  if (role === 'assistant') return [{ assistant: { call_ids: listContentBlockIds('tool-call', 'id') } }]
  const toolResultCallIds = toolCallId ? [toolCallId] : listContentBlockIds('tool-result', 'toolCallId')
  return toolResultCallIds.length === 0 ? ['user'] : toolResultCallIds.map((id) => ({ tool_result: { call_id: id } }))
}

/** Records the messages of `request`, if a plugin wrote to the conversation since the last one. @param {any} request */
export function recordRequestHistory({ sessionId, messages }) {
  const attribution = lastMessageWriterBySession.get(sessionId)
  if (lastMessageWriterBySession.delete(sessionId))
    record('request_history', { attribution, messages: messages.flatMap(summarizeMessage) })
}
