// Tracks the watchers, files and databases that plugins open. The sandbox denies servers and sockets.
import fs from 'node:fs'
import promises from 'node:fs/promises'
import { resolve } from 'node:path'
import { findPluginCaller } from './attribution.js'
import { resolveLinks } from './file-changes.js'
import { listOpenFiles } from './files.js'
import { wrapFunction } from './intercept.js'
import { recordSideEffect } from './report.js'
import { createWriteRecorder } from './writes.js'

/** @typedef {{what: string, attribution: import('./attribution.js').Attribution, isOpen: () => boolean, close: () => unknown}} Handle */

// `syncBuiltinESMExports` skips this module, so an `import` here would leave the original class in its named exports.
const sqlite = process.getBuiltinModule('node:sqlite')
const { statSync } = fs
/** @type {Map<object, Handle>} */
const handles = new Map()

/** @param {object} object @param {Omit<Handle, 'attribution'>} handle */
function trackHandle(object, handle) {
  const attribution = findPluginCaller()
  if (!attribution || handles.get(object)?.isOpen()) return
  recordSideEffect(attribution)
  handles.set(object, { ...handle, attribution })
}

export function interceptHandles() {
  const describeWatcher = (/** @type {unknown} */ path) => `a watcher of ${resolveLinks(String(path))}`
  Object.assign(fs, {
    watch: wrapFunction(fs.watch, (proceed, [path]) => {
      const watcher = proceed()
      let isOpen = true
      watcher.once('close', () => (isOpen = false))
      trackHandle(watcher, { what: describeWatcher(path), isOpen: () => isOpen, close: () => watcher.close() })
      return watcher
    }),
    watchFile: wrapFunction(fs.watchFile, (proceed, [path]) => {
      const watcher = proceed()
      const isOpen = () => watcher.listenerCount('change') > 0
      trackHandle(watcher, { what: `a watcher of ${resolve(String(path))}`, isOpen, close: () => fs.unwatchFile(path) })
      return watcher
    }),
  })
  Object.assign(promises, {
    watch: wrapFunction(promises.watch, (proceed, [path, rawOptions]) => {
      const options = typeof rawOptions === 'string' ? { encoding: rawOptions } : { ...rawOptions }
      const controller = new AbortController()
      const signal = AbortSignal.any([controller.signal, options.signal ?? controller.signal])
      let isOpen = false
      async function* watchChanges() {
        isOpen = true
        try {
          // The consumer of a leaked watcher may not handle an abort error.
          for await (const change of proceed([path, { ...options, signal }])) yield change
        } catch (error) {
          if (!controller.signal.aborted) throw error
        } finally {
          isOpen = false
        }
      }
      const changes = watchChanges()
      const close = () => controller.abort()
      trackHandle(changes, { what: describeWatcher(path), isOpen: () => isOpen && !signal.aborted, close })
      return changes
    }),
  })
  interceptDatabases()
}

/** @type {Map<string, string>} The version of each database file that a plugin has opened. */
const databaseFingerprints = new Map()

/** SQLite writes without `node:fs`, so a change shows only in the files. @param {string} path */
const getDatabaseFingerprint = (path) =>
  ['', '-wal']
    .map((suffix) => statSync(path + suffix, { bigint: true, throwIfNoEntry: false }))
    .map((stats, index) => (stats && (index === 0 || stats.size > 0) ? `${stats.size} ${stats.mtimeNs}` : ''))
    .join()

function recordDatabaseWrites() {
  for (const [path, previousVersion] of databaseFingerprints) {
    databaseFingerprints.set(path, getDatabaseFingerprint(path))
    const attribution = databaseFingerprints.get(path) !== previousVersion && findPluginCaller()
    if (attribution) createWriteRecorder(attribution)(resolveLinks(path))
  }
}

function interceptDatabases() {
  const { DatabaseSync, StatementSync } = sqlite
  const trackedClass = new Proxy(DatabaseSync, {
    construct(target, args, subclass) {
      const isFile = typeof args[0] === 'string' && !/^(?::memory:$|file:|$)/.test(args[0])
      if (isFile && findPluginCaller())
        databaseFingerprints.set(resolve(args[0]), getDatabaseFingerprint(resolve(args[0])))
      const database = Reflect.construct(target, args, subclass)
      const close = () => database.close()
      trackHandle(database, { what: `the database ${args[0]}`, isOpen: () => database.isOpen, close })
      recordDatabaseWrites()
      return database
    },
  })
  Object.assign(sqlite, { Database: trackedClass, DatabaseSync: trackedClass })
  for (const prototype of /** @type {any[]} */ ([DatabaseSync.prototype, StatementSync.prototype])) {
    for (const name of ['all', 'close', 'exec', 'get', 'run'].filter((name) => name in prototype)) {
      prototype[name] = wrapFunction(prototype[name], (proceed) => {
        const result = proceed()
        recordDatabaseWrites()
        return result
      })
    }
  }
}

export const listOpenHandles = () => [
  ...[...handles.values()].filter(({ isOpen }) => isOpen()),
  ...listOpenFiles().map(({ path, attribution }) => ({ what: `the file ${path}`, attribution })),
]

/** Closes the leaked watchers and databases, so that the process can take another run. */
export function closeHandles() {
  databaseFingerprints.clear()
  for (const { isOpen, close } of handles.values()) if (isOpen()) close()
  handles.clear()
}
