// Parses a date as V8 does: the longest prefix in the ISO format, and the rest by its legacy rules.

const MONTHS = 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ')
/** In hours east of UTC. */
const ZONE_OFFSETS = new Map(
  Object.entries({
    ut: 0,
    utc: 0,
    z: 0,
    gmt: 0,
    edt: -4,
    est: -5,
    cdt: -5,
    cst: -6,
    mdt: -6,
    mst: -7,
    pdt: -7,
    pst: -8,
  }),
)
const ISO_DATE =
  /^(\d{4}|(?!-0{6})[+-]\d{6})(?!\d)(?:-(?:(0[1-9]|1[0-2])(?!\d)(?:-(0[1-9]|[12]\d|3[01])?(?<!-)(?!\d)|-)?)?)?/
const ISO_TIME = /^t(\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?(?:(z)|([+-])([01]\d|2[0-3]):?([0-5]\d))?$/
const DATE_TOKEN_PATTERN = /\d+|[^\0-@\s]+|\s+|[^]/g
const GREGORIAN_CYCLE_MS = 146_097 * 86_400_000

/**
 * `date` has up to three numbers in the order of the text, and `time` up to four. The zone's `hours` and `minutes` are absolute.
 * @typedef {{date: number[], time: number[], isIso?: boolean, month?: number, hourOffset?: number,
 *   zone?: {sign: number, hours: number, minutes?: number}}} Fields
 */

/** @param {string} token */
const isNumber = (token = '') => /^\d/.test(token)
/** @param {string} token */
const isSign = (token) => token === '+' || token === '-'
/** Only nine significant digits count. @param {string} digits */
const parseNumber = (digits) => Number(digits.replace(/^0+/, '').slice(0, 9))
/** @param {string} digits */
const parseMilliseconds = (digits) => Math.floor((parseNumber(digits) * 1000) / 10 ** Math.min(digits.length, 9))
/** @param {number} number */
const isDayOfMonth = (number) => number >= 1 && number <= 31

/** Replaces each comment in parentheses with one ignored token. @param {string} text */
function tokenize(text) {
  let depth = 0
  return (text.match(DATE_TOKEN_PATTERN) ?? []).filter((token) => {
    const isInComment = depth > 0
    depth += token === '(' ? 1 : token === ')' && isInComment ? -1 : 0
    return !isInComment
  })
}

/** @param {string} text @returns {Fields | undefined} */
function parseFields(text) {
  const [prefix = '', ...isoDate] = ISO_DATE.exec(text) ?? []
  /** @type {Fields} */
  const fields = { date: isoDate.filter(Boolean).map(Number), time: [] }
  // The invalid year -000000 is skipped.
  const rest = prefix ? text.slice(prefix.length) : text.replace(/^-0{6}(?!\d)/, '-')
  if (prefix && !prefix.endsWith('-')) {
    if (!rest) return { ...fields, isIso: true, zone: { sign: 1, hours: 0 } }
    if (/^t(?![^\0-@\s])/.test(rest)) {
      const [isValid, hour, minute, second = '0', fraction = '0', utc, sign, hours, minutes] = ISO_TIME.exec(rest) ?? []
      if (!isValid) return
      const zone = sign ? { sign: Number(`${sign}1`), hours: +hours, minutes: +minutes } : { sign: 1, hours: 0 }
      const time = [+hour, +minute, +second, parseMilliseconds(fraction)]
      return { ...fields, isIso: true, time, zone: utc || sign ? zone : undefined }
    }
  }
  return parseLegacyFields(tokenize(rest).reverse(), fields)
}

/** @param {string[]} tokens In reverse order. @param {Fields} fields @returns {Fields | undefined} */
function parseLegacyFields(tokens, fields) {
  const { date, time } = fields
  const peek = () => tokens.at(-1) ?? ''
  const consumeSymbol = (/** @type {string} */ symbol) => peek() === symbol && tokens.pop()
  /** @param {number} number */
  const fitsNextTimeField = (number) => number < [0, 60, 60, 1000, 0][time.length]
  /** @param {number} number */
  function pushLastTimeField(number) {
    time.push(number)
    while (time.length < 4) time.push(0)
  }

  /** Returns whether the text is still valid. @param {number} number */
  function readNumber(number) {
    if (consumeSymbol(':')) {
      if (consumeSymbol(':')) return time.push(number, 0) === 2
      consumeSymbol('.')
      return time.push(number) <= 4
    }
    if (consumeSymbol('.') && fitsNextTimeField(number)) {
      time.push(number)
      if (!isNumber(peek())) return false
      pushLastTimeField(parseMilliseconds(tokens.pop() ?? ''))
      time.length = 4
    } else if (fields.zone && fields.zone.minutes === undefined && number < 60) fields.zone.minutes = number
    else if (fitsNextTimeField(number)) {
      pushLastTimeField(number)
      return /^(|\s+|z|[+-])$/.test(peek())
    } else {
      consumeSymbol('-')
      return date.push(number) <= 3
    }
    return true
  }

  let hasNumber = date.length > 0
  for (let token; (token = tokens.pop());) {
    const zoneOffset = ZONE_OFFSETS.get(token)
    if (isNumber(token)) {
      hasNumber = true
      if (!readNumber(parseNumber(token))) return
    } else if ((token === 'am' || token === 'pm') && time.length > 0) fields.hourOffset = token === 'pm' ? 12 : 0
    else if (MONTHS.includes(token.slice(0, 3))) {
      fields.month = MONTHS.indexOf(token.slice(0, 3)) + 1
      consumeSymbol('-')
    } else if (zoneOffset !== undefined && hasNumber) fields.zone = { sign: -1, hours: -zoneOffset, minutes: 0 }
    else if (/^[^\0-@\s]/.test(token)) {
      if (hasNumber || isNumber(peek())) return
    } else if (isSign(token) && (time.length > 0 || (fields.zone?.hours === 0 && fields.zone.minutes === 0))) {
      const digits = isNumber(peek()) ? (tokens.pop() ?? '') : ''
      const [sign, number] = [Number(`${token}1`), parseNumber(digits)]
      if (peek() === ':') fields.zone = { sign, hours: number }
      else if (digits.length === 0 || digits.length > 4) return
      else if (digits.length <= 2) fields.zone = { sign, hours: number, minutes: 0 }
      else fields.zone = { sign, hours: Math.floor(number / 100), minutes: number % 100 }
    } else if ((isSign(token) || token === ')') && hasNumber) return
  }
  return fields
}

/** Returns the year, month and day. @param {Fields} fields */
function orderDateFields({ date: [first, second = 1, third = 1], isIso, month }) {
  if (month) return isDayOfMonth(first) ? [second, month, first] : [first, month, second]
  return isIso || !isDayOfMonth(first) ? [first, second, third] : [third, first, second]
}

/**
 * Returns the date and time as if they were UTC, and the zone's offset in milliseconds unless the time is local.
 * @param {string} text
 */
function parseDate(text) {
  const fields = parseFields(text.replace(/[A-Z]/g, (letter) => letter.toLowerCase()).split('\0')[0])
  if (!fields?.date.length) return
  const { isIso, hourOffset, zone } = fields
  const [writtenYear, month, day] = orderDateFields(fields)
  const year =
    isIso || writtenYear < 0 || writtenYear > 99 ? writtenYear : writtenYear + (writtenYear < 50 ? 2000 : 1900)
  const [writtenHour = 0, minute = 0, second = 0, millisecond = 0] = fields.time
  if (hourOffset !== undefined && writtenHour > 12) return
  const hour = hourOffset === undefined ? writtenHour : (writtenHour % 12) + hourOffset
  const isValidTime =
    hour < 24 ? minute < 60 && second < 60 && millisecond < 1000 : hour + minute + second + millisecond === 24
  if (!isValidTime || month < 1 || month > 12 || !isDayOfMonth(day)) return
  // `Date.UTC` has a limited range, and reads the years 0 to 99 as 19xx.
  const gregorianCycleCount = Math.floor(year / 400) - 5
  const time = Date.UTC(year - gregorianCycleCount * 400, month - 1, day, hour, minute, second, millisecond)
  const offset = zone && zone.sign * (zone.hours * 60 + (zone.minutes ?? 0)) * 60_000
  return { time: time + gregorianCycleCount * GREGORIAN_CYCLE_MS, offset }
}

export default () => parseDate
