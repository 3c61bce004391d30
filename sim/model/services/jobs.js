// `jobs` before 0.2: background work. A job belongs to its owner agent, and outlives the plugin that started it.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */

/**
 * @typedef {object} Job
 * @property {Record<string, PluginValue>} state The fields of a snapshot.
 * @property {PluginValue} owner
 * @property {PluginValue} hooks
 * @property {string} [output]
 * @property {number} waiterCount
 * @property {PromiseWithResolvers<void>} ended
 */

const MAX_JOBS_PER_OWNER = 10

const isFinished = (/** @type {Job} */ job) => ['completed', 'killed', 'failed'].includes(job.state.status)

/** @param {Helpers} helpers */
export default (helpers) => {
  const { assertThat } = helpers
  /** @type {Map<string, Job>} */
  const jobs = new Map()
  const [counts, owners] = [new Map(), new WeakSet()]
  const [onDone, onChange, controllers] = ['job listener', 'job listener', 'job controller'].map(
    (kind) => new helpers.Layers(kind),
  )
  const snapshot = (/** @type {Job} */ job) => helpers.omitUndefined(job.state)
  const listOwnedJobs = (/** @type {PluginValue} */ owner) => [...jobs.values()].filter((job) => job.owner === owner)
  const isAccessibleBy = (/** @type {Job} */ job, /** @type {PluginValue} */ caller) =>
    !job.owner || job.owner.id === caller?.id

  /** @param {typeof onDone} listeners @param {PluginValue} owner @param {unknown[]} args */
  function notifyListeners(listeners, owner, ...args) {
    for (const listener of listeners.getVisibleLayers(owner).flat()) {
      ;(async () => listener(...args))().catch((error) => helpers.recordCaughtError('a job listener', error))
    }
  }

  /** @param {string} id @param {PluginValue} caller */
  function find(id, caller) {
    const job = jobs.get(id)
    if (!job) throw new Error(`unknown job ${id}`)
    assertThat(isAccessibleBy(job, caller), `job ${id} belongs to another session`)
    return job
  }

  /** @param {Job} job @param {PluginValue} outcome */
  function settle(job, { status, detail, output }) {
    if (isFinished(job)) return
    Object.assign(job.state, {
      status,
      detail,
      finishedAt: Date.now(),
      reported: job.state.reported || job.waiterCount > 0,
    })
    job.output = output
    job.ended.resolve()
    notifyListeners(onChange, job.owner, job.owner)
    notifyListeners(onDone, job.owner, snapshot(job), job.owner)
  }

  /** @param {Job} job @param {string} [reason] */
  function stop(job, reason) {
    job.hooks.cancel(reason)
    Object.assign(job.state, { status: 'stopping', reported: true })
    notifyListeners(onChange, job.owner, job.owner)
  }

  /** Returns whether any job was active. @param {Job[]} selectedJobs @param {string} reason */
  function stopJobs(selectedJobs, reason) {
    const activeJobs = selectedJobs.filter((job) => !isFinished(job))
    for (const job of activeJobs) {
      try {
        stop(job, reason)
      } catch (error) {
        settle(job, { status: 'failed', detail: `cancel threw during teardown; work may be orphaned: ${error}` })
      }
    }
    return activeJobs.length > 0
  }

  /** @param {PluginValue} owner */
  async function removeOwnedJobs(owner) {
    const ownedJobs = listOwnedJobs(owner)
    stopJobs(ownedJobs, 'owner disposed')
    await Promise.all(ownedJobs.map((job) => job.ended.promise))
    ownedJobs.forEach((job) => jobs.delete(job.state.id))
    if (ownedJobs.length > 0) notifyListeners(onChange, owner, owner)
  }

  /** @param {PluginValue} owner */
  function trackOwner(owner) {
    const message = `agent "${owner.id}" is not the registered agent instance (background job owner must be live)`
    assertThat(helpers.ctx.get('agents').get(owner.id) === owner, message)
    if (!owners.has(owner)) helpers.onDispose(owner.ctx, () => removeOwnedJobs(owner))
    owners.add(owner)
  }

  return {
    _stopAll: () => stopJobs([...jobs.values()], 'stopped by the user'),

    /** @param {PluginValue} spec */
    start(spec) {
      const { kind, label, owner, outputLimitBytes } = spec
      const hasController = helpers.hasJobTools(owner) || controllers.getVisibleLayers(owner).flat().length > 0
      assertThat(hasController, helpers.missingControllerMessage)
      helpers.validateJobSpec(spec)
      if (owner !== undefined) trackOwner(owner)
      assertThat(
        listOwnedJobs(owner).filter((job) => !isFinished(job)).length < MAX_JOBS_PER_OWNER,
        helpers.formatJobLimit(MAX_JOBS_PER_OWNER),
      )
      const runHandle = spec.run()
      const hooks = { cancel: runHandle.cancel.bind(runHandle), readOutput: runHandle.readOutput?.bind(runHandle) }
      counts.set(kind, (counts.get(kind) ?? 0) + 1)
      const id = `${kind}-${counts.get(kind)}`
      const progress = { status: 'running', detail: undefined, startedAt: Date.now(), finishedAt: undefined }
      const state = { id, kind, label, outputLimitBytes, ownerSession: owner?.id, ...progress, reported: false }
      /** @type {Job} */
      const job = { state, owner, hooks, waiterCount: 0, ended: Promise.withResolvers() }
      jobs.set(id, job)
      runHandle.done.then(
        (/** @type {PluginValue} */ outcome) => settle(job, outcome),
        (/** @type {unknown} */ error) => settle(job, { status: 'failed', detail: String(error) }),
      )
      notifyListeners(onChange, owner, owner)
      return id
    },

    /** @param {PluginValue} caller */
    list: (caller) => [...jobs.values()].filter((job) => isAccessibleBy(job, caller)).map(snapshot),

    /** @param {string} id @param {PluginValue} caller */
    get: (id, caller) => snapshot(find(id, caller)),

    /** @param {string} id @param {PluginValue} caller */
    read(id, caller) {
      const job = find(id, caller)
      const text = job.hooks.readOutput ? job.hooks.readOutput() : (job.output ?? '')
      job.state.reported ||= isFinished(job)
      return { text, snapshot: snapshot(job) }
    },

    /** @param {string} id @param {PluginValue} caller @param {string} [reason] */
    kill(id, caller, reason) {
      const job = find(id, caller)
      const wasFinished = isFinished(job)
      if (wasFinished) job.state.reported = true
      else stop(job, reason)
      return wasFinished ? 'already-finished' : 'requested'
    },

    /** @param {string} id @param {number} timeoutMs @param {PluginValue} caller @param {AbortSignal} [signal] */
    async wait(id, timeoutMs, caller, signal) {
      const job = find(id, caller)
      helpers.validateJobTimeout(timeoutMs)
      if (!isFinished(job)) {
        const deadline = Promise.withResolvers()
        const timer = setTimeout(deadline.resolve, timeoutMs)
        job.waiterCount++
        const first = Promise.race([job.ended.promise, deadline.promise])
        await helpers
          .raceWithAbort(first, signal, () => assertThat(false, 'wait aborted'))
          .finally(() => {
            job.waiterCount--
            clearTimeout(timer)
          })
      }
      job.state.reported ||= isFinished(job)
      return snapshot(job)
    },

    /** @this {BoundService} @param {Function} listener */
    onJobDone(listener) {
      return onDone.add(this.ctx, 'onJobDone', listener)
    },

    /** @this {BoundService} @param {Function} listener */
    onJobsChanged(listener) {
      return onChange.add(this.ctx, 'onJobsChanged', listener)
    },

    /** @this {BoundService} @param {string} name */
    attachController(name) {
      return controllers.add(this.ctx, name, name)
    },
  }
}
