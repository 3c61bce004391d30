// Observes tool calls: what a plugin's body throws or waits for, and whether a call outlives its abort.
import { resolve } from 'node:path'
import { now, schedule, SCENARIO_PHASE } from './clock.js'
import { recordCaughtError } from './caught-errors.js'
import { interceptMethod, observeResult, unwrapService } from './intercept.js'
import { findPendingOperation } from './operations.js'
import { recordObservation } from './report.js'
import { pendingWaits, trackWait } from './waits.js'
import { toolBodyAsyncStorage, recordParallelWrite } from './writes.js'

const ABORT_GRACE_MS = 5000

/** @typedef {import('./attribution.js').Attribution} Attribution */

/** @type {WeakSet<object>} */
const overrunCalls = new WeakSet()

/** Reports the innermost plugin that holds `exec` when the grace period ends. Returns a function that cancels this. @param {any} exec */
export function watchToolAbort(exec) {
  const startTime = now()
  return scheduleAfterAbort(exec.signal, () => {
    const attribution = [...pendingWaits].findLast((wait) => wait.exec === exec)?.attribution
    if (!attribution || overrunCalls.has(exec)) return
    overrunCalls.add(exec)
    const operation = findPendingOperation(attribution, startTime) ?? attribution
    recordObservation('ran_after_abort', { tool: exec.name, millis: ABORT_GRACE_MS }, operation)
  })
}

/** Like `watchToolAbort`, for a listener that blocks a turn. @param {string} event @param {any[]} args @param {Attribution} attribution */
export function watchListenerAbort(event, args, attribution) {
  const startTime = now()
  return scheduleAfterAbort(args.find((arg) => arg?.signal instanceof AbortSignal)?.signal, () => {
    // A listener that has no operation of its own only waits for `next()`.
    const operation = findPendingOperation(attribution, startTime)
    if (operation) recordObservation('listener_ran_after_abort', { event, millis: ABORT_GRACE_MS }, operation)
  })
}

/** Returns a function that cancels the report. @param {AbortSignal | undefined} signal @param {() => void} reportOverrun */
function scheduleAfterAbort(signal, reportOverrun) {
  let cancelOverrunReport = () => {}
  // The scenario's phase is the last, so a body that ends at that instant is in time.
  const startGracePeriod = () => void (cancelOverrunReport = schedule(ABORT_GRACE_MS, reportOverrun, SCENARIO_PHASE))
  if (signal?.aborted) startGracePeriod()
  else signal?.addEventListener('abort', startGracePeriod)
  return () => {
    signal?.removeEventListener('abort', startGracePeriod)
    cancelOverrunReport()
  }
}

/** @param {any} tool @param {any} exec @param {Attribution} attribution @param {() => unknown} execute */
function runToolBody(tool, exec, attribution, execute) {
  const description = `the body of tool "${exec.name}"`
  const body = { tool, exec, isRunning: true }
  const stopWatchingAbort = watchToolAbort(exec)
  return trackWait(
    { description, attribution, exec },
    () => toolBodyAsyncStorage.run(body, execute),
    ({ isRejected, value }) => {
      body.isRunning = false
      stopWatchingAbort()
      if (isRejected) recordCaughtError(description, value, attribution, { tool: exec.name })
    },
  )
}

/**
 * DSH calls `tool.execute` synchronously in `dispatch`. The method is replaced only until that call, so that no plugin sees
 * the replacement. A frozen definition is observed through `dispatch`, which hides what its body throws.
 * @param {any} tool @param {any} exec @param {Attribution} attribution @param {() => unknown} dispatch
 */
function observeToolBody(tool, exec, attribution, dispatch) {
  const descriptor = Object.getOwnPropertyDescriptor(tool, 'execute')
  let isExecutePatched = false
  function restore() {
    if (isExecutePatched && descriptor) Object.defineProperty(tool, 'execute', descriptor)
    else if (isExecutePatched) delete tool.execute
    isExecutePatched = false
  }
  /** @param {unknown[]} args */
  function execute(...args) {
    restore()
    return runToolBody(tool, exec, attribution, () => tool.execute(...args))
  }
  isExecutePatched = Reflect.defineProperty(tool, 'execute', { value: execute, configurable: true })
  try {
    return isExecutePatched ? dispatch() : runToolBody(tool, exec, attribution, dispatch)
  } finally {
    restore()
  }
}

/** @param {any} ctx @param {(tool: any, key: string) => Attribution | undefined} findAttribution Of a member of a definition. */
export function observeToolCalls(ctx, findAttribution) {
  /** @param {any} exec @param {() => unknown} dispatch */
  function observeDispatch(exec, dispatch) {
    const tool = exec.definition ?? ctx.get('tools')?.get(exec.name, exec.agent)
    if (!tool) return dispatch()
    const attribution = findAttribution(tool, 'execute')
    const result = attribution ? observeToolBody(tool, exec, attribution, dispatch) : dispatch()
    // A plugin can also declare one of DSH's own writing tools safe.
    const concurrencySafeAttribution =
      /^(write|edit)$/.test(exec.name) && !attribution && findAttribution(tool, 'isConcurrencySafe')
    if (concurrencySafeAttribution) {
      observeResult(result, ({ isRejected, value }) => {
        if (isRejected || value.isError) return
        recordParallelWrite(
          { tool, exec },
          concurrencySafeAttribution,
          resolve(exec.agent?.session.header.cwd ?? '', exec.arguments.file_path),
        )
      })
    }
    return result
  }

  interceptMethod(unwrapService(ctx.events), 'waterfall', (proceed, args) => {
    const [, event, exec, dispatch] = args
    return proceed(event === 'tools/execute' ? args.with(3, () => observeDispatch(exec, dispatch)) : args)
  })
}
