// Records the files that plugins write, and the writes of a tool body that is declared concurrency-safe.
import { AsyncLocalStorage } from 'node:async_hooks'
import { record, recordObservation } from './report.js'

/**
 * @typedef {import('./attribution.js').Attribution} Attribution
 * @typedef {{tool: any, exec: any, isRunning?: boolean}} Body
 */

/** @type {AsyncLocalStorage<Body>} The tool body that the running code descends from. */
export const toolBodyAsyncStorage = new AsyncLocalStorage()
let directories = { workspace: '', dshHome: '' }

/** @param {typeof directories} paths */
export function setDirectories(paths) {
  directories = paths
}

/** @param {string} directory @param {string} path */
export const containsPath = (directory, path) => path === directory || path.startsWith(`${directory}/`)

/** @param {Body} body */
function isConcurrencySafe({ tool, exec }) {
  try {
    return tool.isConcurrencySafe?.(exec.arguments) === true
  } catch {
    // DSH runs such a call exclusively.
    return false
  }
}

/** @param {Body} body @param {Attribution} attribution @param {string} path */
export function recordParallelWrite(body, attribution, path) {
  const sessionDirectory = body.exec.agent?.session.header.cwd ?? process.cwd()
  const isInSession = containsPath(sessionDirectory, path) && !containsPath(directories.dshHome, path)
  if ((isInSession || containsPath(directories.workspace, path)) && isConcurrencySafe(body)) {
    recordObservation('wrote_in_parallel', { tool: body.exec.name, path }, attribution)
  }
}

/** Call it when an operation starts. Returns the function that records each path that it has changed. @param {Attribution} attribution */
export function createWriteRecorder(attribution) {
  const body = toolBodyAsyncStorage.getStore()
  const runningBody = body?.isRunning && body
  return (/** @type {string} */ path, isNewDirectory = false) => {
    if (isNewDirectory) return record('directory_created', { plugin: attribution.plugin, path })
    record('wrote', { plugin: attribution.plugin, path })
    if (runningBody) recordParallelWrite(runningBody, attribution, path)
  }
}
