// Intl.DateTimeFormat, for the common forms of a few locales.

/** @typedef {Record<string, any>} Options */
/** @typedef {{ type: string, value: string }} Part */

/** For each locale: the field order, separator and padding of a numeric date, and the separator before a time. */
const LOCALES = {
  'en-US': { order: ['month', 'day', 'year'], separator: '/', isPadded: false, timeSeparator: ', ', hour12: true },
  'en-GB': { order: ['day', 'month', 'year'], separator: '/', isPadded: true, timeSeparator: ', ', hour12: false },
  'en-CA': { order: ['year', 'month', 'day'], separator: '-', isPadded: true, timeSeparator: ', ', hour12: true },
  'sv-SE': { order: ['year', 'month', 'day'], separator: '-', isPadded: true, timeSeparator: ' ', hour12: false },
  'zh-CN': { order: ['year', 'month', 'day'], separator: '/', isPadded: false, timeSeparator: ' ', hour12: false },
}
const LOCALES_BY_LANGUAGE = { en: 'en-US', sv: 'sv-SE', zh: 'zh-CN' }
const MONTHS = 'January February March April May June July August September October November December'.split(' ')
const WEEKDAYS = 'Sunday Monday Tuesday Wednesday Thursday Friday Saturday'.split(' ')
const [DATE_FIELDS, TIME_FIELDS] = [
  ['year', 'month', 'day'],
  ['hour', 'minute', 'second'],
]
const SUPPORTED_OPTIONS = [...DATE_FIELDS, ...TIME_FIELDS, 'weekday', 'hour12', 'hourCycle', 'timeZone', 'timeZoneName']

/** @param {string} value @returns {Part} */
const createLiteral = (value) => ({ type: 'literal', value })
/** @param {Part[][]} groups @param {string} separator */
const joinParts = (groups, separator) =>
  groups
    .filter((group) => group.length > 0)
    .flatMap((group, index) => (index > 0 ? [createLiteral(separator), ...group] : group))
