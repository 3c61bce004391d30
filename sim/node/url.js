// URL and URLSearchParams.

/** @typedef {Record<string, string>} Parts */
/** @typedef {[string, string]} Pair */

const inspect = Symbol.for('nodejs.util.inspect.custom')
const URL_COMPONENT_NAMES =
  'href origin protocol username password host hostname port pathname search searchParams hash'.split(' ')

/**
 * @param {{ parse(input: string, base?: string): Parts | undefined,
 *   setComponent(href: string, part: string, value: string): Parts,
 *   parseQuery(query: string): Pair[], escape(text: string): string }} native
 * @param {import('../engine/types.js').Require} require
 */
export default (native, require) => {
  /**
   * Parses `query` into `params`, which calls `onChange` after each modification.
   * @type {(params: URLSearchParams, query: string, onChange?: (query: string) => void) => void}
   */
  let bindSearchParams

  class URLSearchParams {
    /** @type {Pair[]} */
    #pairs = []
    /** @type {((query: string) => void) | undefined} */
    #onChange

    static {
      bindSearchParams = (params, query, onChange) => {
        params.#pairs = native.parseQuery(query.replace(/^\?/, ''))
        params.#onChange = onChange ?? params.#onChange
      }
    }

    /** @param {any} init */
    constructor(init = '') {
      if (typeof init !== 'object' || init === null) bindSearchParams(this, `${init}`)
      else for (const [name, value] of Symbol.iterator in init ? init : Object.entries(init)) this.append(name, value)
    }

    /** @param {Pair[]} pairs */
    #setPairs(pairs) {
      this.#pairs = pairs
      this.#onChange?.(this.toString())
    }

    get size() {
      return this.#pairs.length
    }

    /** @param {string} name @param {unknown} value */
    append(name, value) {
      this.#pairs.push([`${name}`, `${value}`])
      this.#setPairs(this.#pairs)
    }

    /** @param {string} name @param {unknown} [value] */
    delete(name, value) {
      this.#setPairs(
        this.#pairs.filter((pair) => pair[0] !== `${name}` || (value !== undefined && pair[1] !== `${value}`)),
      )
    }

    /** @param {string} name */
    get(name) {
      return this.getAll(name)[0] ?? null
    }

    /** @param {string} name */
    getAll(name) {
      return this.#pairs.filter((pair) => pair[0] === `${name}`).map((pair) => pair[1])
    }

    /** @param {string} name @param {unknown} [value] */
    has(name, value) {
      return this.getAll(name).some((other) => value === undefined || other === `${value}`)
    }

    /** @param {string} name @param {unknown} value */
    set(name, value) {
      const index = this.#pairs.findIndex((pair) => pair[0] === `${name}`)
      const others = this.#pairs.filter((pair) => pair[0] !== `${name}`)
      this.#setPairs(others.toSpliced(index === -1 ? others.length : index, 0, [`${name}`, `${value}`]))
    }

    sort() {
      this.#setPairs(this.#pairs.toSorted(([a], [b]) => Number(a > b) - Number(a < b)))
    }

    /** @param {(value: string, name: string, params: URLSearchParams) => void} callback @param {unknown} [thisArg] */
    forEach(callback, thisArg) {
      for (const [name, value] of this) callback.call(thisArg, value, name, this)
    }

    entries() {
      return this.#pairs.map((pair) => [...pair]).values()
    }

    keys() {
      return this.#pairs.map((pair) => pair[0]).values()
    }

    values() {
      return this.#pairs.map((pair) => pair[1]).values()
    }

    [Symbol.iterator]() {
      return this.entries()
    }

    toString() {
      return this.#pairs.map((pair) => pair.map((text) => native.escape(text)).join('=')).join('&')
    }

    get [Symbol.toStringTag]() {
      return 'URLSearchParams'
    }

    /** @param {number} _depth @param {object} _options @param {(value: unknown) => string} inspectValue */
    [inspect](_depth, _options, inspectValue) {
      const pairs = this.#pairs.map((pair) => pair.map((text) => inspectValue(text)).join(' => '))
      return `URLSearchParams {${pairs.length > 0 ? ` ${pairs.join(', ')} ` : ''}}`
    }
  }

  /** @param {unknown} input @param {unknown} [base] */
  const parse = (input, base) => native.parse(`${input}`, base === undefined ? base : `${base}`)

  /** @param {unknown} input @param {unknown} [base] @returns {never} */
  function throwInvalidUrl(input, base) {
    const error = require('sim:errors').coded(TypeError, 'ERR_INVALID_URL', 'Invalid URL')
    throw Object.assign(error, { input: `${input}` }, base === undefined ? {} : { base: `${base}` })
  }

  class URL {
    #parts
    /** @type {URLSearchParams | undefined} */
    #params

    static {
      for (const part of URL_COMPONENT_NAMES.filter((name) => name !== 'searchParams')) {
        Object.defineProperty(this.prototype, part, {
          enumerable: true,
          /** @this {URL} */
          get() {
            return this.#parts[part]
          },
          /** @this {URL} @param {unknown} value */
          set(value) {
            this.#parts =
              part === 'href'
                ? (parse(value) ?? throwInvalidUrl(value))
                : native.setComponent(this.#parts.href, part, `${value}`)
            if (this.#params) bindSearchParams(this.#params, this.#parts.search)
          },
        })
      }
    }

    /** @param {unknown} input @param {unknown} [base] */
    constructor(input, base) {
      this.#parts = parse(input, base) ?? throwInvalidUrl(input, base)
    }

    /** @param {unknown} input @param {unknown} [base] */
    static canParse(input, base) {
      return parse(input, base) !== undefined
    }

    /** @param {unknown} input @param {unknown} [base] */
    static parse(input, base) {
      return URL.canParse(input, base) ? new URL(input, base) : null
    }

    get searchParams() {
      if (!this.#params) {
        this.#params = new URLSearchParams()
        bindSearchParams(
          this.#params,
          this.#parts.search,
          (query) => (this.#parts = native.setComponent(this.#parts.href, 'search', query)),
        )
      }
      return this.#params
    }

    toString() {
      return this.#parts.href
    }

    toJSON() {
      return this.#parts.href
    }

    get [Symbol.toStringTag]() {
      return 'URL'
    }

    /** @param {number} _depth @param {object} options @param {(value: unknown, options: object) => string} inspectValue */
    [inspect](_depth, options, inspectValue) {
      return `URL ${inspectValue(Object.fromEntries(URL_COMPONENT_NAMES.map((part) => [part, Reflect.get(this, part)])), options)}`
    }
  }

  require('sim:errors').markUnsupported(URL, 'URL', 'createObjectURL revokeObjectURL')
  return { URL, URLSearchParams }
}
