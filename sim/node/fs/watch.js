// fs.watch and fs.watchFile.

/** @typedef {(...args: any[]) => void} Listener */

/**
 * @param {{ watch(path: unknown, recursive: unknown, listener: Listener): () => void, poll(interval: number, onPoll: Listener, path: string): () => void }} native
 * @param {import('../../engine/types.js').Require} require
 */
export default (native, require) => {
  const EventEmitter = require('node:events')
  const fs = require('node:fs')
  const { Stats } = require('sim:fs/entries')

  class Watcher extends EventEmitter {
    /** @type {(() => void) | undefined} */
    _stop

    /** Drops events that were still pending when the watcher closed. @param {unknown[]} args */
    _emitChange(...args) {
      if (this._stop) this.emit('change', ...args)
    }

    close() {
      if (!this._stop) return
      this._stop()
      this._stop = undefined
      process.nextTick(() => this.emit('close'))
    }

    ref() {
      return this
    }

    unref() {
      return this
    }
  }

  /** @param {unknown} path @param {any[]} rest */
  function watch(path, ...rest) {
    const [options, watcher] = [rest[0], new Watcher()]
    watcher._stop = native.watch(path, options?.recursive, (...args) => watcher._emitChange(...args))
    if (typeof rest.at(-1) === 'function') watcher.on('change', rest.at(-1))
    if (options?.signal?.aborted) watcher.close()
    else options?.signal?.addEventListener('abort', () => watcher.close(), { once: true })
    return watcher
  }

  /** @param {unknown} path @param {{ signal?: AbortSignal }} [options] */
  async function* changes(path, options) {
    const watcher = watch(path, { ...options, signal: undefined })
    try {
      for await (const [eventType, filename] of EventEmitter.on(watcher, 'change', options))
        yield { eventType, filename }
    } finally {
      watcher.close()
    }
  }

  /** @type {Map<string, Watcher>} */
  const pollingWatchers = new Map()
  const resolvePath = (/** @type {unknown} */ path) => require('node:path').resolve(String(path))

  /** @param {string} path @param {any[]} rest */
  function watchFile(path, ...rest) {
    const watcher = pollingWatchers.get(resolvePath(path)) ?? new Watcher()
    if (!watcher._stop) {
      const readStats = () => (fs.existsSync(path) ? fs.statSync(path) : new Stats(0, 0, 0, 0, 0))
      let lastStats = readStats()
      if (lastStats.ino === 0) setImmediate(() => watcher._emitChange(lastStats, lastStats))
      const onPoll = () => {
        const [current, previous] = [readStats(), lastStats]
        lastStats = current
        if (['ino', 'mtimeMs', 'mode'].some((key) => current[key] !== previous[key]))
          watcher._emitChange(current, previous)
      }
      watcher._stop = native.poll(rest[0]?.interval ?? 5007, onPoll, resolvePath(path))
      pollingWatchers.set(resolvePath(path), watcher)
    }
    return watcher.on('change', rest.at(-1))
  }

  /** @param {unknown} path @param {Listener} [listener] */
  function unwatchFile(path, listener) {
    const watcher = pollingWatchers.get(resolvePath(path))
    if (listener) watcher?.removeListener('change', listener)
    else watcher?.removeAllListeners('change')
    if (watcher?.listenerCount('change') === 0) watcher.close()
  }

  return { watch, changes, watchFile, unwatchFile }
}
