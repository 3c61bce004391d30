// Node's checks of arguments and options.

/** @param {undefined} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  const { coded, invalidType } = require('sim:errors')

  /** @param {string} name @param {string} range @param {unknown} value */
  const outOfRange = (name, range, value) =>
    coded(
      RangeError,
      'ERR_OUT_OF_RANGE',
      `The value of "${name}" is out of range. It must be ${range}. Received ${value}`,
    )

  /** @param {string} name @param {unknown} value @param {string} type */
  function validateType(name, value, type) {
    if (typeof value !== type || value === null) throw invalidType(name, `of type ${type}`, value)
  }

  /** @param {string} name @param {any} value */
  function validateNumber(name, value, min = 0, max = Infinity) {
    validateType(name, value, 'number')
    if (!(value >= min && value <= max))
      throw outOfRange(name, `>= ${min}${max < Infinity ? ` && <= ${max}` : ''}`, value)
  }

  /** @param {string} name @param {any} value */
  function validateInteger(name, value, min = 0, max = Number.MAX_SAFE_INTEGER) {
    validateType(name, value, 'number')
    if (!Number.isInteger(value)) throw outOfRange(name, 'an integer', value)
    validateNumber(name, value, min, max)
  }

  /** @param {string} name @param {any} signal */
  function validateSignal(name, signal) {
    if (signal !== undefined && !(Object(signal) === signal && 'aborted' in signal))
      throw invalidType(name, 'an instance of AbortSignal', signal)
  }

  return { outOfRange, validateType, validateNumber, validateInteger, validateSignal }
}
