// `Date`. Each local-time method is the UTC method, applied to a time that is shifted by the zone's offset.

const DAY_MS = 86_400_000
/** The names of standard and daylight time in `toString`. @type {Record<string, Record<string, string[]>>} */
const ZONE_NAMES = {
  en: {
    UTC: ['Coordinated Universal Time'],
    'Etc/UTC': ['Coordinated Universal Time'],
    'America/Chicago': ['Central Standard Time', 'Central Daylight Time'],
    'America/Los_Angeles': ['Pacific Standard Time', 'Pacific Daylight Time'],
    'America/New_York': ['Eastern Standard Time', 'Eastern Daylight Time'],
    'Asia/Hong_Kong': ['Hong Kong Standard Time'],
    'Asia/Kolkata': ['India Standard Time'],
    'Asia/Seoul': ['Korean Standard Time'],
    'Asia/Shanghai': ['China Standard Time'],
    'Asia/Singapore': ['Singapore Standard Time'],
    'Asia/Tokyo': ['Japan Standard Time'],
    'Europe/Berlin': ['Central European Standard Time', 'Central European Summer Time'],
    'Europe/London': ['Greenwich Mean Time', 'British Summer Time'],
    'Europe/Paris': ['Central European Standard Time', 'Central European Summer Time'],
  },
  zh: { UTC: ['协调世界时'], 'Asia/Shanghai': ['中国标准时间'] },
}

/** @param {{ Original: DateConstructor, now(): number }} native @param {import('../../engine/types.js').Require} require */
export default ({ Original, now }, require) => {
  /** @type {any} */
  const prototype = Original.prototype
  const { UTC } = Original
  const { getTime, setTime, toUTCString } = prototype
  const timeZones = require('sim:time-zones')

  /** In milliseconds east of UTC. @param {number} time @returns {number} */
  function getUtcOffset(time) {
    const zone = timeZones.getLocalZone()
    return zone === 'UTC' ? 0 : timeZones.getOffset(zone, time)
  }

  /** A local time that a transition skips or repeats has the offset from before the transition. @param {number} localTime */
  function toUtcTime(localTime) {
    const candidateUtcOffsets = [getUtcOffset(localTime - DAY_MS), getUtcOffset(localTime + DAY_MS)]
    return (
      localTime -
      (candidateUtcOffsets.find((offset) => getUtcOffset(localTime - offset) === offset) ?? candidateUtcOffsets[0])
    )
  }

  /** @param {globalThis.Date} date */
  function toLocalDate(date) {
    const time = getTime.call(date)
    const offset = getUtcOffset(time)
    return offset === 0 ? date : new Original(time + offset)
  }

  /** @param {unknown} input @returns {number} */
  function parse(input) {
    const text = `${input}`
    // The output of `toISOString` is the common input, and needs no second parser.
    if (/^\d{4}-(0[1-9]|1[0-2])-([01][1-9]|[12][0-8])T([01]\d|2[0-3])(:[0-5]\d){2}\.\d{3}Z$/.test(text))
      return Original.parse(text)
    const { time, offset } = require('sim:date-parser')(text) ?? { time: NaN, offset: 0 }
    return getTime.call(new Original(offset === undefined ? toUtcTime(time) : time - offset))
  }

  /** @param {any[]} args */
  function Date(...args) {
    if (!new.target) return new Original(now()).toString()
    const [first] = args
    const time = args.length === 0 ? now() : args.length > 1 ? toUtcTime(UTC(first, ...args.slice(1))) : first
    const value = time instanceof String ? `${time}` : time
    return Reflect.construct(Original, [typeof value === 'string' ? parse(value) : value], new.target)
  }

  /** @param {(parts: string[], time: number) => string} formatParts */
  const createFormatter = (formatParts) =>
    /** @this {globalThis.Date} */
    function () {
      const time = getTime.call(this)
      return Number.isNaN(time) ? 'Invalid Date' : formatParts(toUTCString.call(toLocalDate(this)).split(/,? /), time)
    }
  /** @param {string[]} parts */
  const formatDatePart = ([weekday, day, month, year]) => `${weekday} ${month} ${day} ${year}`
  /** @param {string[]} parts @param {number} time */
  function formatTimePart(parts, time) {
    const [zone, offset, locale] = [
      timeZones.getLocalZone(),
      getUtcOffset(time),
      require('sim:intl').getDefaultLocale(),
    ]
    const isDaylightTime = offset > getUtcOffset(UTC(new Original(time).getUTCFullYear(), 0, 15))
    const name =
      ZONE_NAMES[locale === 'zh-CN' ? 'zh' : locale.replace(/^en-.*/, 'en')]?.[zone]?.[Number(isDaylightTime)] ??
      require('sim:errors').unsupported(`the name of the time zone ${zone} in ${locale}`)
    const digits = new Original(Math.abs(offset)).toISOString().slice(11, 16).replace(':', '')
    return `${parts[4]} GMT${offset < 0 ? '-' : '+'}${digits} (${name})`
  }
  /** @param {string} kind */
  const createLocaleFormatter = (kind) =>
    /** @this {globalThis.Date} @param {unknown[]} args */
    function (...args) {
      return require('sim:intl').formatDate(kind, this, ...args)
    }

  for (const unit of ['FullYear', 'Month', 'Date', 'Day', 'Hours', 'Minutes', 'Seconds', 'Milliseconds']) {
    const [getUtcField, setUtcField] = [prototype[`getUTC${unit}`], prototype[`setUTC${unit}`]]
    prototype[`get${unit}`] = function () {
      return getUtcField.call(toLocalDate(this))
    }
    if (!setUtcField) continue
    prototype[`set${unit}`] = function (/** @type {unknown[]} */ ...args) {
      return setTime.call(this, toUtcTime(setUtcField.apply(new Original(toLocalDate(this)), args)))
    }
  }
  Object.assign(prototype, {
    constructor: Date,
    /** @this {globalThis.Date} */
    getYear() {
      return this.getFullYear() - 1900
    },
    /** @this {globalThis.Date} @param {number} year */
    setYear(year) {
      return this.setFullYear(year >= 0 && year < 100 ? year + 1900 : year)
    },
    getTimezoneOffset() {
      const time = getTime.call(this)
      return Number.isNaN(time) ? NaN : 0 - Math.trunc(getUtcOffset(time) / 60_000)
    },
    toString: createFormatter((parts, time) => `${formatDatePart(parts)} ${formatTimePart(parts, time)}`),
    toDateString: createFormatter(formatDatePart),
    toTimeString: createFormatter(formatTimePart),
    toLocaleString: createLocaleFormatter('both'),
    toLocaleDateString: createLocaleFormatter('date'),
    toLocaleTimeString: createLocaleFormatter('time'),
  })
  return Object.assign(Date, { prototype, now, parse, UTC })
}
