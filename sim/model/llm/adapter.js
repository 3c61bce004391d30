// The innermost stream of a model call. As in DSH, it ends with a failure chunk and never throws.

/** @param {() => Promise<object[]>} reply */
async function* streamScripted(reply) {
  for (const chunk of await reply()) yield chunk
}

/** Only a `HarnessError` passes its code to a failure. @param {object | null} error @returns {boolean} */
const isHarnessError = (error) =>
  error !== null && (error.constructor?.name === 'HarnessError' || isHarnessError(Object.getPrototypeOf(error)))

/** @param {any} error */
function toFailure(error) {
  const message = (error instanceof Error ? error.message : String(error)) || 'LLM adapter failed'
  if (!(error instanceof Error)) return { message, code: 'UNKNOWN' }
  const { code, failure } = /** @type {any} */ (error)
  if (failure?.message && failure.code && failure.code === code) return failure
  return { message, code: isHarnessError(error) ? code : 'UNKNOWN' }
}

/**
 * @param {{signal?: AbortSignal}} options
 * @param {{stream(options: object): AsyncIterable<object>} | undefined} adapter A plugin's, if it serves the provider.
 * @param {() => Promise<object[]>} reply
 */
async function* stream(options, adapter, reply) {
  try {
    for await (const chunk of adapter ? adapter.stream(options) : streamScripted(reply)) yield chunk
  } catch (error) {
    const failure = toFailure(error)
    const kind = options.signal?.aborted || failure.code === 'ABORTED' ? 'aborted' : 'error'
    yield { type: 'finish', reason: { kind, failure } }
  }
}

export default () => stream
