// Selects the rows that every run mounts, with the config that the installed DSH ships for them.
import { composeMountableRows, findPresetRows, hasBundles } from './bundles.js'
import { findDshPackage } from './modules.js'

/** @typedef {import('./bundles.js').Row} Row */

/** @param {string} shortName */
export const expandPackageName = (shortName) => `@deepseek-ai/${shortName.replace(/^(?!cordis)/, 'dsh-')}`

/** @param {string} shortName @param {object} [config] @returns {Row} */
const createRow = (shortName, config) => ({ id: shortName, name: expandPackageName(shortName), config })

/** @param {string} version */
export const getTimerServiceName = (version) => (/^0\.[123]\./.test(version) ? 'timer' : 'std:timer')

/**
 * The packages of every run, in mount order, each with the service that it provides and the config that a run
 * overrides. A package that the installed version's base bundle does not mount is skipped.
 * @type {(scenario: any) => [shortName: string, service?: string, overrides?: object][]}
 */
const listHostPackages = ({ maxParallelToolCalls, spillDirectory, cwd, version, requirements }) => [
  ['cordis-plugin-timer', getTimerServiceName(version)],
  ['llm', 'llm'],
  ['session', 'sessions'],
  ['session-store', 'sessions'],
  .../** @type {[string, string][]} */ (
    requirements.services.some((/** @type {string} */ name) => /^session(Persistence|Query)$/.test(name))
      ? [['session-persistence-jsonl', 'sessionPersistence']]
      : []
  ),
  ['session-data-persisted', 'sessionData'],
  ['session-projection', 'sessionProjections'],
  ['system-prompt', 'systemPrompt'],
  ['tools', 'tools'],
  ['tool-registry-native'],
  ['agent', 'agents'],
  ['tool-call-timeout-policy'],
  ['agent-loop', 'agentLoop', { maxParallelToolCalls }],
  ['subprocess-local', 'subprocess'],
  ['fs-local', 'fs', { cwd }],
  ['fs-observation-policy'],
  ['working-directory', 'workingDirectory'],
  ['working-directory-context'],
  ['tool-working-directory'],
  ['spill-local', 'spillStore', { root: spillDirectory }],
  ['spill-policy'],
  ['bash-local', 'shell'],
  ['shell-env', 'shellEnv'],
  ['user-approval', 'approval'],
  ['user-questions', 'userQuestions'],
  ['commands', 'commands'],
  ['skill', 'skills'],
  ['web', 'web'],
  ['jobs-local', 'jobs'],
  ['settings-file', 'settings', { watch: false }],
  ['credentials-local', 'credentials', { watch: false }],
  ['storage', 'storage'],
  ['storage-json'],
  ['storage-domain', 'storageDomain'],
]

/** These replace the bundle's sandboxed providers, which confine commands with programs that a run does not have. */
const UNSANDBOXED_ROWS = [createRow('fs-local'), createRow('bash-local', { timeoutMs: 60_000 })]

/** @type {Record<string, object>} The config in the bundles of 0.1.0-rc.8, for the pinned packages. */
const PINNED_PACKAGE_CONFIGS = {
  'spill-policy': { maxInlineBytes: 50_000 },
  'session-persistence-jsonl': { root: { __jsExpr: "dshHomePath('sessions')" } },
  'storage-json': { root: { __jsExpr: "dshHomePath('storages')" } },
  'storage-domain': { backend: 'json' },
  'tool-fs-search': { sampleOverCapGlobResults: false },
}

/** The rows that a run reads from the bundles. @type {Row[] | undefined} */
let shippedRows

/** @param {string} shortName @returns {Row | undefined} */
function findPackageRow(shortName) {
  const name = expandPackageName(shortName)
  if (hasBundles)
    shippedRows ??= [...composeMountableRows('dsh-base'), ...composeMountableRows('dsh-base', 'dsh-web-app')]
  const rows = shippedRows ?? (findDshPackage(name) ? [createRow(shortName, PINNED_PACKAGE_CONFIGS[shortName])] : [])
  return [...UNSANDBOXED_ROWS, ...rows].find((row) => row.name === name)
}

/** @param {any} scenario @returns {{row: Row, service?: string}[]} */
export const listHostRows = (scenario) =>
  listHostPackages(scenario).flatMap(([shortName, service, overrides]) => {
    const row = structuredClone(findPackageRow(shortName))
    if (!row) return []
    if (overrides) row.config = { ...row.config, ...overrides }
    // The model has no runtime context for the approval policy, so the service gets no prompt to add one to.
    if (service === 'approval') row.isolate = { systemPrompt: true }
    return [{ row, service }]
  })

/** The built-in tools of `preset`. @param {string} preset */
export const listToolRows = (preset) =>
  ['tool-fs', 'tool-bash', ...(preset === 'minimal' ? [] : ['tool-fs-search'])].flatMap(
    (shortName) => structuredClone(findPackageRow(shortName)) ?? [],
  )

/** The rows of `preset` other than its tools, or `undefined` if this DSH lacks it. @param {string} preset */
export function listPresetRows(preset) {
  const presetRows = hasBundles ? findPresetRows(preset) : undefined
  const findShippedRow = (/** @type {string} */ shortName) =>
    presetRows?.find((row) => row.name === expandPackageName(shortName))
  if (preset === 'minimal') {
    const text = 'You are a helpful software engineer assistant.'
    return [findShippedRow('persona') ?? createRow('persona', { text, complete: true, includeRuntimeContext: false })]
  }
  if (preset !== 'ptc') return []
  const registry = findShippedRow('tool-registry-ptc')
  return registry && [registry]
}
