// Which paths each of Node's file operations uses and changes.
import { constants, existsSync, lstatSync, realpathSync } from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'

/** The absolute form of `path`, with the symbolic links of its existing part resolved. @param {string} path @returns {string} */
export function resolveLinks(path) {
  const absolute = resolve(path)
  return existsSync(absolute) ? realpathSync(absolute) : resolveParentSymlinks(absolute)
}

/** Like `resolveLinks`, but a link at `path` itself is not followed. @param {string} path */
function resolveParentSymlinks(path) {
  const absolute = resolve(path)
  return absolute === dirname(absolute) ? absolute : join(resolveLinks(dirname(absolute)), basename(absolute))
}

/** @param {string} path @returns {string[]} */
const listMissingDirectories = (path) =>
  existsSync(path) || path === dirname(path) ? [] : [...listMissingDirectories(dirname(path)), path]

/** @param {string} path */
function hasDirectoryEntry(path) {
  try {
    return Boolean(lstatSync(path))
  } catch {
    return false
  }
}

/** @param {string} path @param {unknown} flags */
function isChangedByOpen(path, flags) {
  const truncates = typeof flags === 'number' ? flags & constants.O_TRUNC : String(flags).startsWith('w')
  return truncates || !existsSync(path)
}

/**
 * `changes` is evaluated before the operation, and applies if it succeeds.
 * @typedef {{syscall: string, pathCount?: number, changes?: (paths: string[], args: any[]) => string[]}} Operation
 */

/** @param {string[]} paths */
const resolveDestinationSymlinks = (paths) => paths.slice(-1).map(resolveLinks)
/** @param {string[]} paths */
const resolveDestinationParentSymlinks = (paths) => paths.slice(-1).map(resolveParentSymlinks)

/** @type {Record<string, Operation>} By the name of the asynchronous form. `pathCount` is 1 by default. */
export const OPERATIONS = {
  access: { syscall: 'access' },
  appendFile: { syscall: 'open', changes: resolveDestinationSymlinks },
  chmod: { syscall: 'chmod', changes: resolveDestinationSymlinks },
  close: { syscall: 'close' },
  copyFile: { syscall: 'copyfile', pathCount: 2, changes: resolveDestinationSymlinks },
  cp: { syscall: 'lstat', pathCount: 2, changes: resolveDestinationSymlinks },
  fstat: { syscall: 'fstat' },
  fsync: { syscall: 'fsync' },
  ftruncate: { syscall: 'ftruncate', changes: resolveDestinationSymlinks },
  link: { syscall: 'link', pathCount: 2, changes: resolveDestinationParentSymlinks },
  lstat: { syscall: 'lstat' },
  mkdir: { syscall: 'mkdir', changes: ([path]) => listMissingDirectories(resolveLinks(path)) },
  mkdtemp: { syscall: 'mkdtemp' },
  open: {
    syscall: 'open',
    changes: (paths, [, flags]) => (isChangedByOpen(paths[0], flags) ? resolveDestinationSymlinks(paths) : []),
  },
  opendir: { syscall: 'opendir' },
  read: { syscall: 'read' },
  readdir: { syscall: 'scandir' },
  readFile: { syscall: 'open' },
  readlink: { syscall: 'readlink' },
  realpath: { syscall: 'realpath' },
  rename: { syscall: 'rename', pathCount: 2, changes: (paths) => paths.map(resolveParentSymlinks) },
  rm: { syscall: 'lstat', changes: (paths) => resolveDestinationParentSymlinks(paths.filter(hasDirectoryEntry)) },
  rmdir: { syscall: 'rmdir', changes: resolveDestinationParentSymlinks },
  stat: { syscall: 'stat' },
  statfs: { syscall: 'statfs' },
  symlink: { syscall: 'symlink', pathCount: 2, changes: resolveDestinationParentSymlinks },
  truncate: { syscall: 'open', changes: resolveDestinationSymlinks },
  unlink: { syscall: 'unlink', changes: resolveDestinationParentSymlinks },
  utimes: { syscall: 'utime', changes: resolveDestinationSymlinks },
  write: { syscall: 'write', changes: resolveDestinationSymlinks },
  writeFile: { syscall: 'open', changes: resolveDestinationSymlinks },
  writev: { syscall: 'write', changes: resolveDestinationSymlinks },
}
