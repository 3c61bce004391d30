// The Headers of fetch.

const HEADER_NAME_PATTERN = /^[!#$%&'*+.^_`|~0-9a-z-]+$/i

class Headers {
  /** @type {Map<string, string[]>} */
  #values = new Map()
  /** Each name as it was first written, by its lowercase form. @type {Map<string, string>} */
  #originalNames = new Map()

  /** @param {any} [init] */
  constructor(init) {
    for (const [name, value] of init?.[Symbol.iterator] ? init : Object.entries(init ?? {})) this.append(name, value)
  }

  /** @param {string} name @param {string} method */
  #normalizeName(name, method) {
    if (!HEADER_NAME_PATTERN.test(name)) throw new TypeError(`Headers.${method}: "${name}" is an invalid header name.`)
    const key = String(name).toLowerCase()
    if (!this.#values.has(key)) this.#originalNames.set(key, name)
    return key
  }

  /** @param {unknown} value @param {string} method */
  #normalizeValue(value, method) {
    const text = String(value).trim()
    if (/[\0\r\n]/.test(text)) throw new TypeError(`Headers.${method}: "${text}" is an invalid header value.`)
    if (/[\u0100-\uffff]/.test(text)) throw new TypeError('Cannot convert argument to a ByteString')
    return text
  }

  /** @param {string} name @param {unknown} value */
  append(name, value) {
    const key = this.#normalizeName(name, 'append')
    this.#values.set(key, [...(this.#values.get(key) ?? []), this.#normalizeValue(value, 'append')])
  }

  /** @param {string} name @param {unknown} value */
  set(name, value) {
    this.#values.set(this.#normalizeName(name, 'set'), [this.#normalizeValue(value, 'set')])
  }

  /** @param {string} name */
  get(name) {
    return this.#values.get(this.#normalizeName(name, 'get'))?.join(', ') ?? null
  }

  /** @param {string} name */
  has(name) {
    return this.#values.has(this.#normalizeName(name, 'has'))
  }

  /** @param {string} name */
  delete(name) {
    this.#values.delete(this.#normalizeName(name, 'delete'))
  }

  getSetCookie() {
    return [...(this.#values.get('set-cookie') ?? [])]
  }

  *entries() {
    for (const name of [...this.#values.keys()].sort()) {
      for (const value of name === 'set-cookie' ? this.getSetCookie() : [this.get(name)]) yield [name, value]
    }
  }

  *keys() {
    for (const [name] of this) yield name
  }

  *values() {
    for (const [, value] of this) yield value
  }

  /** @param {Function} callback @param {unknown} [thisArg] */
  forEach(callback, thisArg) {
    for (const [name, value] of this) callback.call(thisArg, value, name, this)
  }

  [Symbol.iterator]() {
    return this.entries()
  }

  /** @param {number} _depth @param {object} options @param {Function} inspect */
  [Symbol.for('nodejs.util.inspect.custom')](_depth, options, inspect) {
    return `Headers ${inspect(Object.fromEntries(this.#values.keys().map((name) => [this.#originalNames.get(name), this.get(name)])), options)}`
  }
}

export default () => Headers
