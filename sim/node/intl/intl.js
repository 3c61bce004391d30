// The Intl object. An unmodelled option or locale that would change the output is reported as unsupported.

/** @typedef {Record<string, any>} Options */

/**
 * @param {{ createComparator(locales: unknown, options?: Options): (a: string, b: string) => number,
 *   parseLocale(locales: unknown): string, splitGraphemes(text: string): string[], createUnsupportedStub(api: string): Function }} native
 * @param {import('../../engine/types.js').Require} require
 */
export default (native, require) => {
  const { unsupported } = require('sim:errors')

  /** Intl's constructors work without `new` too. @param {(locale: string, options: Options) => Options} createMethods */
  function createConstructor(createMethods) {
    /** @param {unknown} [locales] @param {Options} [options] */
    function IntlConstructor(locales, options = {}) {
      const locale = native.parseLocale(locales)
      return Object.assign(
        Object.create(IntlConstructor.prototype),
        { resolvedOptions: () => ({ locale, ...options }) },
        createMethods(locale, options),
      )
    }
    return IntlConstructor
  }

  const Intl = {
    Collator: createConstructor((locale, options) => ({ compare: native.createComparator(locale, options) })),
    NumberFormat: createConstructor((locale, options) => ({ format: require('sim:intl/numbers')(locale, options) })),
    DateTimeFormat: createConstructor((locale, options) => require('sim:intl/dates')(locale, options)),
    Segmenter: createConstructor((_locale, { granularity = 'grapheme' }) => ({
      /** @param {string} input */
      segment(input) {
        if (granularity !== 'grapheme') unsupported(`Intl.Segmenter by ${granularity}`)
        let end = 0
        return native
          .splitGraphemes(input)
          .map((segment) => ({ segment, index: (end += segment.length) - segment.length, input }))
      },
    })),
    getCanonicalLocales: (/** @type {unknown} */ locales) => [locales ?? []].flat().map(native.parseLocale),
  }
  for (const name of [
    'DisplayNames',
    'DurationFormat',
    'ListFormat',
    'Locale',
    'PluralRules',
    'RelativeTimeFormat',
    'supportedValuesOf',
  ]) {
    Object.defineProperty(Intl, name, { get: () => native.createUnsupportedStub(`Intl.${name}`) })
  }

  return {
    Intl,
    getDefaultLocale: () => native.parseLocale(undefined),
    /** @this {number | bigint} @param {unknown} [locales] @param {Options} [options] */
    toLocaleString(locales, options) {
      return Intl.NumberFormat(locales, options).format(this.valueOf())
    },
    /** @param {string} kind @param {Date} date @param {unknown} [locales] @param {Options} [options] */
    formatDate(kind, date, locales, options = {}) {
      if (Number.isNaN(date.getTime())) return 'Invalid Date'
      return require('sim:intl/dates')(native.parseLocale(locales), options, kind).format(date)
    },
  }
}
