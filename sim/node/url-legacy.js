// The functions of node:url that convert between a URL and a plain object.

const SLASHED_PROTOCOL_PATTERN = /^(?:https?|wss?|ftp|gopher|file):$/
const URL_PARTS_PATTERN = /^([a-z0-9.+-]+:)?(\/\/)?([^?#]*)(\?[^#]*)?(#.*)?$/is
/** Node escapes these characters in every part after the host. */
const escapeDelimiters = (/** @type {string} */ text) =>
  text.replace(
    /[\t\n\r "'<>\\^`{|}]/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`,
  )

/** @param {undefined} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  const { invalidType, unsupported } = require('sim:errors')
  const { validateType } = require('sim:validate')

  class Url {
    constructor() {
      for (const name of 'protocol slashes auth host port hostname hash search query pathname path href'.split(' '))
        Reflect.set(this, name, null)
    }

    format() {
      return format(this)
    }
  }

  require('sim:errors').markUnsupported(Url.prototype, 'url.Url', 'parse parseHost resolve resolveObject')

  /** @param {any} input @param {boolean} [parsesQuery] @param {boolean} [slashesDenoteHost] */
  function parse(input, parsesQuery, slashesDenoteHost) {
    if (input instanceof Url) return input
    validateType('url', input, 'string')
    const text = input.trim().replace(/^[^?#]*/, (/** @type {string} */ start) => start.replaceAll('\\', '/'))
    const [, scheme, slashes = '', rest, search, hash] = URL_PARTS_PATTERN.exec(text) ?? []
    const [protocol, hasHost] = [scheme?.toLowerCase() ?? null, Boolean(slashes && (scheme || slashesDenoteHost))]
    /** @type {any} */
    const url = Object.assign(new Url(), { protocol })
    let pathname = slashes + rest
    if (hasHost) {
      const match = /^(?:([^/]*)@)?([\w.+-]*|\[[\da-f:.]+\])(?::(\d*))?(\/.*)?$/is.exec(rest)
      const [, auth, host, port, path] = match ?? unsupported('url.parse of an invalid or non-ASCII host')
      Object.assign(url, {
        slashes: true,
        auth: auth === undefined ? null : decodeURIComponent(auth),
        port: port || null,
      })
      url.host = host.toLowerCase() + (port ? `:${port}` : '')
      url.hostname = host.toLowerCase().replace(/^\[|\]$/g, '')
      pathname = path ?? (host && SLASHED_PROTOCOL_PATTERN.test(protocol ?? '') ? '/' : '')
    } else if (protocol ? !SLASHED_PROTOCOL_PATTERN.test(protocol) : /^\/\/[^/]*@/.test(pathname)) {
      unsupported('url.parse of a URL with a host and no `scheme://`')
    }
    const isPlainPath = !hash && /^\/\S*$/.test(text) && !/^[^?]*@/.test(text) && !slashesDenoteHost
    const escape = isPlainPath ? String : escapeDelimiters
    Object.assign(url, {
      hash: hash ? escape(hash) : null,
      search: search ? escape(search) : null,
      pathname: escape(pathname) || null,
    })
    url.query = parsesQuery
      ? require('node:querystring').parse(url.search?.slice(1) ?? '')
      : (url.search?.slice(1) ?? null)
    url.path = (url.pathname ?? '') + (url.search ?? '') || null
    url.href = format(url)
    return url
  }

  /** @param {URL} url @param {any} [options] */
  function formatStandardUrl(url, options) {
    if (options?.unicode) unsupported('url.format with unicode')
    const copy = new URL(url)
    if (options?.auth === false) copy.username = copy.password = ''
    if (options?.search === false) copy.search = ''
    if (options?.fragment === false) copy.hash = ''
    return copy.href
  }

  /** @param {any} url @param {unknown} [options] @returns {string} */
  function format(url, options) {
    if (typeof url === 'string') return parse(url).href
    if (typeof url !== 'object' || !url) throw invalidType('urlObject', 'one of type object or string', url)
    if (url instanceof URL) return formatStandardUrl(url, options)
    const addPrefix = (/** @type {string} */ prefix, /** @type {string} */ text) =>
      !text || text.startsWith(prefix) ? text : prefix + text
    const protocol = url.protocol ? url.protocol.replace(/:?$/, ':') : ''
    const hostname = url.hostname?.includes(':') && !url.hostname.startsWith('[') ? `[${url.hostname}]` : url.hostname
    const host = url.host || (hostname && hostname + (url.port ? `:${url.port}` : '')) || ''
    const auth = url.auth && host ? `${encodeURIComponent(url.auth).replaceAll('%3A', ':')}@` : ''
    const query = url.query && typeof url.query === 'object' ? require('node:querystring').stringify(url.query) : ''
    const hasSlashes = url.slashes || (SLASHED_PROTOCOL_PATTERN.test(protocol) && host)
    const pathname = (url.pathname || '').replace(/[#?]/g, encodeURIComponent)
    const origin = protocol + (hasSlashes || protocol === 'file:' ? '//' : '') + auth + host
    const search = url.search ? addPrefix('?', url.search.replaceAll('#', '%23')) : query && `?${query}`
    return origin + (hasSlashes ? addPrefix('/', pathname) : pathname) + search + addPrefix('#', url.hash || '')
  }

  /** @param {URL} url */
  function urlToHttpOptions(url) {
    const { protocol, hash, search, pathname, href, port, username, password } = url
    const hostname = url.hostname.replace(/^\[|\]$/g, '')
    const options = {
      __proto__: null,
      ...url,
      protocol,
      hostname,
      hash,
      search,
      pathname,
      path: pathname + search,
      href,
    }
    const auth = `${decodeURIComponent(username)}:${decodeURIComponent(password)}`
    return Object.assign(options, port && { port: Number(port) }, (username || password) && { auth })
  }

  return { Url, parse, format, urlToHttpOptions }
}
