// Sends messages to dsh-sim. Events have the JSON form of the types in sim/trace.
import { getErrorAttribution, serializeError } from './attribution.js'
import { now } from './clock.js'
import { reportCoverage } from './coverage.js'
import { writeLine } from './protocol.js'

/** @param {unknown} payload */
export const sendMessage = (payload) => writeLine(1, { virtualTime: now(), payload })

/** Between a load failure and its leak check, nothing is recorded and no step completes. */
export const recording = { isPaused: false, pluginsWithSideEffects: new Set() }

/** @param {string} kind @param {object} fields */
export const record = (kind, fields) => void (recording.isPaused || sendMessage({ event: { [kind]: fields } }))

/** Records the first side effect of `plugin`. @param {{plugin?: string}} attribution */
export function recordSideEffect({ plugin }) {
  if (!plugin || recording.pluginsWithSideEffects.has(plugin)) return
  recording.pluginsWithSideEffects.add(plugin)
  record('side_effect', { plugin })
}

/** @param {string} kind @param {object} fields @param {object} attribution */
export const recordObservation = (kind, fields, attribution = {}) =>
  record('observation', { attribution, observation: { [kind]: fields } })

/** @param {string} kind @param {unknown} error @param {object} fields @param {string} [plugin] */
export const recordFailure = (kind, error, fields = {}, plugin) =>
  recordObservation(
    kind,
    { ...fields, error: serializeError(error) },
    { ...getErrorAttribution(error), ...(plugin && { plugin }) },
  )

/** @param {string} reason Why a step had no effect. */
export const recordSkippedStep = (reason) => record('step_skipped', { action: '', reason })

/** Ends the run. dsh-sim removes its remaining processes and files. @returns {never} */
export function stopRun() {
  reportCoverage()
  sendMessage('stopped')
  return process.exit()
}

/** @param {string} api The operation that a real run does not support. @returns {never} */
export function reportUnsupported(api) {
  recordObservation('unsupported', { api }, getErrorAttribution(new Error()))
  return stopRun()
}
