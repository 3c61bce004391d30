// Intercepts plugins' file operations: records their writes, applies `fail` steps, and completes them on the clock. The
// clock is stopped while the disk is busy, so otherwise a result would precede the timers that are due at the same instant.
import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks'
import fs from 'node:fs'
import promises from 'node:fs/promises'
import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { findCallingPlugin, findDirectCaller } from './attribution.js'
import { IO_PHASE, now, waitForEventLoopPhase, schedule } from './clock.js'
import { findFault, getErrno } from './faults.js'
import { OPERATIONS, resolveLinks } from './file-changes.js'
import { observeResult, wrapFunction } from './intercept.js'
import { record } from './report.js'
import { containsPath, createWriteRecorder } from './writes.js'

/** Without a limit, a plugin that polls the disk until a deadline would never reach it. */
const MAX_FILE_OPERATIONS_PER_MILLISECOND = 100

/**
 * @typedef {import('./attribution.js').Attribution} Attribution
 * @typedef {import('./intercept.js').Interceptor} Interceptor
 */

/** @type {Map<unknown, {path: string, attribution: Attribution}>} The files that plugins have open, by descriptor or `FileHandle`. */
const openFiles = new Map()
/** @type {AsyncLocalStorage<{path: unknown, attribution?: Attribution}>} A stream opens its file later, with no plugin on the stack. */
const fileStreamAsyncContext = new AsyncLocalStorage()
let latencyState = { latencies: [0], totalCount: 0, instant: 0, instantCount: 0 }

/** @param {number[]} latencies The nth asynchronous operation takes the nth value, and the last repeats. */
export function resetFileOperationState(latencies) {
  latencyState = { latencies, totalCount: 0, instant: 0, instantCount: 0 }
  openFiles.clear()
  pendingWrites.clear()
}

/** @type {Set<{path: string, result: Promise<unknown>}>} The `writeFile` calls whose result a plugin has not received. */
const pendingWrites = new Set()

/**
 * Tracks a call until the returned function is called, if it is a `writeFile` that truncates a file.
 * @param {string} name @param {any[]} args @param {Promise<unknown>} result
 */
function trackWrite(name, [target, , options], result) {
  const path = name === 'writeFile' && (options?.flag ?? 'w') === 'w' ? toPath(target) : undefined
  if (path === undefined) return () => {}
  const write = { path: resolve(path), result }
  pendingWrites.add(write)
  return () => void pendingWrites.delete(write)
}

/** Leaves the file of each pending `writeFile` empty, as when the process ends between its `open` and its `write`. */
export const interruptWrites = () =>
  Promise.allSettled(Array.from(pendingWrites, ({ path, result }) => result.then(() => fs.truncateSync(path))))

/** The files that plugins have not closed. A `FileHandle` that a stream has closed has the descriptor -1. */
export const listOpenFiles = () =>
  [...openFiles].filter(([key]) => /** @type {any} */ (key).fd !== -1).map(([, file]) => file)

function takeLatency() {
  latencyState.instantCount = latencyState.instant === now() ? latencyState.instantCount + 1 : 1
  latencyState.instant = now()
  const latency = latencyState.latencies[Math.min(latencyState.totalCount++, latencyState.latencies.length - 1)]
  return Math.max(latency, Number(latencyState.instantCount > MAX_FILE_OPERATIONS_PER_MILLISECOND))
}

/** @param {Promise<unknown>} result @param {number} latency @param {() => void} [onDue] */
export function delayResult(result, latency, onDue, phase = IO_PHASE) {
  result.catch(() => {})
  return waitForEventLoopPhase(latency, phase).then(() => (onDue?.(), result))
}

/** Completes a plugin's call of the asynchronous function `asyncFunction` on the clock. @param {(...args: any[]) => any} asyncFunction */
export const wrapWithVirtualCompletion = (asyncFunction) =>
  wrapFunction(asyncFunction, (proceed) => {
    const result = proceed()
    return result instanceof Promise && findCallingPlugin() ? delayResult(result, 0) : result
  })

/** @param {unknown} value */
function toPath(value) {
  if (value instanceof URL && value.protocol === 'file:') return fileURLToPath(value)
  return typeof value === 'string' || Buffer.isBuffer(value) ? String(value) : undefined
}

/** The error with which an operation must fail, if any. @param {string} syscall @param {string[]} paths */
function createFaultError(syscall, paths) {
  for (const path of paths) {
    const fault = findFault(
      ({ file }) => file && (containsPath(file, resolve(path)) || containsPath(file, resolveLinks(path))),
    )
    if (!fault) continue
    const { code, description } = fault
    record('file_failed', { path, code })
    const error = new Error(
      `${code}: ${description}, ${syscall} ${paths.map((operand) => `'${operand}'`).join(' -> ')}`,
    )
    return Object.assign(
      error,
      { errno: getErrno(fault), code, syscall, path: paths[0] },
      paths[1] && { dest: paths[1] },
    )
  }
}

/**
 * Returns `undefined` unless the operation is a plugin's.
 * @param {string} name A key of `OPERATIONS`. @param {any[]} args
 * @returns {{error?: Error, onSuccess: (result: any) => void} | undefined}
 */
