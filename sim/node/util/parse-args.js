// util.parseArgs.

/** @typedef {Record<string, { type: string, short?: string, multiple?: boolean, default?: unknown }>} Options */

/** @param {string[]} args @param {Options} options */
function tokenize(args, options) {
  const findLongName = (/** @type {string} */ short) =>
    Object.keys(options).find((name) => options[name].short === short) ?? short
  const takesValue = (/** @type {string} */ name) => Object.hasOwn(options, name) && options[name].type === 'string'
  /** @type {any[]} */
  const tokens = []
  for (let index = 0; index < args.length; index++) {
    const argument = args[index]
    /** @param {string} name @param {string} rawName @param {string} [inlineText] */
    const addOption = (name, rawName, inlineText) => {
      const consumesNext = inlineText === undefined && takesValue(name) && args[index + 1] != null
      const value = consumesNext ? args[index + 1] : inlineText
      const inlineValue = value === undefined ? undefined : !consumesNext
      tokens.push({ kind: 'option', name, rawName, index, value, inlineValue })
      if (consumesNext) index++
    }
    if (argument === '--') {
      tokens.push({ kind: 'option-terminator', index })
      while (++index < args.length) tokens.push({ kind: 'positional', index, value: args[index] })
    } else if (argument.startsWith('--')) {
      const separatorIndex = argument.includes('=', 3) ? argument.indexOf('=') : argument.length
      const inlineText = separatorIndex < argument.length ? argument.slice(separatorIndex + 1) : undefined
      addOption(argument.slice(2, separatorIndex), argument.slice(0, separatorIndex), inlineText)
    } else if (argument.length > 1 && argument[0] === '-') {
      for (let offset = 1; offset < argument.length; offset++) {
        const name = findLongName(argument[offset])
        const inlineText = (takesValue(name) && argument.slice(offset + 1)) || undefined
        addOption(name, `-${argument[offset]}`, inlineText)
        if (inlineText) break
      }
    } else tokens.push({ kind: 'positional', index, value: argument })
  }
  return tokens
}

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { coded, invalidType } = require('sim:errors')
  const { validateType } = require('sim:validate')

  /** @param {Options} options */
  function validateOptions(options) {
    validateType('options', options, 'object')
    for (const [name, option] of Object.entries(options)) {
      const path = `options.${name}`
      validateType(path, option, 'object')
      if (!['string', 'boolean'].includes(option.type))
        throw invalidType(`${path}.type`, "('string|boolean')", option.type)
      if (Object.hasOwn(option, 'short')) {
        validateType(`${path}.short`, option.short, 'string')
        const message = `The property '${path}.short' must be a single character. Received '${option.short}'`
        if (option.short?.length !== 1) throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', message)
      }
      if (Object.hasOwn(option, 'multiple')) validateType(`${path}.multiple`, option.multiple, 'boolean')
      if (option.default === undefined) continue
      if (!option.multiple) validateType(`${path}.default`, option.default, option.type)
      else if (!Array.isArray(option.default))
        throw invalidType(`${path}.default`, 'an instance of Array', option.default)
      else option.default.forEach((item, index) => validateType(`${path}.default[${index}]`, item, option.type))
    }
  }

  /** @param {any} token @param {Options} options @param {{ allowNegative: boolean, allowPositionals: boolean }} config */
  function validateUsage({ name, rawName, value, inlineValue }, options, { allowNegative, allowPositionals }) {
    const isNegated = allowNegative && !Object.hasOwn(options, name) && name.startsWith('no-')
    if (isNegated) name = name.slice(3)
    if (!Object.hasOwn(options, name) || (isNegated && options[name].type !== 'boolean')) {
      const help = `. To specify a positional argument starting with a '-', place it at the end of the command after '--', as in '-- ${JSON.stringify(rawName)}`
      throw coded(
        TypeError,
        'ERR_PARSE_ARGS_UNKNOWN_OPTION',
        `Unknown option '${rawName}'${allowPositionals ? help : ''}`,
      )
    }
    const { short, type } = options[name]
    const label = `${short ? `-${short}, ` : ''}--${name}`
    const createValueError = (/** @type {string} */ message) =>
      coded(TypeError, 'ERR_PARSE_ARGS_INVALID_OPTION_VALUE', message)
    if (type === 'string' && value === undefined) throw createValueError(`Option '${label} <value>' argument missing`)
    if (type === 'boolean' && value !== undefined) throw createValueError(`Option '${label}' does not take an argument`)
    if (!inlineValue && value?.length > 1 && value[0] === '-') {
      const example = rawName.startsWith('--') ? `'${rawName}=-XYZ'` : `'--${name}=-XYZ' or '${rawName}-XYZ'`
      throw createValueError(
        `Option '${rawName}' argument is ambiguous.\nDid you forget to specify the option argument for '${rawName}'?\nTo specify an option argument starting with a dash use ${example}.`,
      )
    }
  }

  /** @param {any} config */
  function parseArgs(config = {}) {
    const [args, strict, options] = [config.args ?? process.argv.slice(2), config.strict ?? true, config.options ?? {}]
    const flags = {
      strict,
      allowPositionals: config.allowPositionals ?? !strict,
      tokens: config.tokens ?? false,
      allowNegative: config.allowNegative ?? false,
    }
    if (!Array.isArray(args)) throw invalidType('args', 'an instance of Array', args)
    for (const [name, flag] of Object.entries(flags)) validateType(name, flag, 'boolean')
    validateOptions(options)
    const [tokens, values, positionals] = [tokenize(args, options), Object.create(null), /** @type {string[]} */ ([])]
    for (const token of tokens) {
      if (token.kind === 'positional') {
        const message = `Unexpected argument '${token.value}'. This command does not take positional arguments`
        if (!flags.allowPositionals) throw coded(TypeError, 'ERR_PARSE_ARGS_UNEXPECTED_POSITIONAL', message)
        positionals.push(token.value)
      } else if (token.kind === 'option') {
        if (strict) validateUsage(token, options, flags)
        const isNegated = flags.allowNegative && token.name.startsWith('no-') && token.value === undefined
        if (isNegated) token.name = token.name.slice(3)
        const value = token.value ?? !isNegated
        if (Object.hasOwn(options, token.name) && options[token.name].multiple) (values[token.name] ??= []).push(value)
        else if (token.name !== '__proto__') values[token.name] = value
      }
    }
    for (const [name, option] of Object.entries(/** @type {Options} */ (options)))
      if (option.default !== undefined) values[name] ??= option.default
    return { values, positionals, ...(flags.tokens && { tokens }) }
  }

  return { parseArgs }
}
