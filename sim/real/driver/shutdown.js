// The first half of a `restart` step. dsh-sim then kills this process, and starts another.
import { children } from './children.js'
import { now, waitOrAbort } from './clock.js'
import { interruptWrites } from './files.js'
import { saveRunState, runState } from './run-state.js'

/**
 * @param {import('./dsh.js').Dsh} dsh @param {() => import('./sessions.js').OpenParams[]} listOpenSessions
 * @param {{isAbrupt: boolean, timeout: number}} params
 */
export async function stopDsh({ ctx, loaderFiber }, listOpenSessions, { isAbrupt, timeout }) {
  runState.openSessions = listOpenSessions()
  if (isAbrupt) {
    // DSH writes the logs in batches. This is the schedule in which it has just written one.
    const sessions = ctx.sessions.list().filter((/** @type {any} */ { seq }) => seq > 0)
    await Promise.allSettled(sessions.map((/** @type {any} */ session) => ctx.sessions.flush(session)))
  } else {
    process.emit('SIGTERM', 'SIGTERM')
    // DSH's launcher disposes the root fiber, whose effects include the driver's observers. Every row is below this one.
    await Promise.race([loaderFiber.dispose(), waitOrAbort(timeout)])
    process.emit('exit', 0)
  }
  await interruptWrites()
  for (const shim of children.shims) shim.recordExit(null, 'SIGKILL')
  runState.time = now()
  saveRunState()
}
