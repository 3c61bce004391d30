// node:querystring.

/** @typedef {{maxKeys?: number, decodeURIComponent?: Function, encodeURIComponent?: Function}} Options */

/** @param {string} text */
const unescape = (text) => new URLSearchParams(`_=${text.replace(/[+&]/g, encodeURIComponent)}`).get('_') ?? ''
/** @param {any} value */
const escape = (value) => encodeURIComponent(value)
/** @param {unknown} value */
const formatPrimitive = (value) =>
  Number.isFinite(value) || ['string', 'boolean', 'bigint'].includes(typeof value) ? `${value}` : ''

/** @param {string} query @param {string} [separator] @param {string} [equals] @param {Options} [options] */
function parse(query, separator, equals, { maxKeys = 1000, decodeURIComponent: customDecode } = {}) {
  /** @type {Record<string, string | string[]>} */
  const values = Object.create(null)
  const decode = (/** @type {string} */ text) =>
    text && (customDecode ? customDecode(text.replaceAll('+', '%20')) : unescape(text.replaceAll('+', ' ')))
  const pairs =
    typeof query === 'string' ? query.split(separator || '&', maxKeys > 0 && maxKeys < 2 ** 32 ? maxKeys : -1) : []
  for (const pair of pairs.filter(Boolean)) {
    const [name, ...rest] = pair.split(equals || '=')
    const [key, value] = [decode(name), decode(rest.join(equals || '='))]
    values[key] = key in values ? [values[key], value].flat() : value
  }
  return values
}

/** @param {object} [values] @param {string} [separator] @param {string} [equals] @param {Options} [options] */
function stringify(values, separator, equals, { encodeURIComponent: encode = escape } = {}) {
  const entries = typeof values === 'object' ? Object.entries(values ?? {}) : []
  const pairs = entries.flatMap(([key, value]) => [value].flat().map((item) => [key, formatPrimitive(item)]))
  return pairs.map((pair) => pair.map((text) => encode(text)).join(equals || '=')).join(separator || '&')
}

export default () => ({ parse, decode: parse, stringify, encode: stringify, escape, unescape })
