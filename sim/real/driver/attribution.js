// Finds the plugin, file and line behind a stack or a function.
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { captureCallSites, getCallSiteFile, getFunctionName, toFilePath } from './call-sites.js'
import { findPluginFile, isTypeScript, setPluginPackages } from './loader-requests.js'
import { findSourcePosition } from './source-maps.js'

/**
 * @typedef {{id: string, root: string, entry: string}} PluginLocation
 * @typedef {{plugin?: string, site?: {file: string, line: number}}} Attribution
 * @typedef {{file: string, line: number, column: number}} Frame
 */

/** @type {PluginLocation[]} */
let pluginLocations = []
/** @type {string[]} The directories of DSH's packages, and of the libraries that are installed with them. */
let dshDirectories = []
/** @type {string[]} The directories of the packages that only forward a call: Cordis and its scopes. */
let frameworkDirectories = []
/** @type {Map<string, PluginLocation | 'dsh' | 'framework' | 'driver' | 'node' | 'library'>} By file. */
const fileOwnerCache = new Map()
/** @type {Set<string>} */
const loadedFiles = new Set()

/** @param {string} directory Where DSH is installed. @param {Record<string, string>} packageDirectories By name. */
export function setDshPackageDirectories(directory, packageDirectories = {}) {
  dshDirectories = [`${directory}/node_modules`, ...Object.values(packageDirectories)]
  frameworkDirectories = ['@deepseek-ai/cordis', '@deepseek-ai/dsh-scope'].map(
    (name) => packageDirectories[name] ?? `${directory}/node_modules/${name}`,
  )
}

/** @param {PluginLocation[]} plugins */
export function setPluginLocations(plugins) {
  pluginLocations = plugins
  setPluginPackages(plugins)
  fileOwnerCache.clear()
}

/** The frames of a stack, innermost first. @param {any} error @returns {Frame[]} */
function parseFrames(error) {
  const matches = String(error?.stack).matchAll(
    /^ +at (?:async )?(?:.* \()?(file:\/\/.*?|\/.*?|node:.*?):(\d+):(\d+)\)?$/gm,
  )
  return Array.from(matches, ([, file, line, column]) => ({
    file: toFilePath(file),
    line: Number(line),
    column: Number(column),
  }))
}

/** The innermost directory decides, since DSH may be installed in a plugin's directory or the reverse. @param {string} file */
function computeFileOwner(file) {
  const containsFile = (/** @type {string} */ directory) => file.startsWith(`${directory}/`)
  if (file.startsWith('node:')) return 'node'
  if (containsFile(import.meta.dirname)) return 'driver'
  if (frameworkDirectories.some(containsFile)) return 'framework'
  const [installation, ...packages] = dshDirectories
  const plugin =
    pluginLocations.find(({ entry }) => entry === file) ?? pluginLocations.find(({ root }) => containsFile(root))
  const isInDsh = (/** @type {string} */ directory) =>
    containsFile(directory) && directory.length > (plugin?.root.length ?? 0)
  if (packages.some(isInDsh)) return 'dsh'
  if (isInDsh(installation)) return file.includes('/@deepseek-ai/') ? 'dsh' : 'library'
  return plugin ?? 'library'
}

/** @param {string} file */
function getFileOwner(file) {
  if (!fileOwnerCache.has(file)) fileOwnerCache.set(file, computeFileOwner(file))
  return fileOwnerCache.get(file)
}

/** @param {string} file @param {number} line @returns {Required<Attribution> | undefined} */
function createAttribution(file, line) {
  const owner = getFileOwner(file)
  if (typeof owner === 'object') return { plugin: owner.id, site: { file: file.slice(owner.root.length + 1), line } }
}

/** @param {Frame} frame */
const getFrameAttribution = ({ file, line }) => createAttribution(file, line)

/** The stack depths at which a caller is searched for. The cost of a capture grows with its depth. */
const STACK_CAPTURE_DEPTHS = [8, 30]

/** @typedef {(callSite: NodeJS.CallSite, file: string, owner: unknown) => boolean} IsForwarder */

/** @param {IsForwarder} isForwarder Selects the frames to skip, besides libraries'. */
function findCaller(isForwarder) {
  if (pluginLocations.length === 0) return
  for (const depth of STACK_CAPTURE_DEPTHS) {
    const callSites = captureCallSites(depth, findCaller)
    for (const callSite of callSites) {
      const evalFrame = callSite.isEval() ? parseFrames({ stack: ` at ${callSite.getEvalOrigin()}` })[0] : undefined
      const file = evalFrame?.file ?? getCallSiteFile(callSite)
      const owner = file ? getFileOwner(file) : 'library'
      if (!file || owner === 'library' || isForwarder(callSite, file, owner)) continue
      if (typeof owner !== 'object') return
      const [line, column] = [callSite.getLineNumber() ?? 1, callSite.getColumnNumber() ?? 1]
      const position = evalFrame ?? findSourcePosition(String(callSite.getFileName()), line, column)
      return createAttribution(position?.file ?? file, position?.line ?? line)
    }
    if (callSites.length < depth) return
  }
}

/** The plugin and line that called into Cordis, unless DSH did. @param {RegExp} [skippedNames] The functions of Cordis to skip. */
export const findPluginCaller = (skippedNames) =>
  findCaller(
    (callSite, _, owner) =>
      owner === 'driver' ||
      owner === 'node' ||
      (owner === 'framework' && (skippedNames?.test(getFunctionName(callSite)) ?? true)),
  )

/** @param {RegExp} [skippedNames] */
export const findCallingPlugin = (skippedNames) => findPluginCaller(skippedNames)?.plugin