/** @param {number} number */
const formatTwoDigits = (number) => `${number % 100}`.padStart(2, '0')
/** @param {string} name @param {string} width */
const formatMonthOrWeekday = (name, width) => (width === 'long' ? name : name.slice(0, 3))

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) =>
  /** @param {string} locale @param {Options} rawOptions @param {string} [kind] Which `toLocale…String` method is the caller. */
  (locale, rawOptions, kind) => {
    const tag = Reflect.get(LOCALES_BY_LANGUAGE, locale) ?? locale
    /** @type {typeof LOCALES['en-US']} */
    const style = Reflect.get(LOCALES, tag)
    const timeZones = require('sim:time-zones')
    const zoneName = rawOptions.timeZone === undefined ? timeZones.getLocalZone() : `${rawOptions.timeZone}`
    if (/^[+-]\d/.test(zoneName))
      require('sim:errors').unsupported(`Intl.DateTimeFormat with the time zone ${zoneName}`)
    const zone = /^(?:etc\/)?(?:utc|gmt)$/i.test(zoneName) ? 'UTC' : timeZones.findZone(zoneName)
    if (!zone) throw new RangeError(`Invalid time zone specified: ${zoneName}`)
    const [hasDate, hasTime] = [[...DATE_FIELDS, 'weekday'], TIME_FIELDS].map((fields) =>
      fields.some((field) => rawOptions[field]),
    )
    const needsDefaults = kind === 'date' ? !hasDate : kind === 'time' ? !hasTime : !hasDate && !hasTime
    const defaults = !needsDefaults
      ? []
      : kind === 'both'
        ? [...DATE_FIELDS, ...TIME_FIELDS]
        : kind === 'time'
          ? TIME_FIELDS
          : DATE_FIELDS
    /** @type {Options} */
    const options = { ...rawOptions, ...Object.fromEntries(defaults.map((field) => [field, 'numeric'])) }
    const hour12 = options.hour12 ?? (options.hourCycle ? options.hourCycle === 'h12' : style?.hour12)
    const hasTextFields = Boolean(options.weekday) || ['long', 'short'].includes(options.month)

    const reportUnsupported = (/** @type {string} */ feature) =>
      require('sim:errors').unsupported(`Intl.DateTimeFormat with ${feature}`)

    function validateOptions() {
      const unsupportedOption = Object.keys(rawOptions).find(
        (key) => rawOptions[key] !== undefined && !SUPPORTED_OPTIONS.includes(key),
      )
      if (!style || unsupportedOption) reportUnsupported(unsupportedOption ?? locale)
      if (tag !== 'en-US' && (hasTextFields || (hour12 && options.hour))) reportUnsupported(`words in ${locale}`)
      const fields = [...DATE_FIELDS, ...TIME_FIELDS].filter((field) => options[field]).join(' ')
      const hasSupportedTimeFields =
        /(^|(day|year|month) )hour minute( second)?$/.test(fields) || !/hour|minute|second/.test(fields)
      const hasSupportedDateFields =
        tag === 'en-US' || !/year|month|day/.test(fields) || fields.startsWith('year month day')
      const isSingleField = /^(hour|day|year|month)$/.test(fields) && tag !== 'zh-CN'
      const isMonthAndDay = /^month day/.test(fields) && tag !== 'sv-SE'
      if (
        !(hasSupportedTimeFields && (hasSupportedDateFields || isMonthAndDay)) &&
        !isSingleField &&
        !(tag === 'en-US' && /hour$/.test(fields))
      )
        reportUnsupported(`only the fields ${fields} in ${locale}`)
      if (['h11', 'h24'].includes(options.hourCycle)) reportUnsupported(`hourCycle ${options.hourCycle}`)
      if (options.timeZoneName && options.timeZoneName !== 'longOffset' && zone !== 'UTC')
        reportUnsupported(`the name of ${zone}`)
    }

    /** @param {Date} date @returns {Part[]} */
    function formatDateParts(date) {
      /** @type {Record<string, number>} */
      const dateFieldValues = { year: date.getUTCFullYear(), month: date.getUTCMonth() + 1, day: date.getUTCDate() }
      /** @param {string} type @returns {Part[]} */
      const part = (type) => {
        if (!options[type]) return []
        if (type === 'month' && hasTextFields)
          return [{ type, value: formatMonthOrWeekday(MONTHS[dateFieldValues.month - 1], options.month) }]
        const isPadded = options[type] === '2-digit' || (style.isPadded && type !== 'year')
        return [{ type, value: isPadded ? formatTwoDigits(dateFieldValues[type]) : `${dateFieldValues[type]}` }]
      }
      if (!hasTextFields) return joinParts(style.order.map(part), style.separator)
      const weekday = options.weekday
        ? [{ type: 'weekday', value: formatMonthOrWeekday(WEEKDAYS[date.getUTCDay()], options.weekday) }]
        : []
      return joinParts(
        [weekday, joinParts([joinParts([part('month'), part('day')], ' '), part('year')], options.day ? ', ' : ' ')],
        ', ',
      )
    }

    /** @param {Date} date @param {number} offset @returns {Part[]} */
    function formatTimeParts(date, offset) {
      const hours = date.getUTCHours()
      const hour = hour12 ? hours % 12 || 12 : hours
      const texts = [
        hour12 && options.hour === 'numeric' ? `${hour}` : formatTwoDigits(hour),
        formatTwoDigits(date.getUTCMinutes()),
        formatTwoDigits(date.getUTCSeconds()),
      ]
      const timeOfDayParts = joinParts(
        TIME_FIELDS.map((type, index) => (options[type] ? [{ type, value: texts[index] }] : [])),
        ':',
      )
      const period = hour12 && options.hour ? [{ type: 'dayPeriod', value: hours < 12 ? 'AM' : 'PM' }] : []
      const names = {
        longOffset: `GMT${offset < 0 ? '-' : '+'}${new Date(Math.abs(offset)).toISOString().slice(11, 16)}`,
        long: 'Coordinated Universal Time',
      }
      const name = options.timeZoneName
        ? [{ type: 'timeZoneName', value: Reflect.get(names, options.timeZoneName) ?? 'UTC' }]
        : []
      return joinParts([timeOfDayParts, period, name], ' ')
    }

    /** @param {Date | number} time */
    function formatToParts(time = Date.now()) {
      validateOptions()
      const offset = timeZones.getOffset(zone, Number(time))
      const date = new Date(Number(time) + offset)
      if (Number.isNaN(date.getTime())) throw new RangeError('Invalid time value')
      return joinParts(
        [formatDateParts(date), formatTimeParts(date, offset)],
        options.month === 'long' ? ' at ' : style.timeSeparator,
      )
    }

    return {
      formatToParts,
      format: (/** @type {Date | number} */ time) =>
        formatToParts(time)
          .map((part) => part.value)
          .join(''),
      resolvedOptions: () => ({ locale, calendar: 'gregory', numberingSystem: 'latn', ...options, timeZone: zone }),
    }
  }
