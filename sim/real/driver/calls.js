// Numbers the tool calls of each turn, and records them and their results.
import { record } from './report.js'

/** @typedef {{id?: string, tool: string, arguments: string}} Call */
/** @typedef {{is_error: boolean, code?: string, text: string}} Result */

/** @param {any[]} content */
export const joinText = (content) =>
  typeof content === 'string'
    ? content
    : (content ?? []).map((block) => (block.type === 'text' ? block.text : `[${block.type} content]`)).join('\n')

/**
 * A `run_code` call that only wraps a reply's calls is omitted from the trace. Its nested calls are recorded as if
 * the model had made them directly, so that one scenario describes both kinds of preset.
 */
export class CallLog {
  /** @type {Map<string, Map<string, number>>} For each session, the number in this turn of each call id. */
  #turns = new Map()
  /** @type {Map<string, Call[]>} By the id of each wrapping `run_code` call: its calls that have not started. */
  #unstarted = new Map()

  /** @param {string} session */
  startTurn(session) {
    this.#turns.set(session, new Map())
  }

  /** @param {string} session @param {string} id */
  find(session, id) {
    const call = this.#turns.get(session)?.get(id)
    return call === undefined ? undefined : { session, call }
  }

  /** @param {string} id */
  isWrapper(id) {
    return this.#unstarted.has(id)
  }

  /** @param {string} wrapperId @param {Call[]} calls */
  expectNestedCalls(wrapperId, calls) {
    this.#unstarted.set(wrapperId, [...calls])
  }

  /** @param {string} session @param {string} id @param {string} tool @param {string} text Its arguments. */
  recordCall(session, id, tool, text) {
    if (this.isWrapper(id)) return
    const callNumbersById = this.#turns.getOrInsert(session, new Map())
    callNumbersById.set(id, callNumbersById.size + 1)
    record('called', { ...this.find(session, id), tool, arguments: text })
  }

  /** @param {string} session @param {string} wrapperId @param {string} id @param {string} tool */
  recordNestedCall(session, wrapperId, id, tool) {
    const calls = this.#unstarted.get(wrapperId) ?? []
    const index = calls.findIndex((call) => call.tool === tool)
    if (index < 0) return
    this.#recordUnstarted(session, calls.splice(0, index))
    this.recordCall(session, id, tool, /** @type {Call} */ (calls.shift()).arguments)
  }

  /** @param {string} session @param {string} id @param {Result} result */
  recordResult(session, id, result) {
    const call = this.find(session, id)
    if (call) record('result', { ...call, ...result })
    this.#recordUnstarted(session, this.#unstarted.get(id)?.splice(0) ?? [], result.is_error ? result : undefined)
  }

  /** @param {string} session @param {Call[]} calls @param {Result} [failure] The error of their `run_code` call. */
  #recordUnstarted(session, calls, failure) {
    for (const { id = '', tool, arguments: text } of calls) {
      const unknownToolResult = { is_error: true, code: 'UNKNOWN_TOOL', text: `Error: unknown tool "${tool}"` }
      this.recordCall(session, id, tool, text)
      this.recordResult(session, id, failure ?? unknownToolResult)
    }
  }
}
