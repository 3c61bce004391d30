// Completes the disk access of `workingDirectory` on the clock. DSH checks the directory before every step and every
// built-in tool, so the order of concurrent checks would otherwise depend on the thread pool.
import { AsyncLocalStorage } from 'node:async_hooks'
import { delayResult } from './files.js'
import { interceptMethod, unwrapService } from './intercept.js'

/** @type {AsyncLocalStorage<{isScheduled: boolean}>} */
const directoryOperationContext = new AsyncLocalStorage()

/** @param {any} ctx */
export function scheduleDirectoryChecks(ctx) {
  ctx.inject(['workingDirectory', 'fs'], (/** @type {any} */ { workingDirectory, fs }) => {
    for (const method of ['ensure', 'set']) {
      interceptMethod(unwrapService(workingDirectory), method, (proceed) =>
        directoryOperationContext.run({ isScheduled: false }, proceed),
      )
    }
    // The rest of an operation's disk access follows its first `resolve`, while the clock is stopped.
    interceptMethod(unwrapService(fs), 'resolve', (proceed) => {
      const operation = directoryOperationContext.getStore()
      if (!operation || operation.isScheduled) return proceed()
      operation.isScheduled = true
      return delayResult(proceed(), 0)
    })
  })
}
