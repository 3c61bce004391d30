// fs.Stats and fs.Dirent.

const FILE_TYPE_KEY = Symbol('type')

class Entry {
  /** The type bits of a mode. @returns {number} */
  get [FILE_TYPE_KEY]() {
    return Number(/** @type {any} */ (this).mode) & 0o170000
  }
  isFile() {
    return this[FILE_TYPE_KEY] === 0o100000
  }
  isDirectory() {
    return this[FILE_TYPE_KEY] === 0o040000
  }
  isCharacterDevice() {
    return this[FILE_TYPE_KEY] === 0o020000
  }
  isSymbolicLink() {
    return this[FILE_TYPE_KEY] === 0o120000
  }
}
const returnFalse = () => false
Object.assign(Entry.prototype, {
  isBlockDevice: returnFalse,
  isFIFO: returnFalse,
  isSocket: returnFalse,
})

class Stats extends Entry {
  /** @param {number} mode @param {number} ino @param {number} size @param {number} modified @param {number} created */
  constructor(mode, ino, size, modified, created) {
    super()
    Object.assign(this, { dev: 1, mode, nlink: 1, uid: 1000, gid: 1000, rdev: 0, blksize: 4096, ino, size })
    this.blocks = Math.ceil(size / 4096) * 8
    this.atimeMs = this.mtimeMs = this.ctimeMs = modified
    this.birthtimeMs = created
  }
  get atime() {
    return this.mtime
  }
  get mtime() {
    return new Date(Math.round(Number(this.mtimeMs)))
  }
  get ctime() {
    return this.mtime
  }
  get birthtime() {
    return new Date(Math.round(Number(this.birthtimeMs)))
  }
}

class BigIntStats extends Stats {
  /** @param {ConstructorParameters<typeof Stats>} args */
  constructor(...args) {
    super(...args)
    for (const [name, value] of Object.entries(this)) {
      const integer = BigInt(Math.floor(value))
      Reflect.set(this, name, integer)
      if (name.endsWith('Ms'))
        Reflect.set(this, name.replace('Ms', 'Ns'), integer * 1000000n + BigInt(Math.round((value % 1) * 1e6)))
    }
  }
}

class Dirent extends Entry {
  #type

  /** @param {string} name @param {number} type @param {string} parentPath */
  constructor(name, type, parentPath) {
    super()
    this.name = name
    this.parentPath = parentPath
    this.#type = type
  }
  get [FILE_TYPE_KEY]() {
    return this.#type
  }
}

export default () => ({ Stats, BigIntStats, Dirent })
