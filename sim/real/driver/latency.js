// Applies the scenario's `latency` to the built-in tools and the model.
import { findCallingPlugin } from './attribution.js'
import { waitOrAbort } from './clock.js'
import { importDsh } from './modules.js'
import { runState } from './run-state.js'

const { symbols } = await importDsh('cordis')

/**
 * Delays the execution of a built-in tool. `tool` is mutated, since the spill policy compares definitions by identity.
 * @param {any} tool @param {() => number} getLatency
 */
function delayTool(tool, getLatency) {
  const { execute } = tool
  /** @param {unknown} args @param {any} exec */
  tool.execute = (args, exec) => {
    // Invalid arguments take no time, and no microtask of the driver's. A tool that has validated its arguments reads
    // `exec` at once or, if it changes a file, `sandbox_permissions`. A trial call is aborted at that read.
    let areArgumentsValid = false
    const abortValidationCall = () => {
      areArgumentsValid = true
      throw new Error('the trial call has validated its arguments')
    }
    const get = (/** @type {any} */ target, /** @type {string} */ key) =>
      key === 'sandbox_permissions' ? abortValidationCall() : target[key]
    // `bash` asks where it runs before it validates.
    const validationExecStub = new Proxy(
      {},
      { get: (_, key) => (key === 'host' || key === 'environment' ? undefined : abortValidationCall()) },
    )
    const changesFile = ['write', 'edit', 'apply_patch'].includes(tool.name) && args instanceof Object
    const trial = execute(changesFile ? new Proxy(args, { get }) : args, validationExecStub)
    if (!areArgumentsValid) return trial
    trial.catch(() => {})
    const delay = waitOrAbort(getLatency(), exec.signal)
    // A command has a duration of its own, and takes the longer of the two.
    return tool.name === 'bash' ? execute(args, exec).finally(() => delay) : delay.then(() => execute(args, exec))
  }
}

/** @param {any} ctx @param {Record<string, number[]>} latencies The nth use of a name takes the nth value. */
export function applyLatencies(ctx, latencies) {
  const useCounts = runState.latencyUseCounts
  /** @param {string} name */
  function takeLatency(name) {
    useCounts[name] = (useCounts[name] ?? 0) + 1
    return latencies[name][Math.min(useCounts[name], latencies[name].length) - 1]
  }

  ctx.inject(['tools'], (/** @type {any} */ { tools }) => {
    const { register } = tools[symbols.original]
    tools.register = function (/** @type {any} */ definition, /** @type {unknown[]} */ ...rest) {
      const name = definition?.name
      const isBuiltIn = name !== 'model' && Object.hasOwn(latencies, name) && !findCallingPlugin()
      if (isBuiltIn) delayTool(definition, () => takeLatency(name))
      return register.call(this, definition, ...rest)
    }
  })
  return takeLatency
}
