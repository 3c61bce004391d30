// Makes `error.stack`, and with it every finding, give positions in the plugins' source files.
import { pathToFileURL } from 'node:url'
import { findPluginFile, sendLoaderRequest } from './loader-requests.js'

/** @typedef {{file: string, line: number, column: number}} Position */

/** @type {Map<string, Position | undefined>} */
const positionCache = new Map()

/** @param {string} pathOrUrl @param {number} line @param {number} column */
export function findSourcePosition(pathOrUrl, line, column) {
  const file = findPluginFile(pathOrUrl)
  if (!file) return
  const requestSourcePosition = () => sendLoaderRequest(file, { mapPosition: { line, column } }).result ?? undefined
  return positionCache.getOrInsertComputed(`${pathOrUrl}:${line}:${column}`, requestSourcePosition)
}

export function enableSourceMaps() {
  const formatStack = Error.prepareStackTrace
  /** @param {any} callSite */
  function mapCallSite(callSite) {
    const [name, line, column] = [callSite.getFileName(), callSite.getLineNumber(), callSite.getColumnNumber()]
    const position = name && line ? findSourcePosition(name, line, column) : undefined
    if (!position) return callSite
    const file = name.startsWith('file:') ? pathToFileURL(position.file) : position.file
    return `${callSite}`.replace(`${name}:${line}:${column}`, () => `${file}:${position.line}:${position.column}`)
  }
  Error.prepareStackTrace = (error, callSites) => formatStack(error, callSites.map(mapCallSite))
}
