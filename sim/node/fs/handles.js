// FileHandle, Dir, and the members of fs with irregular signatures.

/** @param {Record<string, (...args: any[]) => Promise<any>>} operations @param {import('../../engine/types.js').Require} require */
export default (operations, require) => {
  const { coded, unsupported } = require('sim:errors')

  class FileHandle {
    /** @param {number} fd */
    constructor(fd) {
      this.fd = fd
    }

    /** @param {string} name @param {unknown[]} args */
    async _call(name, ...args) {
      if (this.fd === -1) throw Object.assign(new Error('file closed'), { code: 'EBADF', syscall: name })
      return await operations[name](this.fd, ...args)
    }

    /** @param {any} [first] @param {unknown[]} rest */
    async read(first, ...rest) {
      const [buffer, ...range] = ArrayBuffer.isView(first)
        ? [first, ...rest]
        : [first?.buffer ?? Buffer.alloc(16384), first]
      return { bytesRead: await this._call('read', buffer, ...range), buffer }
    }

    /** @param {unknown} buffer @param {unknown[]} rest */
    async write(buffer, ...rest) {
      return { bytesWritten: await this._call('write', buffer, ...rest), buffer }
    }

    /** @param {unknown} buffers @param {number} [position] */
    async writev(buffers, position) {
      return { bytesWritten: await this._call('writev', buffers, position), buffers }
    }

    /** @param {object} [options] */
    createReadStream(options) {
      return require('node:fs').createReadStream(undefined, { ...options, fd: this })
    }

    /** @param {object} [options] */
    createWriteStream(options) {
      return require('node:fs').createWriteStream(undefined, { ...options, fd: this })
    }

    /** @param {object} [options] */
    readLines(options) {
      return require('node:readline').createInterface({ input: this.createReadStream(options) })
    }

    async close() {
      const closePromise = this.fd === -1 ? undefined : this._call('close')
      this.fd = -1
      await closePromise
    }

    [Symbol.asyncDispose]() {
      return this.close()
    }
  }
  const PATH_OPERATIONS_BY_METHOD = { readFile: 'readFile', writeFile: 'writeFile', appendFile: 'appendFile' }
  const DESCRIPTOR_OPERATIONS = {
    stat: 'fstat',
    sync: 'fsync',
    datasync: 'fdatasync',
    truncate: 'ftruncate',
    chmod: 'fchmod',
    utimes: 'futimes',
  }
  for (const [method, name] of Object.entries({ ...PATH_OPERATIONS_BY_METHOD, ...DESCRIPTOR_OPERATIONS })) {
    Reflect.set(
      FileHandle.prototype,
      method,
      /** @this {FileHandle} @param {unknown[]} args */ function (...args) {
        return this._call(name, ...args)
      },
    )
  }
  for (const method of ['chown', 'readv', 'readableWebStream', 'on', 'once']) {
    Reflect.set(FileHandle.prototype, method, () => unsupported(`FileHandle.${method}`))
  }

  class Dir {
    /** @type {Iterator<unknown> | undefined} */
    #entries

    /** @param {string} path @param {unknown[]} entries */
    constructor(path, entries) {
      this.path = path
      this.#entries = entries.values()
    }

    #getOpenEntries() {
      if (this.#entries) return this.#entries
      throw coded(Error, 'ERR_DIR_CLOSED', 'Directory handle was closed')
    }

    /** @param {() => unknown} operation @param {(error: unknown, value?: unknown) => void} [callback] */
    #runAsync(operation, callback) {
      const result = Promise.resolve().then(operation)
      return callback ? void result.then((value) => callback(null, value), callback) : result
    }

    readSync() {
      return this.#getOpenEntries().next().value ?? null
    }

    closeSync() {
      this.#getOpenEntries()
      this.#entries = undefined
    }

    /** @param {(error: unknown, entry?: unknown) => void} [callback] */
    read(callback) {
      return this.#runAsync(() => this.readSync(), callback)
    }

    /** @param {(error: unknown) => void} [callback] */
    close(callback) {
      return this.#runAsync(() => this.closeSync(), callback)
    }

    async *[Symbol.asyncIterator]() {
      try {
        for (let entry = this.readSync(); entry; entry = this.readSync()) yield entry
      } finally {
        this.closeSync()
      }
    }
  }

  /** @param {unknown} path */
  const pathExists = (path) =>
    operations.access(path).then(
      () => true,
      () => false,
    )
  /** @param {unknown} path @param {(exists: boolean) => void} callback */
  const exists = (path, callback) => void pathExists(path).then(callback)

  return {
    Dir,
    exists: Object.assign(exists, { [Symbol.for('nodejs.util.promisify.custom')]: pathExists }),
    /** @param {unknown[]} args */
    open: async (...args) => new FileHandle(await operations.open(...args)),
    /** @param {any} target @param {any} chunks @param {any} [options] */
    async writeChunks(target, chunks, options) {
      if (!chunks[Symbol.iterator] && !chunks[Symbol.asyncIterator])
        return await operations.writeFile(target, chunks, options)
      const handle =
        target instanceof FileHandle
          ? target
          : new FileHandle(await operations.open(target, options?.flag ?? 'w', options?.mode))
      try {
        for await (const chunk of chunks) await operations.writeFile(handle, chunk, options)
      } finally {
        if (handle !== target) await handle.close()
      }
    },
    /** @param {unknown[]} args */
    async *glob(...args) {
      yield* await operations.glob(...args)
    },
  }
}
