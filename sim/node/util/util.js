// The small functions of node:util.

const CUSTOM_PROMISIFY_SYMBOL = Symbol.for('nodejs.util.promisify.custom')
/** The names of a callback's results, if it has several. */
const PROMISIFY_RESULT_NAMES_SYMBOL = Symbol.for('dsh-sim.promisify.resultNames')
// eslint-disable-next-line no-control-regex
const ANSI_ESCAPE_PATTERN = /\x1b\][^\x07\x1b\x9c]*(?:\x07|\x1b\\|\x9c)|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]/g

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  /** @param {any} original */
  function promisify(original) {
    if (typeof original !== 'function')
      throw require('sim:errors').invalidType('original', 'of type function', original)
    if (original[CUSTOM_PROMISIFY_SYMBOL]) return original[CUSTOM_PROMISIFY_SYMBOL]
    /** @this {unknown} @param {unknown[]} args */
    function promisified(...args) {
      return new Promise((resolve, reject) => {
        original.call(this, ...args, (/** @type {unknown} */ error, /** @type {unknown[]} */ ...values) => {
          /** @type {string[] | undefined} */
          const names = original[PROMISIFY_RESULT_NAMES_SYMBOL]
          if (error) reject(error)
          else resolve(names ? Object.fromEntries(names.map((name, index) => [name, values[index]])) : values[0])
        })
      })
    }
    return Object.defineProperties(promisified, {
      name: { value: original.name },
      [CUSTOM_PROMISIFY_SYMBOL]: { value: promisified },
    })
  }
  promisify.custom = CUSTOM_PROMISIFY_SYMBOL

  return {
    promisify,
    /** @param {(...args: unknown[]) => Promise<unknown>} original */
    callbackify: (original) =>
      /** @this {unknown} @param {any[]} args */
      function (...args) {
        const callback = args.pop()
        original.apply(this, args).then(
          (value) => process.nextTick(callback, null, value),
          (error) =>
            process.nextTick(
              callback,
              error ||
                require('sim:errors').coded(
                  Error,
                  'ERR_FALSY_VALUE_REJECTION',
                  'Promise was rejected with falsy value',
                ),
            ),
        )
      },
    /** @param {Function} child @param {Function} parent */
    inherits(child, parent) {
      Object.defineProperty(child, 'super_', { value: parent, writable: true, configurable: true })
      Object.setPrototypeOf(child.prototype, parent.prototype)
    },
    /** The warning would go to the host's own terminal, so it is left out. @param {Function} original */
    deprecate: (original) => original,
    debuglog: () => Object.assign(() => {}, { enabled: false }),
    /** The host's output is not a terminal. @param {unknown} _style @param {string} text @param {{validateStream?: boolean}} [options] */
    styleText: (_style, text, options) =>
      options?.validateStream === false
        ? require('sim:errors').unsupported('util.styleText with validateStream: false')
        : text,
    /** @param {string} text */
    stripVTControlCharacters: (text) => text.replace(ANSI_ESCAPE_PATTERN, ''),
    toUSVString: (/** @type {unknown} */ text) => `${text}`.toWellFormed(),
    isArray: Array.isArray,
  }
}
