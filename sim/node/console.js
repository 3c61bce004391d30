// The rarely used methods of `console`. A group is not indented, and a table is logged as its data.

/** @param {Pick<Console, 'log' | 'warn'>} console @param {import('../engine/types.js').Require} require */
export default ({ log, warn }, require) => {
  /** @type {Map<string, number>} */
  const counts = new Map()
  /** @type {Map<string, number>} */
  const startTimes = new Map()
  /** @param {unknown[]} label */
  const group = (...label) => void (label.length > 0 && log(...label))
  /** @param {unknown[]} rest */
  const timeLog = (label = 'default', ...rest) => {
    const start = startTimes.get(label)
    if (start !== undefined) log('%s: %dms', label, performance.now() - start, ...rest)
  }
  return {
    /** @param {unknown} condition @param {unknown[]} rest */
    assert(condition, ...rest) {
      if (!condition)
        warn(rest.length > 0 ? `Assertion failed: ${require('node:util').format(...rest)}` : 'Assertion failed')
    },
    clear() {},
    count: (label = 'default') => log('%s: %d', label, counts.set(label, (counts.get(label) ?? 0) + 1).get(label)),
    countReset: (label = 'default') => void counts.delete(label),
    dir: (/** @type {unknown} */ value, /** @type {object} */ options) =>
      log(require('node:util').inspect(value, options)),
    group,
    groupCollapsed: group,
    groupEnd() {},
    table: (/** @type {unknown} */ data) => log(data),
    time: (label = 'default') => void startTimes.set(label, performance.now()),
    timeLog,
    timeEnd: (label = 'default') => void (timeLog(label), startTimes.delete(label)),
  }
}
