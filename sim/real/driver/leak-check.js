// The leak check, which runs after every plugin is unloaded, or after one has failed to load.
import { children } from './children.js'
import { schedule, SCENARIO_PHASE, waitForEventLoopPhase } from './clock.js'
import { listOpenHandles } from './handles.js'
import { trackNodeState } from './node-state.js'
import { listPluginTimers } from './operations.js'
import { recording, recordObservation, recordSideEffect, stopRun } from './report.js'

/** @typedef {ReturnType<typeof import('./instrument.js').instrumentContext>} Observers */

/** Fires each pending timer of a plugin once, with no time passing. */
async function fireRemainingTimers() {
  for (const { timer } of listPluginTimers()) {
    // Fired by the clock, so that an exception is uncaught.
    schedule(0, () => timer.fireOnce())
    await waitForEventLoopPhase(0, SCENARIO_PHASE)
  }
}

/** Cancels all jobs, since a job may outlive its plugin. See `stop_jobs` in sim/model/services. @param {any} ctx @param {number} grace */
async function stopJobs(ctx, grace) {
  const registry = ctx.get('jobs')
  const activeJobs = [...(registry?.store?.values() ?? [])].filter(({ finishedAt }) => finishedAt === undefined)
  if (activeJobs.length === 0) return
  registry.cancelForTeardown(activeJobs, 'stopped by the user')
  await waitForEventLoopPhase(grace, SCENARIO_PHASE)
}

/** @param {any} ctx @param {Observers} observers @param {{plugins: {id: string}[], cleanupGrace: number}} scenario */
export function createLeakChecker(ctx, observers, { plugins, cleanupGrace }) {
  const nodeState = trackNodeState(plugins.length === 1 ? { plugin: plugins[0].id } : {})
  let hasTimerLeak = false

  /** @param {typeof recordObservation} recordLeak */
  function recordLeaks(recordLeak) {
    for (const { timer, attribution } of listPluginTimers()) {
      hasTimerLeak ||= timer.repeats || timer.hasRef()
      recordLeak('timer_left', { delay: timer.delay, repeats: timer.repeats, unref: !timer.hasRef() }, attribution)
    }
    for (const shim of children.shims) {
      const fields = { ...shim.invocation, is_exit_awaited: shim.isExitAwaited, has_open_input: shim.hasOpenInput() }
      recordLeak('process_left', fields, shim.attribution)
    }
    for (const { what, attribution } of listOpenHandles()) recordLeak('handle_left', { what }, attribution)
    observers.recordLeaks(recordLeak)
    for (const { kind, fields, attribution } of nodeState.listLeaks()) recordLeak(kind, fields, attribution)
  }

  return {
    restore: nodeState.restore,

    /** Records what `plugin` has done that its disposers will undo. @param {string} plugin */
    beforeUnload(plugin) {
      observers.recordInactiveChildren(plugin)
      if (recording.pluginsWithSideEffects.has(plugin)) return
      for (const { attribution } of [...listPluginTimers(), ...nodeState.listLeaks()]) recordSideEffect(attribution)
    },

    /** Records what `plugin` has leaked when the grace period is over, and ends the run. @param {string} plugin */
    stopAfterLoadFailure(plugin) {
      recording.isPaused = true
      function resumeAndRecordLeaks() {
        recording.isPaused = false
        recordLeaks((kind, fields, /** @type {any} */ attribution) => {
          if (attribution?.plugin === plugin) recordObservation(kind, fields, attribution)
        })
        stopRun()
      }
      schedule(cleanupGrace, resumeAndRecordLeaks, SCENARIO_PHASE)
    },

    commands: {
      async checkLeaks() {
        await stopJobs(ctx, cleanupGrace)
        recordLeaks(recordObservation)
        await fireRemainingTimers()
      },

      /** See `record_rearming_timers` in sim/backend. @param {{rounds: number, threshold: number, interval: number}} params */
      async checkRearmingTimers({ rounds, threshold, interval }) {
        if (hasTimerLeak) return
        /** @type {Map<string, {attribution: object, delay: number, rounds: Set<number>}>} By source line. */
        const observationsByLine = new Map()
        for (let round = 0, idleCount = 0; round < rounds; round++) {
          const pending = listPluginTimers()
          idleCount = pending.length === 0 ? idleCount + 1 : 0
          if (idleCount === 2) return
          for (const { timer, attribution } of pending) {
            const timerObservation = { attribution, delay: timer.delay, rounds: new Set() }
            observationsByLine.getOrInsert(JSON.stringify(attribution), timerObservation).rounds.add(round)
          }
          await fireRemainingTimers()
          await waitForEventLoopPhase(interval, SCENARIO_PHASE)
        }
        for (const { attribution, delay, rounds } of observationsByLine.values()) {
          if (rounds.size >= threshold) recordObservation('timer_rearmed', { delay }, attribution)
        }
      },
    },
  }
}
