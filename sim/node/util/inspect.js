// util.inspect, without colours or hidden properties.

const CUSTOM_INSPECT_SYMBOL = Symbol.for('nodejs.util.inspect.custom')
const DEFAULT_INSPECT_OPTIONS = {
  depth: 2,
  breakLength: 80,
  compact: 3,
  maxArrayLength: 100,
  maxStringLength: 10000,
  sorted: false,
  customInspect: true,
}

/**
 * How an object is formatted, apart from its properties. With no entries, only `head` is printed unless `isBraced`.
 * @typedef {{ head: string, isBraced?: boolean, isList?: boolean, items?: () => string[] }} Shape
 */

/** @param {number} count @param {string} noun */
const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`

/** @param {object} value */
function getConstructorName(value) {
  for (let owner = value; owner; owner = Object.getPrototypeOf(owner)) {
    const constructor = Object.getOwnPropertyDescriptor(owner, 'constructor')?.value
    if (
      typeof constructor === 'function' &&
      constructor.name &&
      Object.prototype.isPrototypeOf.call(constructor.prototype ?? constructor, value)
    )
      return constructor.name
  }
  return Object.getPrototypeOf(value) ? 'Object' : null
}

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { getClassName, getPromiseResult, getProxyTarget, isProxy } = require('sim:reflection')
  const { quote, arrangeInRows } = require('sim:layout')

  class Inspector {
    indent = 0
    /** The level of the object that was opened last. */
    latestLevel = 0
    /** @type {object[]} */
    ancestors = []
    /** @type {object[]} */
    circular = []

    /** @param {any} options */
    constructor(options) {
      this.options = { ...DEFAULT_INSPECT_OPTIONS, ...options }
      const unsupportedOption =
        options && ['colors', 'showHidden', 'getters', 'numericSeparator'].find((name) => options[name])
      if (unsupportedOption) require('sim:errors').unsupported(`util.inspect with ${unsupportedOption}`)
      for (const limit of ['depth', 'maxArrayLength', 'maxStringLength']) this.options[limit] ??= Infinity
    }

    /** @param {any} value @param {number} level @returns {string} */
    formatValue(value, level) {
      if (typeof value === 'string') return this.formatString(value)
      if (typeof value === 'bigint') return `${value}n`
      if (Object(value) !== value) return Object.is(value, -0) ? '-0' : String(value)
      const custom = this.options.customInspect && value[CUSTOM_INSPECT_SYMBOL]
      if (typeof custom === 'function' && value.constructor?.prototype !== value) {
        const depth = this.options.depth - level
        const formatted = custom.call(value, depth, { ...this.options, depth, stylize: String }, inspect)
        if (formatted !== value)
          return typeof formatted === 'string' ? this.indentLines(formatted) : this.formatValue(formatted, level)
      }
      // `process.env` and some classes are proxies only in the simulator.
      if (isProxy(value) && typeof value !== 'function' && value !== process.env)
        return `Proxy(${this.formatValue(getProxyTarget(value), level)})`
      if (!this.ancestors.includes(value)) return this.formatObject(value, level)
      if (!this.circular.includes(value)) this.circular.push(value)
      return `[Circular *${this.circular.indexOf(value) + 1}]`
    }

    /** @param {unknown} value @param {number} level */
    formatNested(value, level) {
      this.indent += 2
      const text = this.formatValue(value, level + 1)
      this.indent -= 2
      return text
    }

    /** @param {string} text */
    indentLines(text) {
      return text.replaceAll('\n', `\n${' '.repeat(this.indent)}`)
    }

    /** @param {string} fullText */
    formatString(fullText) {
      const text = fullText.slice(0, this.options.maxStringLength)
      const shouldSplitString = text.length > 16 && text.length > this.options.breakLength - this.indent - 4
      const rest = text === fullText ? '' : `... ${formatCount(fullText.length - text.length, 'more character')}`
      return this.indentLines((shouldSplitString ? text.split(/(?<=\n)/) : [text]).map(quote).join(' +\n  ')) + rest
    }

    /** @param {any} value @param {number} level */
    formatObject(value, level) {
      const [kind, name] = [Array.isArray(value) ? 'Array' : getClassName(value), getConstructorName(value)]
      const { head, isBraced, isList, items } = this.getShape(value, kind, name, level)
      const keys = Reflect.ownKeys(value).filter((key) => {
        if ((isList || kind === 'String') && typeof key === 'string' && /^(?:0|[1-9]\d*)$/.test(key)) return false
        if (kind === 'Error' && (key === 'cause' || key === 'errors')) return true
        if (kind === 'Error' && (key === 'name' || key === 'message') && head.includes(value[key])) return false
        return Object.prototype.propertyIsEnumerable.call(value, key)
      })
      const [open, close] = isList ? '[]' : '{}'
      let openingText = head ? `${head} ${open}` : open
      if (keys.length === 0 && !items) return isBraced ? openingText + close : head
      if (level > this.options.depth) return `[${name ?? `${kind}: null prototype`}]`

      this.ancestors.push(value)
      this.latestLevel = level
      const [itemEntries, propertyEntries] = [
        items?.() ?? [],
        keys.map((key) => this.formatProperty(value, key, level)),
      ]
      if (this.options.sorted)
        (isList ? [propertyEntries] : [itemEntries, propertyEntries]).forEach((entries) => entries.sort())
      this.ancestors.pop()
      if (this.circular.includes(value)) openingText = `<ref *${this.circular.indexOf(value) + 1}> ${openingText}`
      return this.joinEntries(
        openingText,
        [...itemEntries, ...propertyEntries],
        close,
        level,
        isList ? value : undefined,
      )
    }

    /**
     * @param {string} openingText
     * @param {string[]} entries
     * @param {string} close
     * @param {number} level
     * @param {any[]} [list]
     */
    joinEntries(openingText, entries, close, level, list) {
      const { compact, breakLength, maxArrayLength } = this.options
      const maxSingleLineDepth = compact === true ? Infinity : Number(compact)
      let lines = entries
      if (list && entries.length > 6 && compact !== true && maxSingleLineDepth > 0) {
        const formatted = entries.slice(0, maxArrayLength)
        const isNumeric = formatted.every((_, index) => ['number', 'bigint'].includes(typeof list[index]))
        lines = [
          ...arrangeInRows(formatted, breakLength - this.indent, maxSingleLineDepth * 4, isNumeric),
          ...entries.slice(formatted.length),
        ]
      }
      const line = lines.join(', ')
      const fits =
        line.length + 12 + this.indent + openingText.length <= breakLength && !(openingText + line).includes('\n')
      if (fits && lines.length === entries.length && this.latestLevel - level < maxSingleLineDepth)
        return `${openingText} ${line} ${close}`
      const indentedNewline = `\n${' '.repeat(this.indent)}`
      return `${openingText}${indentedNewline}  ${lines.join(`,${indentedNewline}  `)}${indentedNewline}${close}`
    }

    /** @param {object} owner @param {string | symbol} key @param {number} level */
    formatProperty(owner, key, level) {
      const descriptor = Object.getOwnPropertyDescriptor(owner, key) ?? {}
      // A getter that is also the setter implements a lazily built data property of the host.
      const { value, get, set } =
        descriptor.get && descriptor.get === descriptor.set ? { value: descriptor.get.call(owner) } : descriptor
      const name = typeof key === 'symbol' || /^[a-z_]\w*$/i.test(key) ? String(key) : quote(key)
      const formatted =
        get || set
          ? `[${[get && 'Getter', set && 'Setter'].filter(Boolean).join('/')}]`
          : this.formatNested(value, level)
      return `${descriptor.enumerable ? name : `[${name}]`}: ${formatted}`
    }

    /** @param {any[]} list @param {number} level */
    formatElements(list, level) {
      const formatted = []
      let index = 0
      while (index < list.length && formatted.length < this.options.maxArrayLength) {
        const start = index
        while (index < list.length && !(index in list)) index++
        formatted.push(
          index > start ? `<${formatCount(index - start, 'empty item')}>` : this.formatNested(list[index++], level),
        )
      }
      return index < list.length ? [...formatted, `... ${formatCount(list.length - index, 'more item')}`] : formatted
    }

    /** @param {any} value @param {string} kind @param {string | null} name @param {number} level @returns {Shape} */
    getShape(value, kind, name, level) {
      const tag = value[Symbol.toStringTag]
      const toStringTagSuffix = typeof tag === 'string' && tag && tag !== name ? ` [${tag}]` : ''
      const formatTypePrefix = (size = '') =>
        (name === null ? `[${kind}${size}: null prototype]` : name + size) + toStringTagSuffix
      /** @param {string} head @param {(() => string[]) | false} items @returns {Shape} */
      const createBracedShape = (head, items) => ({ head, isBraced: true, items: items || undefined })

      if (kind === 'Array' || (ArrayBuffer.isView(value) && kind !== 'DataView')) {
        const head = name === 'Array' && !toStringTagSuffix ? '' : formatTypePrefix(`(${value.length})`)
        return {
          ...createBracedShape(head, value.length > 0 && (() => this.formatElements(value, level))),
          isList: true,
        }
      }
      if (typeof value === 'function') {
        const parent = Object.getPrototypeOf(value)?.name
        if (!/^class\b/.test(Function.prototype.toString.call(value))) {
          return {
            head: `[${kind === 'Object' ? 'Function' : kind}${value.name ? `: ${value.name}` : ' (anonymous)'}]`,
          }
        }
        return { head: `[class ${value.name || '(anonymous)'}${parent ? ` extends ${parent}` : ''}]` }
      }
      switch (kind) {
        case 'Set':
          return createBracedShape(
            formatTypePrefix(`(${value.size})`),
            value.size > 0 && (() => this.formatElements([...value], level)),
          )
        case 'Map': {
          const formatMapEntry = (/** @type {unknown[]} */ entry) =>
            entry.map((part) => this.formatNested(part, level)).join(' => ')
          return createBracedShape(
            formatTypePrefix(`(${value.size})`),
            value.size > 0 && (() => [...value].map(formatMapEntry)),
          )
        }
        case 'ArrayBuffer':
        case 'SharedArrayBuffer':
          return createBracedShape(formatTypePrefix(), () => {
            const bytes = Array.from(new Uint8Array(value).subarray(0, this.options.maxArrayLength), (byte) =>
              byte.toString(16).padStart(2, '0'),
            )
            const rest =
              value.byteLength > bytes.length ? ` ... ${formatCount(value.byteLength - bytes.length, 'more byte')}` : ''
            return [`[Uint8Contents]: <${bytes.join(' ')}${rest}>`, `[byteLength]: ${value.byteLength}`]
          })
        case 'DataView':
          return createBracedShape(formatTypePrefix(), () =>
            ['byteLength', 'byteOffset', 'buffer'].map((key) => `[${key}]: ${this.formatNested(value[key], level)}`),
          )
        case 'Map Iterator':
        case 'Set Iterator':
          return require('sim:errors').unsupported(`util.inspect of a ${kind}`)
        case 'Arguments':
          return createBracedShape('[Arguments]', false)
        case 'WeakMap':
        case 'WeakSet':
          return createBracedShape(formatTypePrefix(), () => ['<items unknown>'])
        case 'Promise': {
          const promiseResult = getPromiseResult(value)
          return createBracedShape(formatTypePrefix(), () => [
            promiseResult
              ? (promiseResult.isRejected ? '<rejected> ' : '') + this.formatNested(promiseResult.value, level)
              : '<pending>',
          ])
        }
        case 'Date':
          return { head: Number.isNaN(value.getTime()) ? 'Invalid Date' : value.toISOString() }
        case 'RegExp':
          return { head: `${value}` }
        case 'Number':
        case 'String':
        case 'Boolean':
        case 'BigInt':
        case 'Symbol':
          return { head: `[${kind}: ${this.formatValue(value.valueOf(), level)}]` }
      }
      if (kind === 'Error' || value instanceof Error) return { head: this.formatError(value, name) }
      return createBracedShape(name === 'Object' && !toStringTagSuffix ? '' : formatTypePrefix(), false)
    }

    /** @param {Error} error @param {string | null} name */
    formatError(error, name) {
      let text = String(error.stack || Error.prototype.toString.call(error))
      if (text.startsWith('    at ')) text = `${Error.prototype.toString.call(error)}\n${text.trimEnd()}`
      // A subclass that does not name itself.
      if (name?.endsWith('Error') && name.includes(error.name) && !text.startsWith(name))
        text = text.replace(error.name, name)
      if (name === 'DOMException') text = text.replace(error.name, `${name} [${error.name}]`)
      return this.indentLines(text.includes('\n    at ') ? text : `[${text}]`)
    }
  }

  /** @param {unknown} value @param {object | boolean} [options] @param {number | null} [depth] */
  function inspect(value, options, depth = DEFAULT_INSPECT_OPTIONS.depth) {
    const optionEntries = Object.entries(typeof options === 'object' ? (options ?? {}) : { depth })
    return new Inspector(Object.fromEntries(optionEntries.filter(([, setting]) => setting !== undefined))).formatValue(
      value,
      0,
    )
  }

  return { inspect: Object.assign(inspect, { custom: CUSTOM_INSPECT_SYMBOL, defaultOptions: DEFAULT_INSPECT_OPTIONS }) }
}
