// Node's permission model compares paths lexically, so a symlink defeats it, and it disables the functions that change
// a file through its descriptor. This module checks resolved paths, and restores those functions.
import fs from 'node:fs'
import { basename, dirname, isAbsolute, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { getBinding, requireInternal } from './internals.js'

/** @typedef {import('./index.js').Deny} Deny */
/** @typedef {(path: unknown, followsSymlink: boolean) => void} CheckWrite */

// `syncBuiltinESMExports` skips this module, so an `import` here would leave the original class in its named exports.
const sqlite = process.getBuiltinModule('node:sqlite')
const MAX_SYMLINK_DEPTH = 40
const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC } = fs.constants
const { readlinkSync, fstatSync, statSync } = fs
const realpathSync = fs.realpathSync.native

/** For each function that writes: the indexes of the paths that it changes, and whether it follows a final symlink. */
const WRITE_FUNCTIONS = /** @type {const} */ ([
  [['appendFile', 'chmod', 'chown', 'mkdir', 'truncate', 'utimes', 'writeFile'], [0], true],
  [['lchown', 'lutimes', 'mkdtemp', 'mkdtempDisposable', 'mkstemp', 'rm', 'rmdir', 'unlink'], [0], false],
  [['copyFile', 'cp'], [1], true],
  [['link'], [0, 1], true],
  [['rename'], [0, 1], false],
  [['symlink'], [1], false],
])

/** @param {unknown} value @returns {string | undefined} `undefined` for a descriptor or an invalid argument. */
function toPath(value) {
  if (value instanceof URL) return value.protocol === 'file:' ? fileURLToPath(value) : undefined
  if (value instanceof Uint8Array) return Buffer.from(value).toString()
  return typeof value === 'string' ? value : undefined
}

/** @template T @param {() => T} action @returns {T | undefined} `undefined` if `action` throws. */
function tryCall(action) {
  try {
    return action()
  } catch {
    return undefined
  }
}

/**
 * Returns the path that the kernel would reach. Neither the file nor the target of a symlink has to exist.
 * @param {string} path @param {boolean} followsSymlink @returns {string}
 */
function resolveSymlinks(path, followsSymlink, depth = 0) {
  const followsLastSymlink = followsSymlink || path.endsWith('/')
  const existing = followsLastSymlink && tryCall(() => realpathSync(path))
  if (existing || dirname(path) === path) return existing || path
  const parent = resolveSymlinks(dirname(path), true, depth)
  const resolved = join(parent, basename(path))
  const target = followsLastSymlink && depth < MAX_SYMLINK_DEPTH && tryCall(() => readlinkSync(resolved))
  return target ? resolveSymlinks(isAbsolute(target) ? target : `${parent}/${target}`, true, depth + 1) : resolved
}

/** @param {unknown} flags */
const isWriteMode = (flags) =>
  typeof flags === 'number'
    ? (flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) !== 0
    : typeof flags === 'string' && /[wa+]/.test(flags)

/** @param {fs.BigIntStats} stats */
const getFileId = ({ dev, ino }) => `${dev}:${ino}`

/** Calls `before` with the argument array of `owner[name]`. @param {any} owner @param {string} name @param {(args: any[]) => void} before */
function intercept(owner, name, before) {
  if (!owner[name]) return
  owner[name] = new Proxy(owner[name], {
    apply(target, receiver, args) {
      before(args)
      return Reflect.apply(target, receiver, args)
    },
  })
}

/** Intercepts the callback, synchronous and promise variants. @param {string} name @param {(args: any[]) => void} before */
function interceptVariants(name, before) {
  intercept(fs, name, before)
  intercept(fs, `${name}Sync`, before)
  intercept(fs.promises, name, before)
}

