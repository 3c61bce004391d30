// Completes Node's permission model, which sandbox.rs enables: reports each denial, and guards what the flags allow.
import { subscribe } from 'node:diagnostics_channel'
import os from 'node:os'
import { guardFileSystem } from './file-system.js'
import { getBinding } from './internals.js'

/**
 * @typedef {(operation: string) => never} Deny Ends the run as unsupported.
 * @typedef {{root: string, reservedDirectory: string}} SandboxOptions See sandbox.rs.
 */

/** @type {Record<string, (resource: string) => string>} The denied operation, by permission scope. */
const DENIAL_FORMATTERS_BY_SCOPE = {
  fs: (path) => `write access to ${path}`,
  net: (address) => (address ? `network access to ${address}` : 'network access'),
  child: (program) => `running ${program}`,
  worker: () => 'a worker thread',
  addon: (path) => `the native addon ${path}`,
  inspector: () => 'the inspector',
  wasi: () => 'WASI',
  ffi: () => 'node:ffi',
  'openssl-store': () => 'an OpenSSL store',
}

/** The packages whose native addons DSH loads. The last one loads a copy from a `native-cache` directory in TMPDIR. */
const DSH_ADDONS =
  /\/(node_modules|native-cache)\/(@deepseek-ai\/[^/]+|@koromix\/koffi-[^/]+|koffi|node-pty|@img\/sharp-[^/]+|node-addon-require-builtin[^/]*)\/(?!.*node_modules\/)/

/** The arguments of `process.binding` that give no access to files, processes or sockets. */
const ALLOWED_PROCESS_BINDINGS = ['buffer', 'config', 'constants', 'util', 'uv']

/** @param {Deny} deny */
function guardNativeCode(deny) {
  const { dlopen } = process
  process.dlopen = (/** @type {any} */ module, path, ...flags) => {
    if (!DSH_ADDONS.test(path)) deny(DENIAL_FORMATTERS_BY_SCOPE.addon(path))
    dlopen(module, path, ...flags)
    // node-pty starts programs without `child_process`.
    if (path.endsWith('/pty.node')) {
      module.exports = {
        ...module.exports,
        fork: (/** @type {string} */ file) => deny(`running ${file} in a terminal`),
      }
    }
  }
  Object.assign(process, {
    execve: (/** @type {string} */ file) => deny(`running ${file} with process.execve`),
    binding: (/** @type {string} */ name) =>
      ALLOWED_PROCESS_BINDINGS.includes(name) ? getBinding(name) : deny(`process.binding('${name}')`),
  })
}

/** @type {Set<number>} The processes of this run. */
export const signalTargets = new Set([process.pid])

/** @param {Deny} deny */
function guardSignals(deny) {
  const { kill } = process
  process.kill = (pid, signal) => {
    const isUntrackedProcess = signal !== 0 && Number.isInteger(Number(pid)) && !signalTargets.has(Math.abs(pid))
    return isUntrackedProcess ? deny(`a signal to process ${pid}`) : kill(pid, signal)
  }
}

/** @param {SandboxOptions} options @param {(reason: string) => never} reportUnsupported */
export function enableSandbox(options, reportUnsupported) {
  /** @type {Deny} */
  const deny = (operation) => reportUnsupported(`${operation}, which the sandbox denies`)
  // Node publishes a denial before it throws, so the run ends before any code can catch the error.
  for (const [scope, describe] of Object.entries(DENIAL_FORMATTERS_BY_SCOPE))
    subscribe(`node:permission-model:${scope}`, (/** @type {any} */ { resource }) => deny(describe(resource)))
  guardFileSystem(options, deny)
  guardNativeCode(deny)
  guardSignals(deny)
  // Node would copy these flags into the NODE_OPTIONS of each child, and DSH's loader would act on them.
  process.execArgv.length = 0
  // The password database has the user's real home directory.
  const { userInfo } = os
  Object.assign(os, { userInfo: (/** @type {any} */ options) => ({ ...userInfo(options), homedir: os.homedir() }) })
  return deny
}
