// util.format.

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  /** @param {unknown} value @param {object} options @returns {string} */
  const inspect = (value, options) => require('sim:inspect').inspect(value, options)
  /** @param {number | bigint} value */
  const formatNumber = (value) => (Object.is(value, -0) ? '-0' : `${value}${typeof value === 'bigint' ? 'n' : ''}`)
  /** @param {(value: any) => number} convert */
  const createNumberFormatter = (convert) => (/** @type {unknown} */ value) =>
    formatNumber(typeof value === 'bigint' ? value : typeof value === 'symbol' ? NaN : convert(value))

  /** Whether `value` has a user-defined string conversion. @param {object} value */
  function hasCustomToString(value) {
    let owner = value
    while (owner && !Object.hasOwn(owner, 'toString') && !Object.hasOwn(owner, Symbol.toPrimitive))
      owner = Object.getPrototypeOf(owner)
    return Boolean(owner) && owner !== Date.prototype && !`${owner.toString}`.endsWith('{ [native code] }')
  }

  /** @type {Record<string, (value: any, options: object) => string>} */
  const PLACEHOLDER_FORMATTERS = {
    s(value, options) {
      if (typeof value === 'number' || typeof value === 'bigint') return formatNumber(value)
      return typeof value !== 'object' || value === null || hasCustomToString(value)
        ? String(value)
        : inspect(value, { ...options, depth: 0 })
    },
    d: createNumberFormatter(Number),
    i: createNumberFormatter(parseInt),
    f: (value) => formatNumber(typeof value === 'symbol' ? NaN : parseFloat(value)),
    j(value) {
      try {
        return JSON.stringify(value)
      } catch (error) {
        if (error instanceof TypeError && error.message.includes('circular')) return '[Circular]'
        throw error
      }
    },
    o: (value, options) => inspect(value, { ...options, depth: 4 }),
    O: inspect,
    c: () => '',
  }

  /** @param {object} options @param {unknown[]} args */
  function formatWithOptions(options, ...args) {
    const [template, ...rest] = args
    if (typeof template === 'string' && rest.length > 0) {
      const replacePlaceholder = (/** @type {string} */ placeholder, /** @type {string} */ letter) =>
        letter === '%' ? '%' : rest.length > 0 ? PLACEHOLDER_FORMATTERS[letter](rest.shift(), options) : placeholder
      args = [template.replace(/%([sdifjoOc%])/g, replacePlaceholder), ...rest]
    }
    return args.map((arg) => (typeof arg === 'string' ? arg : inspect(arg, options))).join(' ')
  }

  return { formatWithOptions, format: (/** @type {unknown[]} */ ...args) => formatWithOptions({}, ...args) }
}