/** @param {(descriptor: number) => void} checkDescriptor Called before a file's metadata changes. */
function restoreDisabledFunctions(checkDescriptor) {
  const binding = getBinding('fs')
  const { FileHandle } = requireInternal('internal/fs/promises')
  const { parseFileMode } = requireInternal('internal/validators')
  /** @param {unknown} oncomplete */
  const createRequest = (oncomplete) => Object.assign(new binding.FSReqCallback(), { oncomplete })
  /** @type {[name: string, method: string, convertArguments?: (...args: any[]) => unknown[]][]} */
  const functions = [
    ['fsync', 'sync'],
    ['fdatasync', 'datasync'],
    ['fchmod', 'chmod', (mode) => [parseFileMode(mode, 'mode')]],
    ['fchown', 'chown', (uid, gid) => [uid, gid]],
    ['futimes', 'utimes', (atime, mtime) => [atime, mtime].map(/** @type {any} */ (fs)._toUnixTimestamp)],
  ]
  for (const [name, method, convertArguments] of functions) {
    /** @param {number} descriptor @param {unknown[]} args @param {unknown[]} request Empty for a synchronous call. */
    const callBinding = (descriptor, args, ...request) => {
      if (convertArguments) checkDescriptor(descriptor)
      return binding[name](descriptor, ...(convertArguments?.(...args) ?? []), ...request)
    }
    Object.assign(fs, {
      [`${name}Sync`]: (/** @type {number} */ descriptor, /** @type {unknown[]} */ ...args) =>
        callBinding(descriptor, args),
      [name]: (/** @type {number} */ descriptor, /** @type {unknown[]} */ ...args) =>
        callBinding(descriptor, args, createRequest(args.pop())),
    })
    FileHandle.prototype[method] = async function (/** @type {unknown[]} */ ...args) {
      // On a closed handle, `stat` rejects with Node's own EBADF error.
      await (this.fd === -1 ? this.stat() : callBinding(this.fd, args, binding.kUsePromises))
    }
  }
  // These call the disabled `fsync` directly. Durability has no effect in a temporary directory.
  for (const name of ['writeFile', 'appendFile']) {
    intercept(fs.promises, name, (args) => {
      if (args[2]?.flush === true) args[2] = { ...args[2], flush: false }
    })
  }
  // The permission model disables these too. Node's native code still denies a target outside the run.
  const { getValidatedPath } = requireInternal('internal/fs/utils')
  /** @param {unknown} target @param {unknown} path @param {unknown[]} request */
  const createSymlink = (target, path, ...request) =>
    binding.symlink(getValidatedPath(target, 'target'), getValidatedPath(path), 0, ...request)
  Object.assign(fs, {
    symlinkSync: (/** @type {unknown[]} */ ...[target, path]) => createSymlink(target, path),
    symlink: (/** @type {unknown[]} */ ...[target, path, ...args]) =>
      createSymlink(target, path, createRequest(args.pop())),
  })
  fs.promises.symlink = async (target, path) => void (await createSymlink(target, path, binding.kUsePromises))
}

/** Node publishes SQLite's denials only after it has thrown. @param {CheckWrite} checkWrite @param {Deny} deny */
function guardSqlite(checkWrite, deny) {
  /** @param {() => any} action */
  function reportDenial(action) {
    try {
      return action()
    } catch (/** @type {any} */ error) {
      if (error?.code === 'ERR_ACCESS_DENIED') deny(`write access to ${error.resource || 'an SQLite database'}`)
      throw error
    }
  }
  /** @type {ProxyHandler<any>} */
  const handler = {
    apply: (target, receiver, args) => reportDenial(() => Reflect.apply(target, receiver, args)),
    construct(target, args, newTarget) {
      if (args[0] !== ':memory:' && !args[1]?.readOnly) checkWrite(args[0], true)
      return reportDenial(() => Reflect.construct(target, args, newTarget))
    },
  }
  for (const { prototype } of /** @type {any[]} */ ([sqlite.DatabaseSync, sqlite.StatementSync])) {
    for (const name of ['open', 'exec', 'prepare', 'run', 'get', 'all'].filter((name) => name in prototype))
      prototype[name] = new Proxy(prototype[name], handler)
  }
  intercept(sqlite, 'backup', (args) => checkWrite(args[1], true))
  // The class may be exported under several names.
  const { DatabaseSync } = sqlite
  const guarded = new Proxy(DatabaseSync, handler)
  for (const [name, value] of Object.entries(sqlite))
    if (value === DatabaseSync) Object.assign(sqlite, { [name]: guarded })
}

/** @param {import('./index.js').SandboxOptions} options @param {Deny} deny */
export function guardFileSystem({ root, reservedDirectory }, deny) {
  /** @param {string} path */
  const isWritable = (path) => `${path}/`.startsWith(`${root}/`) && !`${path}/`.startsWith(`${reservedDirectory}/`)

  /** @type {CheckWrite} */
  function checkWrite(value, followsSymlink) {
    const path = toPath(value)
    const resolved = path && resolveSymlinks(path, followsSymlink)
    if (resolved && !isWritable(resolved)) deny(`write access to ${resolved}`)
  }

  /** @type {Map<string, string>} The files outside `root` that were opened for reading, by `getFileId`. */
  const readOnlyFiles = new Map()

  /** @param {unknown} value @param {unknown} flags */
  function checkOpen(value, flags) {
    const path = toPath(value)
    if (!path) return
    if (isWriteMode(flags) && path !== '/dev/null') return checkWrite(path, true)
    const resolved = resolveSymlinks(path, true)
    if (!isWritable(resolved))
      tryCall(() => readOnlyFiles.set(getFileId(statSync(resolved, { bigint: true })), resolved))
  }

  restoreDisabledFunctions((descriptor) => {
    const path = tryCall(() => readOnlyFiles.get(getFileId(fstatSync(descriptor, { bigint: true }))))
    if (path) deny(`write access to ${path}`)
  })
  for (const [names, indexes, followsSymlink] of WRITE_FUNCTIONS) {
    for (const name of names) {
      interceptVariants(name, (args) => {
        if (name.endsWith('File') && args[indexes[0]] === '/dev/null') return
        for (const index of indexes) checkWrite(args[index], followsSymlink)
      })
    }
  }
  interceptVariants('open', ([path, flags]) => checkOpen(path, flags))
  interceptVariants('readFile', ([path, options]) => isWriteMode(options?.flag) && checkOpen(path, options.flag))
  // With a filter, Node copies entry by entry through the functions above.
  intercept(fs, 'cpSync', (args) => (args[2] = { ...args[2], filter: args[2]?.filter ?? (() => true) }))
  guardSqlite(checkWrite, deny)
}
