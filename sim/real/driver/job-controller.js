// Stands in for DSH's job tools, which a run does not mount. They are the controller, without which no job starts.
import { findCallingPlugin } from './attribution.js'
import { interceptMethod, unwrapService } from './intercept.js'

/** @param {any} ctx The context that a complete DSH mounts the job tools in. */
export const attachJobController = (ctx) =>
  void ctx.inject(['jobs'], (/** @type {any} */ { jobs }) => void jobs.attachController('dsh-sim'))

/** The `bash` of the preset `minimal` is not DSH's own for it, and starts its jobs as in any other preset. @param {any} ctx */
export function allowBuiltInJobs(ctx) {
  ctx.inject(['jobs'], (/** @type {any} */ { jobs }) => {
    let isPluginCall = false
    interceptMethod(unwrapService(jobs), 'start', (proceed) => {
      isPluginCall = findCallingPlugin() !== undefined
      return proceed()
    })
    interceptMethod(unwrapService(jobs), 'servesOwner', (proceed) => !isPluginCall || proceed())
  })
}
