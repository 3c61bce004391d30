// The commands that dsh-sim can send. `start` boots DSH, and adds the commands that need it.
import { setPluginLocations } from './attribution.js'
import { children } from './children.js'
import { advanceTime, IMMEDIATE_PHASE, waitForEventLoopPhase, resetClock, SCENARIO_PHASE } from './clock.js'
import { reportCoverage } from './coverage.js'
import { bootDsh } from './dsh.js'
import { addFault } from './faults.js'
import { resetFileOperationState } from './files.js'
import { closeHandles } from './handles.js'
import { instrumentContext } from './instrument.js'
import { observeCall, wrapFunction } from './intercept.js'
import { createLeakChecker } from './leak-check.js'
import { mockModel, mockNetwork } from './model.js'
import { observeDsh } from './observe.js'
import { trackRequest } from './operations.js'
import { createPluginManager } from './plugins.js'
import { record, recording } from './report.js'
import { loadRunState, runState } from './run-state.js'
import { createSessionCommands } from './sessions.js'
import { stopDsh } from './shutdown.js'
import { sendRequest } from './web-server.js'
import { setDirectories } from './writes.js'

/** Applies the step `action` to the matching processes. @param {'kill' | 'freeze'} action @param {{program: string, cwd?: string}} target */
function signalShims(action, { program, cwd }) {
  const shims = [...children.shims].filter(
    ({ invocation }) => invocation.program === program && (!cwd || invocation.cwd === cwd),
  )
  if (shims.length === 0) record('step_failed', { action, target: program, reason: 'no such process' })
  for (const shim of shims) shim[action]()
}

/** @type {Record<string, (params: any) => Promise<unknown>>} */
export const commands = {
  async start(scenario) {
    for (const name of Object.keys(process.env)) delete process.env[name]
    Object.assign(process.env, scenario.env)
    process.chdir(scenario.cwd)
    loadRunState(scenario.stateDirectory)
    resetClock(scenario.epoch)
    advanceTime(runState.time)
    children.hasDefaultStub = scenario.hasDefaultStub
    // No plugin runs during the boot, so no call needs to be attributed.
    setPluginLocations([])
    resetFileOperationState(scenario.fileLatencies)
    setDirectories(scenario.directories)
    mockNetwork(scenario.http)
    globalThis.fetch = /** @type {typeof fetch} */ (
      wrapFunction(fetch, (proceed) =>
        observeCall(
          () => trackRequest(proceed),
          ({ isRejected }) => isRejected || record('input_received', {}),
        ),
      )
    )
    recording.pluginsWithSideEffects.clear()
    /** @type {any} */
    let observers
    const dsh = await bootDsh(scenario, (ctx, callLog) => {
      observers = instrumentContext(ctx, scenario)
      observeDsh(ctx, callLog)
    })
    setPluginLocations(scenario.plugins)
    const leakChecker = createLeakChecker(dsh.ctx, observers, scenario)
    const plugins = createPluginManager(dsh, scenario, leakChecker)
    const { listOpenSessions, ...sessions } = createSessionCommands(
      dsh,
      mockModel(dsh, scenario.llm, scenario.hasDefaultStub),
    )
    Object.assign(commands, plugins.commands, sessions, leakChecker.commands)
    commands.request = (params) => sendRequest(dsh, params)
    commands.open = (params) => plugins.waitForStartup().then(() => sessions.open(params))
    commands.resume = (params) => plugins.waitForStartup().then(() => sessions.resume(params))
    commands.configure = (params) => plugins.waitForStartup().then(() => plugins.commands.configure(params))
    commands.stop = (params) => stopDsh(dsh, listOpenSessions, params)
    // Makes this process reusable for another run.
    commands.finish = async () => {
      for (const shim of children.shims) shim.kill()
      await dsh.ctx.fiber.dispose()
      closeHandles()
      leakChecker.restore()
    }
  },

  wait: (millis) => waitForEventLoopPhase(millis, SCENARIO_PHASE),
  /** Follows a step that dsh-sim has executed itself, so that pending microtasks run. */
  async flush() {},
  reportCoverage: async () => reportCoverage(),
  fail: async (fault) => addFault(fault),
  async kill(target) {
    signalShims('kill', target)
    await waitForEventLoopPhase(0, IMMEDIATE_PHASE)
  },
  freeze: async (target) => signalShims('freeze', target),
}
