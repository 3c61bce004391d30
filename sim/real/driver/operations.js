// The processes, requests and timers that plugins have started and that are still pending.
import { getErrorAttribution } from './attribution.js'
import { children } from './children.js'
import { listPendingTimers, now } from './clock.js'
import { observeCall } from './intercept.js'

/** @typedef {{startTime: number, attribution: import('./attribution.js').Attribution}} Operation */

/** @type {Set<Operation>} */
const requests = new Set()

/** Returns what `send` returns, and lists the request until that settles. @param {() => unknown} send */
export function trackRequest(send) {
  const request = { startTime: now(), attribution: getErrorAttribution(new Error()) }
  requests.add(request)
  return observeCall(send, () => requests.delete(request))
}

export const listPluginTimers = () =>
  listPendingTimers()
    .map((timer) => ({ timer, startTime: timer.startTime, attribution: getErrorAttribution(timer.origin) }))
    .filter(({ attribution }) => attribution.plugin)

/**
 * Where `plugin` started its latest pending operation, at `since` or later. A process or a request takes precedence over a
 * timer, which may only be its deadline.
 * @param {import('./attribution.js').Attribution} attribution @param {number} since
 */
export function findPendingOperation({ plugin }, since) {
  const findLatestOperation = (/** @type {Operation[]} */ operations) =>
    operations
      .filter(({ startTime, attribution }) => startTime >= since && attribution.plugin === plugin)
      .sort((a, b) => a.startTime - b.startTime)
      .at(-1)?.attribution
  return (
    findLatestOperation([...requests, ...children.shims]) ??
    findLatestOperation(listPluginTimers().filter(({ timer }) => !timer.repeats))
  )
}
