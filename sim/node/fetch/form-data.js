// FormData, and its multipart encoding.

const normalizeNewlines = (/** @type {string} */ text) => text.replace(/\r\n|\r|\n/g, '\r\n')
const escapeParameter = (/** @type {string} */ text) => text.replace(/["\r\n]/g, encodeURIComponent)
const unescapeParameter = (/** @type {string} */ text) => text.replace(/%(?:22|0D|0A)/gi, decodeURIComponent)

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { Blob, File, getBlobBytes } = require('sim:blob')

  /** @param {string} method @param {any[]} args @returns {[string, any]} */
  function createFormEntry(method, args) {
    const [name, value, fileName] = args
    if (args.length < 2)
      throw new TypeError(
        `FormData.${method}: 2 arguments required, but${args.length ? ' only' : ''} ${args.length} found.`,
      )
    if (!(value instanceof Blob)) {
      if (args.length < 3) return [`${name}`, `${value}`.toWellFormed()]
      const received = require('sim:inspect')
        .inspect(value)
        .replace(/^'(.*)'$/s, '"$1"')
      throw new TypeError(`FormData.${method}: Expected value ("${received}") to be an instance of Blob.`)
    }
    if (value instanceof File && fileName === undefined) return [`${name}`, value]
    return [`${name}`, new File([value], fileName ?? 'blob', { type: value.type, lastModified: value.lastModified })]
  }

  class FormData {
    /** @type {[string, any][]} */
    #entries = []

    /** @param {unknown} [form] */
    constructor(form) {
      if (form !== undefined)
        throw new TypeError('FormData constructor: Argument 1 could not be converted to: undefined.')
    }

    /** @param {unknown[]} args */
    append(...args) {
      this.#entries.push(createFormEntry('append', args))
    }

    /** @param {unknown[]} args */
    set(...args) {
      const entry = createFormEntry('set', args)
      const index = this.#entries.findIndex(([name]) => name === entry[0])
      this.delete(entry[0])
      this.#entries.splice(index < 0 ? this.#entries.length : index, 0, entry)
    }

    /** @param {string} name */
    delete(name) {
      this.#entries = this.#entries.filter((entry) => entry[0] !== `${name}`)
    }

    /** @param {string} name */
    get(name) {
      return this.getAll(name)[0] ?? null
    }

    /** @param {string} name */
    getAll(name) {
      return this.#entries.filter((entry) => entry[0] === `${name}`).map((entry) => entry[1])
    }

    /** @param {string} name */
    has(name) {
      return this.getAll(name).length > 0
    }

    *entries() {
      for (let index = 0; index < this.#entries.length; index++) yield [...this.#entries[index]]
    }

    keys() {
      return this.entries().map((entry) => entry[0])
    }

    values() {
      return this.entries().map((entry) => entry[1])
    }

    /** @param {Function} callback @param {unknown} [thisArg] */
    forEach(callback, thisArg) {
      for (const [name, value] of this) callback.call(thisArg, value, name, this)
    }

    [Symbol.iterator]() {
      return this.entries()
    }

    get [Symbol.toStringTag]() {
      return 'FormData'
    }

    /** @param {number} _depth @param {object} options @param {Function} inspect */
    [Symbol.for('nodejs.util.inspect.custom')](_depth, options, inspect) {
      const toInspectEntry = (/** @type {string} */ name) => [
        name,
        this.getAll(name).length > 1 ? this.getAll(name) : this.get(name),
      ]
      return `FormData ${inspect(Object.fromEntries(this.keys().map(toInspectEntry)), options)}`
    }
  }

  /** Returns the bytes and the content type. @param {FormData} form */
  function encodeFormData(form) {
    const boundary = `----formdata-undici-0${String(Math.floor(Math.random() * 1e11)).padStart(11, '0')}`
    const parts = [...form].flatMap(([name, value]) => {
      const head = `--${boundary}\r\nContent-Disposition: form-data; name="${escapeParameter(normalizeNewlines(name))}"`
      if (typeof value === 'string') return [`${head}\r\n\r\n${normalizeNewlines(value)}\r\n`]
      const fileName = value.name ? `; filename="${escapeParameter(value.name)}"` : ''
      return [`${head}${fileName}\r\nContent-Type: ${value.type || 'application/octet-stream'}\r\n\r\n`, value, '\r\n']
    })
    const bytes = getBlobBytes(new Blob([...parts, `--${boundary}--\r\n`]))
    return [new Uint8Array(bytes), `multipart/form-data; boundary=${boundary}`]
  }

  /** @param {Uint8Array} bytes @param {string} contentType */
  function decodeFormData(bytes, contentType) {
    const form = new FormData()
    if (/^application\/x-www-form-urlencoded\b/i.test(contentType)) {
      for (const entry of new URLSearchParams(Buffer.from(bytes).toString())) form.append(...entry)
      return form
    }
    if (!/^multipart\/form-data\b/i.test(contentType))
      throw new TypeError('Content-Type was not one of "multipart/form-data" or "application/x-www-form-urlencoded".')
    const createParseError = () => new TypeError('Failed to parse body as FormData.')
    const boundary = /;\s*boundary="?([^";]+)/i.exec(contentType)?.[1]
    const parts = `\r\n${Buffer.from(bytes).toString('latin1')}`.split(`\r\n--${boundary}`).slice(1)
    if (!parts.pop()?.startsWith('--')) throw createParseError()
    for (const part of parts) {
      const headEnd = part.indexOf('\r\n\r\n')
      const head = Buffer.from(part.slice(0, headEnd), 'latin1').toString()
      const content = Buffer.from(part.slice(headEnd + 4), 'latin1')
      const [name, fileName] = [/;\s*name="([^"]*)"/.exec(head)?.[1], /;\s*filename="([^"]*)"/.exec(head)?.[1]]
      if (headEnd < 0 || name === undefined) throw createParseError()
      const type = /^content-type:\s*(.*)/im.exec(head)?.[1] ?? 'text/plain'
      const value =
        fileName === undefined ? content.toString() : new File([content], unescapeParameter(fileName), { type })
      form.append(unescapeParameter(name), value)
    }
    return form
  }

  return { FormData, encodeFormData, decodeFormData }
}
