// `jobs` from 0.2 on: an owner is a session ID, the registry buffers the output, and listeners get typed events.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */
/** @typedef {ReturnType<typeof import('./job-output.js').default>} JobOutput */

/**
 * @typedef {object} Job
 * @property {Record<string, PluginValue>} state The fields of a view, apart from `output`.
 * @property {PluginValue} owner An agent.
 * @property {InstanceType<JobOutput['OutputBuffer']>} output
 * @property {(string | undefined)[]} spillPaths
 * @property {number} readOffset
 * @property {Set<() => void>} waiters
 * @property {PromiseWithResolvers<void>} ended
 * @property {object} [toolCall]
 * @property {(reason?: string) => void} [cancel] Set once `run` has returned.
 * @property {unknown} [unreadResult]
 * @property {string} [killReason]
 * @property {string} [stopCause]
 */

const MAX_JOBS_PER_OWNER = 10
const RETAINED_OUTPUT_BYTES = 256 * 1024
const SETTLED_RETAINED_BYTES = 16 * 1024

const isFinished = (/** @type {Job} */ job) => ['completed', 'killed', 'failed'].includes(job.state.status)

/** @param {Helpers & {jobOutput: JobOutput}} helpers */
export default (helpers) => {
  const { assertThat, features, omitUndefined, jobOutput } = helpers
  const createJobError = helpers.createCodedErrorFactory('dsh-jobs', 'JobError')
  /** @type {Map<string, Job>} */
  const jobs = new Map()
  const trackedOwners = new WeakSet()
  /** @type {Set<{ filter: PluginValue, listener: Function }>} */
  const subscriptions = new Set()
  const [scopedListeners, controllers] = ['job listener', 'job controller'].map((kind) => new helpers.Layers(kind))
  const listOwnedJobs = (/** @type {PluginValue} */ owner) => [...jobs.values()].filter((job) => job.owner === owner)
  const isAccessible = (/** @type {Job} */ job, /** @type {unknown} */ caller) => !job.owner || job.owner.id === caller

  /** @param {Job} job */
  function buildJobView({ state, output: { total, earliest }, spillPaths }) {
    const paths = [...new Set(spillPaths)].filter((path) => path !== undefined)
    return { ...omitUndefined(state), output: { total, earliest, ...(paths.length > 0 && { spillPaths: paths }) } }
  }

  /** @param {Job} job @param {object} event */
  function emitEvent({ owner }, event) {
    const matchesFilter = (/** @type {PluginValue} */ filter) =>
      !owner || !('owner' in filter) || filter.owner === owner.id
    const selected = [...subscriptions].filter(({ filter }) => matchesFilter(filter)).map(({ listener }) => listener)
    for (const listener of [...selected, ...scopedListeners.getVisibleLayers(owner).flat()]) {
      try {
        listener(event)
      } catch (error) {
        helpers.recordCaughtError('a job listener', error)
      }
    }
  }

  /** @param {string} type @param {Job} job */
  const emitJobViewEvent = (type, job, fields = {}) => emitEvent(job, { type, job: buildJobView(job), ...fields })

  /** @param {Job} job */
  const emitOutput = (job) =>
    emitEvent(job, omitUndefined({ type: 'output', id: job.state.id, owner: job.owner?.id, total: job.output.total }))

  /** @param {string} type @param {Job} job */
  function appendSessionEntry(type, { state: { id, kind, label, startedAt }, owner, toolCall }, fields = {}) {
    owner?.session.append(
      type,
      omitUndefined({ jobId: id, owner: owner.id, kind, label, startedAt, toolCall, ...fields }),
    )
  }

  /** @param {string} id @param {unknown} caller */
  function requireJob(id, caller) {
    const job = jobs.get(id)
    if (!job) throw createJobError('JOB_NOT_FOUND', `unknown job ${id}`)
    if (!isAccessible(job, caller)) throw createJobError('JOB_FOREIGN_SESSION', `job ${id} belongs to another session`)
    return job
  }

  /** @param {Job} job @param {string} text @param {PluginValue} [options] */
  function appendOutput(job, text, options) {
    if (isFinished(job) || text.length === 0) return
    job.output.append(text, options ?? {})
    job.output.trim(RETAINED_OUTPUT_BYTES)
    if (job.cancel) emitOutput(job)
  }

  /** @param {Job} job @param {number} offset */
  function readOutput(job, offset) {
    const { chunks, next, lossy } = job.output.readFrom(offset)
    return { chunks: chunks.map(omitUndefined), next, lossy }
  }

  /** Returns a function that appends what `sources` have produced since its last call. @param {Job} job @param {PluginValue[]} sources */
  function createSourceReader(job, sources) {
    const cursors = new Set(sources.map((source, index) => ({ source, index, offset: 0 })))
    return () => {
      for (const cursor of cursors) {
        try {
          const { text, nextOffset, lossy, spillPath } = cursor.source.read(cursor.offset)
          cursor.offset = nextOffset
          job.spillPaths[cursor.index] = spillPath
          appendOutput(job, text, { channel: cursor.source.channel, gapBefore: lossy ? true : undefined })
        } catch (error) {
          cursors.delete(cursor)
          helpers.recordCaughtError("a job's output source", error)
        }
      }
    }
  }

  /** @param {Job} job @param {PluginValue} outcome @param {boolean} producerReported */
  function settleJob(job, { status, detail, exitCode, result }, producerReported) {
    if (isFinished(job)) return
    const [{ state, killReason, waiters }, cause, finishedAt] = [job, job.stopCause ?? 'producer', Date.now()]
    if (status === 'killed' && killReason !== undefined) {
      detail = detail === undefined ? killReason : `${detail}; ${killReason}`
    }
    Object.assign(state, { status, progress: undefined, detail, finishedAt }, features.JobExitCode && { exitCode })
    job.unreadResult = result
    appendSessionEntry('job/settled', job, { finishedAt, status, cause, producerReported, detail })
    job.output.trim(Math.max(SETTLED_RETAINED_BYTES, job.output.total - job.readOffset))
    const hasWaiters = waiters.size > 0
    waiters.forEach((resolve) => resolve())
    job.ended.resolve()
    emitJobViewEvent('settled', job, { cause, awaited: hasWaiters })
    emitOutput(job)
  }

  /** @param {Job} job @param {string | undefined} reason */
  function cancelJob(job, reason) {
    job.cancel?.(reason)
    job.state.status = 'stopping'
  }

  /** Returns whether any job was active. @param {Job[]} selectedJobs @param {string} reason */
  function stopJobs(selectedJobs, reason) {
    const activeJobs = selectedJobs.filter((job) => !isFinished(job))
    for (const job of activeJobs) {
      job.stopCause = 'teardown'
      try {
        cancelJob(job, reason)
        emitJobViewEvent('stopping', job)
      } catch (error) {
        settleJob(
          job,
          { status: 'failed', detail: `cancel threw during teardown; work may be orphaned: ${error}` },
          false,
        )
      }
    }
    return activeJobs.length > 0
  }

  /** @param {Job} job */
  function removeJob(job) {
    jobs.delete(job.state.id)
    emitJobViewEvent('removed', job)
  }

  /** Returns the agent of `sessionId`, whose jobs end with it. @param {string} sessionId */
  function requireOwner(sessionId) {
    const owner = helpers.ctx.get('agents').get(sessionId)
    const message = `session "${sessionId}" has no live agent (background job owner must be live)`
    if (!owner) throw createJobError('JOB_OWNER_NOT_LIVE', message)
    if (trackedOwners.has(owner)) return owner
    trackedOwners.add(owner)
    helpers.onDispose(owner.ctx, async () => {
      const ownedJobs = listOwnedJobs(owner)
      stopJobs(ownedJobs, 'owner disposed')
      await Promise.all(ownedJobs.map((job) => job.ended.promise))
      ownedJobs.forEach(removeJob)
    })
    return owner
  }

  /** @param {PluginValue} spec @returns {Job} */
  function createJob(spec) {
    const { kind, label, outputLimitBytes } = spec
    const owner = spec.owner === undefined ? undefined : requireOwner(spec.owner)
    if (!spec._isBuiltIn && !helpers.hasJobTools(owner) && controllers.getVisibleLayers(owner).flat().length === 0)
      throw createJobError('JOB_CONTROLLER_UNAVAILABLE', helpers.missingControllerMessage)
    helpers.validateJobSpec(spec)
    if (listOwnedJobs(owner).filter((job) => !isFinished(job)).length >= MAX_JOBS_PER_OWNER) {
      throw createJobError('JOB_LIMIT_REACHED', helpers.formatJobLimit(MAX_JOBS_PER_OWNER))
    }
    const state = {
      id: `${kind}-${crypto.randomUUID().replaceAll('-', '').slice(0, 16)}`,
      kind,
      label,
      description: (features.AttachedJobs && spec.description?.trim()) || undefined,
      owner: owner?.id,
      outputLimitBytes,
      status: 'running',
      attached: (features.AttachedJobs && spec.attached === true) || undefined,
      ...{ progress: undefined, detail: undefined, exitCode: undefined, startedAt: Date.now() },
    }
    const [output, toolCall] = [new jobOutput.OutputBuffer(), spec.toolCall && { ...spec.toolCall }]
    return {
      state,
      owner,
      output,
      toolCall,
      spillPaths: [],
      readOffset: 0,
      waiters: new Set(),
      ended: Promise.withResolvers(),
    }
  }

  /** @param {Job} job @param {number} timeoutMs @param {AbortSignal | undefined} signal */
  async function waitForJob(job, timeoutMs, signal) {
    helpers.validateJobTimeout(timeoutMs)
    if (isFinished(job)) return buildJobView(job)
    const abortError = Object.assign(new Error('wait aborted'), features.CodedErrors && { name: 'AbortError' })
    if (signal?.aborted) throw abortError
    await new Promise((resolve, reject) => {
      const stopWaiting = (/** @type {() => void} */ settle) => () => {
        job.waiters.delete(onEnd)
        clearTimeout(timer)
        signal?.removeEventListener('abort', onAbort)
        settle()
      }
      const [onEnd, onAbort] = [stopWaiting(() => resolve(undefined)), stopWaiting(() => reject(abortError))]
      const timer = setTimeout(onEnd, timeoutMs)
      job.waiters.add(onEnd)
      signal?.addEventListener('abort', onAbort)
    })
    return buildJobView(job)
  }

  return {
    _stopAll: () => stopJobs([...jobs.values()], 'stopped by the user'),

    get events() {
      const { ctx } = /** @type {PluginValue} */ (this)
      return {
        /** @param {PluginValue} filter @param {Function} listener */
        subscribe(filter, listener) {
          if ('owners' in filter && filter.owners === 'scope') return scopedListeners.add(ctx, 'events', listener)
          const subscription = { filter, listener }
          const setup = () => (subscriptions.add(subscription), () => subscriptions.delete(subscription))
          return helpers.effect(ctx, 'job listener', 'events', setup)
        },
      }
    },

    /** @param {PluginValue} spec */
    start(spec) {
      const job = createJob(spec)
      const hooks = spec.run({
        id: job.state.id,
        append: (/** @type {string} */ text, /** @type {unknown} */ options) => appendOutput(job, text, options),
        updateProgress(/** @type {string} */ line) {
          if (isFinished(job)) return
          job.state.progress = line
          if (job.cancel) emitJobViewEvent('progress', job)
        },
      })
      job.cancel = hooks.cancel.bind(hooks)
      jobs.set(job.state.id, job)
      appendSessionEntry('job/registered', job)
      emitJobViewEvent('registered', job)
      /** @type {Promise<[outcome: unknown, producerReported: boolean]>} */
      const done = hooks.done.then(
        (/** @type {unknown} */ outcome) => [outcome, true],
        (/** @type {unknown} */ error) => [{ status: 'failed', detail: String(error) }, false],
      )
      const pollingPromise =
        spec.output?.length > 0 &&
        jobOutput.pollUntil(createSourceReader(job, spec.output), Promise.race([done, job.ended.promise]))
      void done.then(async (result) => {
        if (pollingPromise) await pollingPromise
        settleJob(job, ...result)
      })
      return job.state.id
    },

    /** @param {unknown} caller */
    list: (caller) => [...jobs.values()].filter((job) => isAccessible(job, caller)).map(buildJobView),

    /** @param {string} id @param {unknown} caller */
    get: (id, caller) => buildJobView(requireJob(id, caller)),

    /** @param {string} id @param {unknown} caller */
    read(id, caller) {
      const job = requireJob(id, caller)
      const [{ chunks, lossy, next }, result] = [readOutput(job, job.readOffset), job.unreadResult]
      Object.assign(job, { readOffset: next, unreadResult: undefined })
      if (isFinished(job)) job.output.trim(SETTLED_RETAINED_BYTES)
      return omitUndefined({ chunks, lossy, result, job: buildJobView(job) })
    },

    /** @param {string} id @param {number} offset @param {unknown} caller */
    readAt(id, offset, caller) {
      const job = requireJob(id, caller)
      assertThat(
        Number.isSafeInteger(offset) && offset >= 0,
        `invalid output read offset: expected a non-negative safe integer, got ${JSON.stringify(offset)}`,
      )
      return readOutput(job, offset)
    },

    /** @param {string} id @param {unknown} caller @param {string} [reason] */
    kill(id, caller, reason) {
      const job = requireJob(id, caller)
      if (isFinished(job)) return 'already-finished'
      cancelJob(job, reason)
      Object.assign(job, { killReason: reason ?? job.killReason, stopCause: 'kill' })
      emitJobViewEvent('stopping', job)
      return 'requested'
    },

    /** @param {string} id @param {number} timeoutMs @param {unknown} caller @param {AbortSignal} [signal] */
    wait: async (id, timeoutMs, caller, signal) => waitForJob(requireJob(id, caller), timeoutMs, signal),

    /** @param {string} id @param {unknown} caller */
    detach(id, caller) {
      const job = requireJob(id, caller)
      if (!job.state.attached) return
      job.state.attached = undefined
      emitJobViewEvent('detached', job)
    },

    /** @param {string} id @param {unknown} caller */
    remove(id, caller) {
      const job = requireJob(id, caller)
      assertThat(
        isFinished(job),
        `job ${id} is still ${job.state.status}; kill it and wait for settlement before removing it`,
      )
      removeJob(job)
    },

    /** @this {BoundService} @param {string} name */
    attachController(name) {
      return controllers.add(this.ctx, name, name)
    },
  }
}
