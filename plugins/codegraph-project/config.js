// The plugin's settings, as a Standard Schema.

const DEFAULTS = {
  enabled: true,
  serverName: 'codegraph',
  codegraphBin: '',
  codegraphArgs: ['serve', '--mcp'],
  toolCallTimeoutMs: 60_000,
  connectTimeoutMs: 5000,
  watchIntervalMs: 2000,
  allowOtherProjects: false,
}
/** @typedef {typeof DEFAULTS} Settings */

/** Node fires a timer of 2^31 ms or more immediately. @param {unknown} ms */
const isTimeout = (ms) => typeof ms === 'number' && ms > 0 && ms < 2 ** 31

/** @type {Record<string, [expected: string, accepts: (value: unknown) => boolean]>} */
const RULES = {
  enabled: ['true or false', (value) => typeof value === 'boolean'],
  serverName: ['a non-empty string', (value) => typeof value === 'string' && value !== ''],
  codegraphBin: ['a string', (value) => typeof value === 'string'],
  codegraphArgs: ['a list of strings', (value) => Array.isArray(value) && value.every((arg) => typeof arg === 'string')],
  toolCallTimeoutMs: ['a positive number below 2^31', isTimeout],
  connectTimeoutMs: ['a positive number below 2^31', isTimeout],
  watchIntervalMs: ['a number, 0 or more', (value) => typeof value === 'number' && value >= 0],
  allowOtherProjects: ['true or false', (value) => typeof value === 'boolean'],
}

/** @param {unknown} config */
function validate(config) {
  const values = config ?? {}
  if (typeof values !== 'object' || Array.isArray(values)) return { issues: [{ message: 'expected a map of settings' }] }
  const issues = Object.entries(values).flatMap(([field, value]) => {
    if (!Object.hasOwn(RULES, field)) return [{ message: `${field} is not a setting`, path: [field] }]
    const [expected, accepts] = RULES[field]
    return accepts(value) ? [] : [{ message: `${field} must be ${expected}`, path: [field] }]
  })
  return issues.length > 0 ? { issues } : { value: { ...DEFAULTS, ...values } }
}

export const Config = { '~standard': { version: 1, vendor: 'codegraph-project', validate } }
