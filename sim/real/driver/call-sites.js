// Reads the current stack as V8's call sites, which costs a fraction of formatting and parsing `error.stack`.
import { fileURLToPath } from 'node:url'

/** @type {Map<string, string>} */
const pathCache = new Map()

/** @param {string} pathOrUrl Returned unchanged unless it is a `file:` URL. */
export const toFilePath = (pathOrUrl) =>
  pathOrUrl.startsWith('file:') ? pathCache.getOrInsertComputed(pathOrUrl, fileURLToPath) : pathOrUrl

/** @param {unknown} _ @param {NodeJS.CallSite[]} callSites */
const returnCallSites = (_, callSites) => callSites

/** The innermost `depth` frames that lead to the call of `callee`. @param {number} depth @param {Function} callee @returns {NodeJS.CallSite[]} */
export function captureCallSites(depth, callee) {
  const { prepareStackTrace, stackTraceLimit } = Error
  const stackHolder = /** @type {{stack?: unknown}} */ ({})
  Error.prepareStackTrace = returnCallSites
  Error.stackTraceLimit = depth
  try {
    Error.captureStackTrace(stackHolder, callee)
    // While V8 formats another stack it does not call `prepareStackTrace`, and gives a string.
    return Array.isArray(stackHolder.stack) ? stackHolder.stack : []
  } finally {
    Error.prepareStackTrace = prepareStackTrace
    Error.stackTraceLimit = stackTraceLimit
  }
}

/** The absolute path or `node:` name of the code at `callSite`, if it has one. @param {NodeJS.CallSite} callSite */
export function getCallSiteFile(callSite) {
  const name = callSite.getFileName()
  return name && /^(file:\/\/|\/|node:)/.test(name) ? toFilePath(name) : undefined
}

/** The qualified name that `error.stack` shows for `callSite`. @param {NodeJS.CallSite} callSite */
export const getFunctionName = (callSite) => /^(?:async )?(.*) \(/.exec(`${callSite}`)?.[1] ?? ''
