// Records the plugin errors that DSH catches, and then logs or converts to a result.
import { getErrorAttribution, serializeError } from './attribution.js'
import { observeCall, wrapFunction } from './intercept.js'
import { recordObservation } from './report.js'

/** @type {WeakSet<object>} An error passes through each listener that encloses its origin. */
const recordedErrors = new WeakSet()

/**
 * @param {string} during @param {any} error
 * @param {import('./attribution.js').Attribution} fallback For a stack with no plugin frame.
 * @param {string | {tool: string}} callback See `CallbackKind` in sim/trace.
 */
export function recordCaughtError(during, error, fallback, callback = 'other') {
  if (recordedErrors.has(error)) return
  if (error instanceof Object) recordedErrors.add(error)
  const attribution = getErrorAttribution(error)
  recordObservation(
    'contained',
    { during, callback, error: serializeError(error) },
    attribution.plugin ? attribution : fallback,
  )
}

/**
 * Wraps a plugin's callback whose errors DSH catches, so that they are recorded. Any other value is returned as it is.
 * @param {unknown} callback @param {string} during @param {import('./attribution.js').Attribution} attribution
 */
export const observeCallback = (callback, during, attribution) =>
  typeof callback === 'function'
    ? wrapFunction(callback, (proceed) =>
        observeCall(proceed, ({ isRejected, value }) => isRejected && recordCaughtError(during, value, attribution)),
      )
    : callback
