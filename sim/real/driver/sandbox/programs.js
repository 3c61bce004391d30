// Decides what a spawn executes. Node's permission model does not restrict a child process, so only two kinds start:
// a scripted program, and ripgrep.
import { accessSync, constants, readFileSync, realpathSync, statSync } from 'node:fs'
import { resolve } from 'node:path'

/**
 * @typedef {{file: string, args: string[], cwd?: string, envPairs: string[], stdio: unknown[]}} SpawnOptions
 * @typedef {{sandbox: import('./index.js').SandboxOptions, defaultStub: string, launcher: string}} ProgramOptions
 */

const RIPGREP_PATH_PATTERN = /\/node_modules\/@vscode\/ripgrep[^/]*\/bin\/rg$/
/** The options with which ripgrep runs another program. */
const RIPGREP_EXEC_OPTION = /^(--(pre|hostname-bin|search-zip)(=|$)|-[a-zA-Z]*z)/
/** The variables that make ripgrep or the dynamic linker load further options or code. */
const CODE_LOADING_ENV_VAR_PATTERN = /^(RIPGREP_|LD_|DYLD_)/

/** Such a command is looked up in the scenario's `shell`, and never run. @param {string} file @param {string[]} args */
export const isShellCommand = (file, args) => /(^|\/)(ba|z|da)?sh$/.test(file) && /^-l?c$/.test(args.at(-2) ?? '')

/** Whether DSH is testing for systemd scopes, which it does from 0.2 on. @param {SpawnOptions} options */
export const isSystemdProbe = ({ file, args }) =>
  file === 'systemd-run' && args.some((arg) => arg.startsWith('--unit=dsh-subprocess-probe'))

/** @param {string} path */
function isFile(path) {
  try {
    return statSync(path).isFile()
  } catch {
    return false
  }
}

/** @param {string} path */
function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK)
    return true
  } catch {
    return false
  }
}

/** The paths that `execvp` would try. @param {string} file @param {SpawnOptions} options */
function listExecutableCandidates(file, { cwd, envPairs }) {
  const searchPath = envPairs.find((pair) => pair.startsWith('PATH='))?.slice(5) ?? process.env.PATH ?? ''
  return (file.includes('/') ? [''] : searchPath.split(':')).map((directory) => resolve(cwd || '', directory, file))
}

/**
 * Rewrites `options` so that they start what the scenario defines for `options.file`.
 * @param {SpawnOptions} options
 * @param {ProgramOptions & {hasDefaultStub: boolean, deny: import('./index.js').Deny}} context
 * @returns {'shim' | 'ripgrep' | 'missing'}
 */
export function selectProgram(options, { sandbox, defaultStub, launcher, hasDefaultStub, deny }) {
  const { file, args } = options
  const { root } = sandbox
  /** @param {string} path */
  const isLauncher = (path) =>
    statSync(path).size === Buffer.byteLength(launcher) && readFileSync(path, 'utf8') === launcher

  const candidates = listExecutableCandidates(file, options)
  // A path that a plugin hard-codes names a virtual file. In a scenario, `process.execPath` is `node`.
  const scenarioPaths =
    file === process.execPath
      ? listExecutableCandidates('node', { ...options, envPairs: [] })
      : candidates.map((path) => (path.startsWith(`${root}/`) ? path : root + path))
  const programPath = [...scenarioPaths, ...candidates].find(isFile)

  const isRipgrep =
    programPath === file && RIPGREP_PATH_PATTERN.test(file) && !realpathSync(file).startsWith(`${root}/`)
  if (isRipgrep) {
    options.envPairs = options.envPairs.filter((pair) => !CODE_LOADING_ENV_VAR_PATTERN.test(pair))
    const optionCount = args.includes('--') ? args.indexOf('--') : args.length
    const option = args.slice(1, optionCount).find((arg) => RIPGREP_EXEC_OPTION.test(arg))
    return option ? deny(`running ripgrep with ${option}`) : 'ripgrep'
  }
  if (programPath && isLauncher(programPath)) {
    options.file = programPath
    return 'shim'
  }
  const isStartable = programPath !== undefined && isExecutable(programPath)
  if (isShellCommand(file, args) || (hasDefaultStub && (isStartable || !programPath))) {
    Object.assign(options, { file: defaultStub, args: [args[0], file, ...args.slice(1)] })
    return 'shim'
  }
  if (isStartable) deny(`running the unscripted program ${programPath}`)
  // An absolute path makes the spawn fail with the usual error, without a search of the default PATH.
  options.file = programPath ?? candidates[0]
  return 'missing'
}