/** The plugin and line that called an intercepted function of Node's, unless Node, DSH or the driver did. */
export const findDirectCaller = () =>
  findCaller((_, file, owner) =>
    owner === 'driver' ? /\/(attribution|files|intercept)\.js$/.test(file) : file === 'node:internal/util',
  )

/** @param {unknown} error */
const listAttributions = (error) => parseFrames(error).flatMap((frame) => getFrameAttribution(frame) ?? [])

/** @param {unknown} error @returns {Attribution} */
export const getErrorAttribution = (error) => listAttributions(error)[0] ?? {}

const ENGINE_ERROR_CLASSES = [TypeError, ReferenceError, RangeError, SyntaxError, URIError]
const ERROR_CONSTRUCTION_PATTERN = /(?:\bnew\s+[\w$.]*|(?<![\w$.])[A-Z]\w*)Error\s*\(/

/** Whether the expression at `frame` constructs an error. @param {Frame} frame */
function isErrorConstruction({ file, line, column }) {
  const text = readFileSync(file, 'utf8').split('\n')[line - 1] ?? ''
  // The columns of transpiled TypeScript are not those of its source.
  return /\.[mc]?tsx?$/.test(file)
    ? ERROR_CONSTRUCTION_PATTERN.test(text)
    : text.slice(column - 1).search(ERROR_CONSTRUCTION_PATTERN) === 0
}

/** See `ErrorOrigin` in sim/trace. @param {any} error */
function getErrorOrigin(error) {
  if (typeof error?.stack !== 'string') return 'plugin'
  const [innermost = ''] = /^ +at .*/m.exec(error.stack) ?? []
  if (innermost.includes('(eval at ')) return 'evaluated'
  const [frame] = parseFrames({ stack: innermost })
  const owner = frame && getFileOwner(frame.file)
  if (owner !== 'library' && typeof owner !== 'object') return 'runtime'
  const isOfEngineClass = ENGINE_ERROR_CLASSES.some(({ prototype }) => Object.getPrototypeOf(error) === prototype)
  if (isOfEngineClass && !isErrorConstruction(frame)) return 'runtime'
  return owner === 'library' || frame.file.slice(owner.root.length).includes('/node_modules/') ? 'library' : 'plugin'
}

/** @param {any} error */
export const serializeError = (error) => ({
  message: String(error),
  origin: getErrorOrigin(error),
  stack: listAttributions(error).map(({ site }) => site),
})

/** @param {unknown} value */
const getFunctionSource = (value) => (typeof value === 'function' ? Function.prototype.toString.call(value) : undefined)

/**
 * Where a plugin defines the function `value`. V8 exposes a function's location only to a debugger, so its source text is
 * searched for in the plugins' modules.
 * @param {unknown} value @returns {Attribution | undefined}
 */
export function findFunctionDefinition(value) {
  const source = getFunctionSource(value)
  if (!source) return
  for (const file of new Set([
    ...pluginLocations.map(({ entry }) => entry),
    ...fileOwnerCache.keys(),
    ...loadedFiles,
  ])) {
    if (typeof getFileOwner(file) !== 'object' || !existsSync(file)) continue
    const text = readFileSync(file, 'utf8')
    const index = text.indexOf(source)
    if (index < 0) continue
    const lines = text.slice(0, index).split('\n')
    const position = isTypeScript(file)
      ? undefined
      : findSourcePosition(file, lines.length, index - text.lastIndexOf('\n', index))
    return createAttribution(position?.file ?? file, position?.line ?? lines.length)
  }
}

/** Makes `findFunctionDefinition` search the module at `url`. @param {string} url */
export function addLoadedModule(url) {
  if (url.startsWith('file:') && /\.[mc]?[jt]sx?$/.test(toFilePath(url))) loadedFiles.add(toFilePath(url))
}

/** @type {Map<string, string[]>} By file. */
const snakeCaseStrings = new Map()

/** Each quoted `snake_case` name of several words in the loaded modules of `plugin`. @param {string} plugin */
export const listSnakeCaseStrings = (plugin) =>
  [...loadedFiles]
    .filter((file) => createAttribution(file, 1)?.plugin === plugin && findPluginFile(file))
    .flatMap((file) =>
      snakeCaseStrings.getOrInsertComputed(
        file,
        () => readFileSync(file, 'utf8').match(/(?<=['"`])[a-z]+(?:_[a-z]+)+(?=['"`])/g) ?? [],
      ),
    )

/** Whether DSH or a library defines the function `value`. @param {unknown} value */
export function isLibraryFunction(value) {
  const source = getFunctionSource(value)
  const isLibraryFile = (/** @type {string} */ file) => typeof getFileOwner(file) !== 'object' && existsSync(file)
  return Boolean(
    source &&
    !source.endsWith('{ [native code] }') &&
    [...loadedFiles].some((file) => isLibraryFile(file) && readFileSync(file, 'utf8').includes(source)),
  )
}

/** The text of all JavaScript files under `directory`. @param {string} directory */
const readSources = (directory) =>
  readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.js'))
    .map((name) => readFileSync(`${directory}/${name}`, 'utf8'))
    .join('\n')

/** @type {string | undefined} */
let driverSources

/** Whether `value` is one of the driver's own wrappers. @param {unknown} value */
export function isDriverFunction(value) {
  const source = getFunctionSource(value)
  // A one-line function such as `() => {}` could be anyone's.
  if (!source?.includes('\n')) return false
  return (driverSources ??= readSources(import.meta.dirname)).includes(source)
}