function beginFileOperation(name, args) {
  const { syscall, pathCount = 1, changes } = OPERATIONS[name]
  const file = openFiles.get(args[0])
  const stream = fileStreamAsyncContext.getStore()
  const paths = file ? [file.path] : args.slice(0, pathCount).flatMap((arg) => toPath(arg) ?? [])
  if (paths.length < pathCount) return
  const attribution =
    findDirectCaller() ?? file?.attribution ?? (name === 'open' && stream?.path === args[0] && stream?.attribution)
  if (!attribution) return
  if (name === 'close') openFiles.delete(args[0])
  const changedPaths = changes?.(paths, args) ?? []
  const recordWrite = createWriteRecorder(attribution)
  return {
    error: file ? undefined : createFaultError(syscall, paths),
    onSuccess(result) {
      if (name === 'open') openFiles.set(result, { path: resolveLinks(paths[0]), attribution })
      if (name === 'open' && typeof result === 'object') interceptFileHandle(result)
      for (const path of name === 'mkdtemp' ? [resolveLinks(String(result))] : changedPaths)
        recordWrite(path, name === 'mkdir' || name === 'mkdtemp')
    },
  }
}

/** Node implements some operations with others, which must not be counted again. */
let isInFileOperation = false

/** @param {() => any} proceed */
function runFileOperation(proceed) {
  isInFileOperation = true
  try {
    return proceed()
  } finally {
    isInFileOperation = false
  }
}

/** @param {string} name @returns {Interceptor} */
const interceptSync = (name) => (proceed, args) => {
  const operation = !isInFileOperation && runFileOperation(() => beginFileOperation(name, args))
  if (!operation) return proceed()
  if (operation.error) throw operation.error
  const result = runFileOperation(proceed)
  operation.onSuccess(result)
  return result
}

/** @param {string} name @returns {Interceptor} */
const interceptCallback = (name) => (proceed, args) => {
  const hasCallback = typeof args.at(-1) === 'function'
  const operation =
    !isInFileOperation && (hasCallback || name === 'close') && runFileOperation(() => beginFileOperation(name, args))
  if (!operation || !hasCallback) return proceed()
  const callback = AsyncResource.bind(args.at(-1))
  /** @type {unknown[] | undefined} */
  let results = operation.error && [operation.error]
  let isDue = false
  const { promise: completion, resolve: resolveCompletion, reject: rejectCompletion } = Promise.withResolvers()
  const endTracking = trackWrite(results ? '' : name, args, completion)
  completion.catch(() => {})
  /** @param {unknown[]} values */
  function onCompleted(...values) {
    results = values
    if (!values[0]) operation.onSuccess(values[1])
    ;(values[0] ? rejectCompletion : resolveCompletion)(values[0])
    if (isDue) callback(...values)
  }
  if (!results) runFileOperation(() => proceed(args.with(-1, onCompleted)))
  schedule(takeLatency(), () => {
    isDue = true
    endTracking()
    if (results) callback(...results)
  })
}

/** @param {string} name @param {unknown} [handle] For a method of a `FileHandle`. @returns {Interceptor} */
const interceptPromise = (name, handle) => (proceed, args) => {
  const operation =
    !isInFileOperation && runFileOperation(() => beginFileOperation(name, handle ? [handle, ...args] : args))
  if (!operation) return proceed()
  const result = operation.error ? Promise.reject(operation.error) : runFileOperation(proceed)
  observeResult(result, ({ isRejected, value }) => isRejected || operation.onSuccess(value))
  return delayResult(result, takeLatency(), trackWrite(handle ? '' : name, args, result))
}

/** @param {any} handle */
function interceptFileHandle(handle) {
  for (const name of Object.keys(OPERATIONS).filter((key) => typeof handle[key] === 'function')) {
    const value = wrapFunction(handle[name], interceptPromise(name, handle))
    Object.defineProperty(handle, name, { value, writable: true, configurable: true })
  }
}

export function interceptFileOperations() {
  /** @param {any} object @param {string} key @param {Interceptor} interceptor */
  function replaceFunction(object, key, interceptor) {
    if (typeof object[key] === 'function') object[key] = wrapFunction(object[key], interceptor)
  }
  replaceFunction(fs.realpath, 'native', interceptCallback('realpath'))
  replaceFunction(fs.realpathSync, 'native', interceptSync('realpath'))
  for (const name of Object.keys(OPERATIONS)) {
    replaceFunction(fs, name, interceptCallback(name))
    replaceFunction(fs, `${name}Sync`, interceptSync(name))
    replaceFunction(promises, name, interceptPromise(name))
  }
  for (const name of ['createReadStream', 'createWriteStream']) {
    replaceFunction(fs, name, (proceed, [path]) =>
      fileStreamAsyncContext.run({ path, attribution: findDirectCaller() }, proceed),
    )
  }
  replaceFunction(fs, 'existsSync', (proceed, [target]) => {
    const path = !isInFileOperation && findFault(({ file }) => file) && findDirectCaller() && toPath(target)
    return path && runFileOperation(() => createFaultError('access', [path])) ? false : proceed()
  })
}
