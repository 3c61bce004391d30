// Sends V8's block coverage of the plugins' own files to dsh-sim.
import inspector from 'node:inspector'
import { registerHooks } from 'node:module'
import { findPluginFile, sendLoaderRequest } from './loader-requests.js'

const session = new inspector.Session()
let isMeasuringCoverage = false

/** A session with this thread responds synchronously. @param {string} method @param {object} params @returns {any} */
function callInspector(method, params = {}) {
  let response
  session.post(method, params, (error, result) => (response = error ?? result))
  return response
}

/** Measuring starts with the first file of a plugin, so that DSH boots at full speed. */
export function enableCoverage() {
  session.connect()
  registerHooks({
    load(url, context, next) {
      if (!isMeasuringCoverage && findPluginFile(url)) {
        isMeasuringCoverage = true
        callInspector('Profiler.enable')
        callInspector('Profiler.startPreciseCoverage', { callCount: true, detailed: true })
      }
      return next(url, context)
    },
  })
}

/** Call it once, at the end of the process. It does nothing unless coverage is enabled. */
export function reportCoverage() {
  if (!isMeasuringCoverage) return
  isMeasuringCoverage = false
  for (const { url, functions } of callInspector('Profiler.takePreciseCoverage').result) {
    const file = findPluginFile(url)
    if (file && !file.file.includes('/node_modules/', file.root.length))
      sendLoaderRequest(file, { recordCoverage: { functions } })
  }
}
