// Intl.NumberFormat, for plain numbers and percentages in the locales that write 1,234.5.

const SUPPORTED_LOCALES = /^(?:en(?:-US|-GB|-CA|-AU)?|zh(?:-Hans|-Hant)?(?:-CN|-TW|-HK)?|ja(?:-JP)?|ko(?:-KR)?)$/
const SUPPORTED_OPTIONS = [
  'style',
  'useGrouping',
  'minimumIntegerDigits',
  'minimumFractionDigits',
  'maximumFractionDigits',
]

/**
 * The shortest decimal form of a number, times 10 ** `shift`, rounded half up.
 * @param {number | bigint} magnitude
 * @param {number} shift
 */
function scaleAndRound(magnitude, shift) {
  const [mantissa, exponent = 0] = `${magnitude}`.split('e')
  const [integerPart, fraction = ''] = mantissa.split('.')
  const decimalExponent = shift + Number(exponent) - fraction.length
  const [digits, unit] = [BigInt(integerPart + fraction), 10n ** BigInt(Math.abs(decimalExponent))]
  return decimalExponent >= 0 ? digits * unit : (digits + unit / 2n) / unit
}

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) =>
  /** @param {string} locale @param {Record<string, any>} options @returns {(value: any) => string} */
  (locale, options) => {
    const {
      style = 'decimal',
      useGrouping = true,
      minimumIntegerDigits = 1,
      minimumFractionDigits: minFractionDigits = 0,
    } = options
    const { maximumFractionDigits: maxFractionDigits = Math.max(minFractionDigits, style === 'percent' ? 0 : 3) } =
      options
    if (!(minFractionDigits >= 0 && minFractionDigits <= maxFractionDigits && maxFractionDigits <= 100))
      throw new RangeError('maximumFractionDigits value is out of range.')
    const unsupportedOption = Object.keys(options).find(
      (key) =>
        (options[key] !== undefined && !SUPPORTED_OPTIONS.includes(key)) ||
        (key === 'useGrouping' && useGrouping === 'min2'),
    )
    const unsupportedFeature = !SUPPORTED_LOCALES.test(locale)
      ? locale
      : ['decimal', 'percent'].includes(style)
        ? unsupportedOption
        : style
    return (input) => {
      if (unsupportedFeature) require('sim:errors').unsupported(`Intl.NumberFormat with ${unsupportedFeature}`)
      const value = typeof input === 'bigint' ? input : Number(input)
      const [sign, unit] = [value < 0 || Object.is(value, -0) ? '-' : '', style === 'percent' ? '%' : '']
      if (typeof value === 'number' && !Number.isFinite(value)) return sign + (Number.isNaN(value) ? 'NaN' : '∞') + unit
      const digits = `${scaleAndRound(sign ? -value : value, maxFractionDigits + (unit ? 2 : 0))}`.padStart(
        maxFractionDigits + minimumIntegerDigits,
        '0',
      )
      const integerPart = digits.slice(0, digits.length - maxFractionDigits)
      const fraction = digits.slice(integerPart.length).replace(/0+$/, '').padEnd(minFractionDigits, '0')
      return (
        sign +
        (useGrouping ? integerPart.replace(/\B(?=(?:\d{3})+$)/g, ',') : integerPart) +
        (fraction && `.${fraction}`) +
        unit
      )
    }
  }
