// Executes dsh-sim's commands on the real DSH. The Rust side selects the next step.
import { registerHooks, syncBuiltinESMExports } from 'node:module'
import { addLoadedModule, setDshPackageDirectories } from './attribution.js'
import { children, interceptSpawns } from './children.js'
import { now, installVirtualClock } from './clock.js'
import { recordConsoleOutput } from './console.js'
import { enableCoverage } from './coverage.js'
import { interceptFileOperations } from './files.js'
import { interceptHandles } from './handles.js'
import { formatSourceMapComment, guardInspector, waitForDebugger } from './inspector.js'
import { registerResolutionHooks } from './modules.js'
import { startScheduler, activeSteps } from './scheduler.js'
import { recordFailure, recording, reportUnsupported, stopRun, sendMessage } from './report.js'
import { enableSandbox } from './sandbox/index.js'
import { enableSourceMaps } from './source-maps.js'
import { enableTypeScript } from './typescript.js'
import { readLine, reserveStandardStreams } from './protocol.js'

const options = JSON.parse(process.argv[2])
Error.stackTraceLimit = 30
reserveStandardStreams()
const deny = enableSandbox(options.sandbox, reportUnsupported)
const hasDebugger = options.inspectorPort !== null
if (hasDebugger) waitForDebugger(options.inspectorPort, (url) => sendMessage({ inspectorListening: url }))
recordConsoleOutput()
setDshPackageDirectories(options.installationDirectory, options.packageDirectories)
installVirtualClock()
interceptFileOperations()
interceptHandles()
interceptSpawns(options, deny)
enableTypeScript(reportUnsupported, hasDebugger ? formatSourceMapComment : undefined)
if (options.measuresCoverage) enableCoverage()
if (hasDebugger || options.measuresCoverage) guardInspector(deny)
syncBuiltinESMExports()
enableSourceMaps()
registerResolutionHooks(options, reportUnsupported)
registerHooks({
  resolve(specifier, context, next) {
    const resolved = next(specifier, context)
    addLoadedModule(resolved.url)
    return resolved
  },
})
const { commands } = await import('./commands.js')

for (const event of ['uncaughtException', 'unhandledRejection']) {
  process.on(event, (error) => {
    recordFailure('uncaught', error)
    stopRun()
  })
}

/** Waits for a step's microtasks, and for the exit of the processes that it killed. No virtual time passes. */
async function flushPendingWork() {
  await new Promise((resolve) => process.nextTick(resolve))
  for (const shim of children.shims) if (!shim.synchronize() && shim.isExiting) await shim.exited
}

/** Reads and starts the next commands: one for each concurrent branch that can continue. */
function startNextCommands() {
  for (const { id, command, params, timeout } of readLine(0) ?? process.exit()) {
    const description = `${command} ${params?.session ?? params?.id ?? params ?? ''}`.trim()
    const step = { command, description, deadline: now() + timeout }
    activeSteps.add(step)
    commands[command](params)
      .then(flushPendingWork)
      .then(
        () => {
          activeSteps.delete(step)
          if (recording.isPaused) return
          sendMessage({ done: id })
          startNextCommands()
        },
        (error) => recording.isPaused || sendMessage({ failed: `${description}: ${error?.stack ?? error}` }),
      )
  }
}

startScheduler()
startNextCommands()
