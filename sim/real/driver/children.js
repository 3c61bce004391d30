// Intercepts every spawn by DSH or a plugin, and runs the scripted programs on the virtual clock.
import { constants } from 'node:os'
import { basename } from 'node:path'
import { getSystemErrorName } from 'node:util'
import { findPluginCaller, getErrorAttribution } from './attribution.js'
import { advanceTime } from './clock.js'
import { findSpawnErrno } from './faults.js'
import { wrapFunction } from './intercept.js'
import { record, reportUnsupported, sendMessage } from './report.js'
import { runState } from './run-state.js'
import { signalTargets } from './sandbox/index.js'
import { getBinding } from './sandbox/internals.js'
import { isShellCommand, isSystemdProbe, selectProgram } from './sandbox/programs.js'
import { recordProcessStart, Shim } from './shim.js'

/** @param {string} file @param {string[]} args @param {number} errno */
const recordFailedSpawn = (file, args, errno) =>
  record('spawn_failed', { program: isShellCommand(file, args) ? args.at(-1) : file, code: getSystemErrorName(errno) })

/** The errno of the `recordSpawnError` step that applies to a spawn, if any. @param {string} file @param {string[]} args */
const findInjectedErrno = (file, args) =>
  isShellCommand(file, args) ? findSpawnErrno(String(args.at(-1)), true) : findSpawnErrno(file)

export const children = {
  /** @type {Set<Shim>} */
  shims: new Set(),
  /** Whether the scenario has an `unscripted` script. */
  hasDefaultStub: false,
  /** The number of live ripgrep processes. */
  ripgrepCount: 0,
  areBusy: () => children.ripgrepCount > 0 || [...children.shims].some((shim) => shim.isExiting),
  synchronize: () => [...children.shims].every((shim) => shim.synchronize()),
}

/** @param {import('./sandbox/programs.js').ProgramOptions} programOptions @param {import('./sandbox/index.js').Deny} deny */
export function interceptSpawns(programOptions, deny) {
  /** @param {any} options */
  const prepareSpawn = (options) =>
    selectProgram(options, { ...programOptions, hasDefaultStub: children.hasDefaultStub, deny })

  /**
   * Adds the control pipe of a shim to `options`, and returns its descriptor.
   * @param {any} options @param {unknown} pipe @param {string} mode
   */
  function addControlPipe(options, pipe, mode) {
    options.envPairs.push(`DSH_SIM_SHIM=${mode} ${options.stdio.length}`)
    return options.stdio.push(pipe) - 1
  }

  process.kill = /** @type {typeof process.kill} */ (
    wrapFunction(process.kill, (proceed, [pid, signal]) => {
      for (const shim of children.shims) if (signal !== 0 && shim.pid === Math.abs(pid)) shim.scheduleExitEvent()
      return proceed()
    })
  )

  // Loaded after the virtual clock is installed, so that its `timeout` option uses virtual timers.
  const { prototype } = /** @type {any} */ (process.getBuiltinModule('node:child_process').ChildProcess)
  const { spawn } = prototype
  prototype.spawn = function (/** @type {any} */ options) {
    const { file: program, args: spawnargs } = options
    const requestedStdio = Array.isArray(options.stdio) ? options.stdio : Array(3).fill(options.stdio)
    // Inherited standard streams would be the pipes of the driver's protocol.
    options.stdio = Array.from({ length: Math.max(3, requestedStdio.length) }, (_, fd) =>
      requestedStdio[fd] === 'inherit' || [0, 1, 2].includes(requestedStdio[fd]) ? 'ignore' : requestedStdio[fd],
    )
    const programKind = prepareSpawn(options)
    const controlPipe = programKind === 'shim' && addControlPipe(options, 'pipe', 'async')
    /** @param {number} errno */
    const recordSpawnError = (errno) => programKind === 'ripgrep' || recordFailedSpawn(program, spawnargs, errno)
    const injectedErrno = findInjectedErrno(program, spawnargs)
    if (injectedErrno) {
      // A spawn that really fails leaves the pipes in the state that Node expects.
      options.file = `${import.meta.dirname}/missing-program`
      this._handle.spawn = wrapFunction(this._handle.spawn, (proceed) => proceed() && injectedErrno)
    }
    let status
    try {
      status = spawn.call(this, options)
    } catch (/** @type {any} */ error) {
      if (error.errno) recordSpawnError(error.errno)
      throw error
    }
    // Errors name the requested program, not its launcher.
    Object.assign(this, { spawnfile: program, spawnargs })
    if (status === 0) signalTargets.add(this.pid)
    if (status !== 0) {
      recordSpawnError(status)
    } else if (controlPipe) {
      const shim = new Shim(this, this.stdio[controlPipe], ++runState.spawnCount, getErrorAttribution(new Error()))
      children.shims.add(shim)
      void shim.exited.then(() => children.shims.delete(shim))
      this.on('newListener', (/** @type {unknown} */ event) => {
        if ((event === 'exit' || event === 'close') && findPluginCaller()) shim.isExitAwaited = true
      })
    } else {
      // A shim exits when its control pipe closes. dsh-sim must kill ripgrep if the run ends first.
      const { pid } = this
      children.ripgrepCount++
      sendMessage({ processStarted: pid })
      this.prependListener('exit', () => {
        children.ripgrepCount--
        sendMessage({ processExited: pid })
      })
    }
    return status
  }

  // `spawnSync`, `execSync` and `execFileSync` all call this binding.
  const binding = getBinding('spawn_sync')
  const spawnSync = binding.spawn
  binding.spawn = (/** @type {any} */ options) => {
    if (isSystemdProbe(options))
      return { error: -constants.errno.ENOENT, status: null, signal: null, output: null, pid: 0 }
    const { file: program, args } = options
    options.stdio = options.stdio.map((/** @type {any} */ stdio) => (stdio.fd <= 2 ? { type: 'ignore' } : stdio))
    const isShim = prepareSpawn(options) === 'shim'
    const controlPipe = isShim && addControlPipe(options, { type: 'pipe', readable: false, writable: true }, 'sync')
    const error = findInjectedErrno(program, args)
    const result = error ? { error, status: null, signal: null, output: null, pid: 0 } : spawnSync(options)
    Object.assign(options, { file: program, args })
    if (!result.pid) recordFailedSpawn(program, args, result.error)
    if (!result.pid || !controlPipe) return result
    const [startMessage, response] = String(result.output.pop())
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
    recordProcessStart(++runState.spawnCount, startMessage)
    if (response.unsupported) reportUnsupported(response.unsupported)
    if (!response.progress.isExiting || response.progress.due > (options.timeout || Infinity)) {
      reportUnsupported(`a synchronous spawn of ${basename(program)} that times out`)
    }
    advanceTime(response.progress.due)
    record('exited', { process: runState.spawnCount, code: result.status, signal: result.signal })
    return result
  }
}
