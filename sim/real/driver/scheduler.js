// Advances the virtual clock, one entry at a time, whenever Node has no real work left.
import { getErrorAttribution } from './attribution.js'
import { children } from './children.js'
import { runScheduledCallback, peekNextScheduledCallback, now, advanceTime, realTimers } from './clock.js'
import { record, stopRun, sendMessage } from './report.js'
import { recordDeadlock } from './waits.js'

/** The polling interval for an event loop that a long-lived handle keeps from becoming empty. */
const POLL_INTERVAL_MS = 10

/** @type {Set<{command: string, description: string, deadline: number}>} The steps in progress. */
export const activeSteps = new Set()

/** Records the expiry of a tool's deadline, or of a plugin's one-shot timer. @param {import('./clock.js').Entry} entry */
function recordTimerExpiry({ timer }) {
  if (!timer || timer.repeats) return
  const isToolDeadline = timer.origin.stack?.includes('tool-call-timeout-policy/')
  const { plugin } = isToolDeadline ? {} : getErrorAttribution(timer.origin)
  if (plugin || isToolDeadline) record('timer_fired', { plugin, delay: timer.delay })
}

function fireNextClockEntry() {
  if (!children.synchronize()) return
  const entry = peekNextScheduledCallback()
  if (!entry || [...activeSteps].some(({ deadline }) => deadline < entry.due)) {
    recordDeadlock(Array.from(activeSteps, ({ description }) => description))
    stopRun()
  }
  realTimers.setImmediate(() => peekNextScheduledCallback() === entry && runScheduledCallback(entry, recordTimerExpiry))
}

/** Node does not report when a message port is idle, so while one is open the clock follows the wall clock. */
function pollEventLoop() {
  const activeResourceTypes = process.getActiveResourcesInfo().join()
  if (children.areBusy() || /Req|WriteWrap|ShutdownWrap|Immediate/.test(activeResourceTypes)) return
  if (/MessagePort/.test(activeResourceTypes)) {
    if (!children.synchronize()) return
    const delay = (peekNextScheduledCallback()?.due ?? now()) - now()
    advanceTime(Math.max(0, Math.min(delay, POLL_INTERVAL_MS)))
    if (delay <= POLL_INTERVAL_MS && peekNextScheduledCallback()) fireNextClockEntry()
    // A long `wait` is not a hang.
    else if ([...activeSteps].some(({ command }) => command === 'wait')) sendMessage('heartbeat')
  } else if (/FSEvent|StatWatcher/.test(activeResourceTypes)) {
    fireNextClockEntry()
  }
}

export function startScheduler() {
  process.on('beforeExit', fireNextClockEntry)
  realTimers.setInterval(pollEventLoop, POLL_INTERVAL_MS).unref()
}
