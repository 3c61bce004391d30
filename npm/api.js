// The JavaScript API. index.d.ts documents it.
import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { sendRequest } from './client.js'

/** Converts a `file:` URL to a path, and returns any other value unchanged. @param {any} value */
const toPath = (value) => (value instanceof URL ? fileURLToPath(value) : value)

/** @param {object} request @param {import('./index.js').RunOptions} options */
const sendJob = (request, { signal, baseDirectory = '.', dsh, ...options }) =>
  sendRequest(
    { request, baseDirectory: resolve(toPath(baseDirectory)), options: { ...options, dsh: toPath(dsh) } },
    signal,
  )

/** @type {typeof import('./index.js').runScenario} */
export async function runScenario(scenario, options = {}) {
  const source = toPath(scenario) ?? null
  return await sendJob(typeof source === 'string' ? { runFile: source } : { runObject: source }, options)
}

/** @type {typeof import('./index.js').checkPlugin} */
export async function checkPlugin(plugin, { config, with: basePath, ...options } = {}) {
  return await sendJob({ checkPlugin: { plugin: toPath(plugin), config, with: toPath(basePath) } }, options)
}

/** @type {typeof import('./index.js').assertPassed} */
export function assertPassed(result) {
  if (result?.status === 'passed') return
  const error =
    typeof result?.report === 'string'
      ? new Error(result.report.trimEnd())
      : new TypeError('`result` must be the awaited result of runScenario or checkPlugin')
  Error.captureStackTrace(error, assertPassed)
  throw error
}
