// Collects the names of an installed DSH's API. DSH's own API table omits deprecated and internal members that still
// work, so it is merged with the classes and the code of the packages.
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { runInNewContext } from 'node:vm'
import {
  composeAllRows,
  findPresetRows,
  listServiceDeclarations,
  readPackageSource,
} from '../../real/driver/bundles.js'
import { findDshPackage, importDsh, listDshPackages } from '../../real/driver/modules.js'
import {
  deduplicateMembers,
  listDeclaredMembers,
  listInterfaceMembers,
  listObjectMembers,
  parseExpression,
  parseSignature,
} from './members.js'

/** @typedef {import('./format.js').Catalog} Catalog */

const SCOPE = '@deepseek-ai/'
/** The launcher runs when it is imported, and the others are code for the browser. */
const NON_LIBRARY_PACKAGE = /\/(dsh|dsh-client-ui-.*|dsh-experimental-client-.*)$/
/** Every plugin package exports these. */
const PLUGIN_EXPORTS = new Set(['apply', 'inject', 'name', 'Config'])
/** The services that DSH provides under an imported or computed name. */
const COMPUTED_SERVICES = ['launchEnvironment', 'storage.backend.json']
/** The interfaces of objects that are not instances of an exported class, by owner name. */
const INTERFACE_BY_OWNER = { exec: 'ToolRunContext', handle: 'SubprocessHandle' }

const packageNames = listDshPackages().filter((name) => !NON_LIBRARY_PACKAGE.test(name))

/** @param {string} name @param {string[]} path */
const getPackagePath = (name, ...path) => join(findDshPackage(name) ?? '', ...path)

/** @param {string} source @param {RegExp} pattern */
const listMatches = (source, pattern) => Array.from(source.matchAll(pattern), ([, name]) => name)

/** Evaluates the literal that `source` assigns to the constant `name`. @param {string} source @param {string} name */
function evaluateConstantLiteral(source, name) {
  const match = new RegExp(`\\b${name} = `).exec(source)
  if (!match) return undefined
  const { start, end } = parseExpression(source, match.index + match[0].length)
  return runInNewContext(`(${source.slice(start, end)})`)
}

/** The module that holds DSH's own API table. */
function readApiTableSource() {
  for (const name of ['dsh-cordis-host-runner', 'dsh-tool-cordis']) {
    const directory = getPackagePath(SCOPE + name, 'lib')
    const files = readdirSync(directory, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.js'))
    const source = files
      .map((file) => readFileSync(join(directory, file), 'utf8'))
      .find((text) => /\bSERVICE_API = /.test(text))
    if (source) return source
  }
  throw new Error('no package defines SERVICE_API')
}

/** A namespace without values, for a package whose third-party dependencies are not installed. @param {string} name */
function parseModuleExports(name) {
  const exportClauses = listMatches(readFileSync(new URL(import.meta.resolve(name)), 'utf8'), /^export \{([^}]*)\}/gm)
  return Object.fromEntries(listMatches(exportClauses.join(), /(\w+)\s*(?:,|$)/g).map((key) => [key, undefined]))
}

/** @returns {Promise<Map<string, Record<string, any>>>} The namespace of each package that has host-side code. */
async function importPackages() {
  const namespaces = new Map()
  for (const name of packageNames.filter(readPackageSource)) {
    namespaces.set(name, await import(name).catch(() => parseModuleExports(name)))
  }
  return namespaces
}

/** The rows of `rows` and of their groups. @param {any[]} rows @returns {import('../../real/driver/bundles.js').Row[]} */
const flattenRows = (rows) => rows.flatMap((row) => [row, ...(row.group ? flattenRows(row.config ?? []) : [])])

/** Before 0.2, a preset is a directory of the launcher's package. */
async function listStandardPresetRows() {
  const path = getPackagePath(`${SCOPE}dsh`, 'config/agent-presets/standard/agent.cordis.yml')
  if (!existsSync(path)) return findPresetRows('standard') ?? []
  const { parse } = await import(/** @type {string} */ ('yaml'))
  return parse(readFileSync(path, 'utf8'), { logLevel: 'error' })
}

/** The tools that `row` may register. @param {import('../../real/driver/bundles.js').Row} row @returns {string[]} */
function listRowTools({ name, config }) {
  if (config?.toolName) return [config.toolName]
  const source = readPackageSource(name)
  const definition = String.raw`\b(?:defineTool\d*|tools\.register)\(\{\s*name: `
  const constants = listMatches(source, new RegExp(`${definition}([A-Z_]+)\\b`, 'g'))
  const prefixes = [definition, String.raw`\btoolName: .*\.default\(`, ...constants.map((name) => `\\b${name} = `)]
  return listMatches(source, new RegExp(`(?:${prefixes.join('|')})["'](\\w+)["']`, 'g'))
}

/** The members of the class `className`, exported or not. @param {string} source @param {string} className */
function listClassMembers(source, className) {
  const match = new RegExp(`(?<=\\b${className} = )class\\b|\\bclass ${className}\\b`).exec(source)
  return match ? listDeclaredMembers(source, match.index) : []
}

/** The members of a context that are not services. @param {string} code */
async function listContextMembers(code) {
  const ctx = new (await importDsh('cordis')).Context()
  const mixinMembers = Object.keys(ctx.reflect.props).map((name) =>
    typeof ctx[name] === 'function' ? `${name}()` : name,
  )
  const timerMethods = listMatches(readPackageSource(`${SCOPE}cordis-plugin-timer`), /\.mixin\([^,]+, (\[[^\]]*\])/g)
  return [
    ...listObjectMembers(ctx),
    ...mixinMembers,
    ...timerMethods.flatMap((list) => JSON.parse(list)).map((name) => `${name}()`),
    ...listMatches(code, /\.accessor\("(\w+)"/g),
  ]
}

/** The specifiers that the packages export to the host, without the scope. */
const listModules = () =>
  listDshPackages().flatMap((name) => {
    const { exports } = JSON.parse(readFileSync(getPackagePath(name, 'package.json'), 'utf8'))
    const subpaths = Object.keys(exports ?? {}).filter((key) => /^\.\/(?!client|invariant$|types$)[\w/-]+$/.test(key))
    return [name, ...subpaths.map((subpath) => name + subpath.slice(1))].map((specifier) =>
      specifier.slice(SCOPE.length),
    )
  })

/** @param {Catalog} earlierCatalog @returns {Promise<Catalog>} */
export async function extractCatalog(earlierCatalog) {
  /** @type {Catalog} */
  const catalog = new Map()
  /** @type {(heading: string, names: Iterable<string>) => unknown} */
  const setCatalogSection = (heading, names) => catalog.set(heading, new Set(names))
  /** @type {(owner: string, members: string[]) => unknown} */
  const setMembers = (owner, members) => setCatalogSection(`members ${owner}`, deduplicateMembers(members))

  const apiTable = readApiTableSource()
  /** @type {any[][]} */
  const [serviceTable, eventTable, typeTable] = ['SERVICE_API', 'EVENT_API', 'TYPE_API'].map((name) =>
    evaluateConstantLiteral(apiTable, name),
  )
  const namespaces = await importPackages()
  const code = packageNames
    .map(readPackageSource)
    .filter((source) => !source.includes('SERVICE_API'))
    .join('\n')

  const baseRows = flattenRows(composeAllRows('dsh-base'))
  const rows = ['dsh-web-app', 'dsh-headless'].flatMap((bundle) => flattenRows(composeAllRows('dsh-base', bundle)))
  setCatalogSection(
    'base-rows',
    baseRows.map((row) => row.id),
  )
  setCatalogSection(
    'rows',
    rows.map((row) => row.id),
  )
  const enabledRows = [...rows, ...flattenRows(await listStandardPresetRows())].filter((row) => row.disabled !== true)
  setCatalogSection('tools', enabledRows.flatMap(listRowTools))

  setCatalogSection('modules', listModules())
  for (const [name, namespace] of namespaces) {
    setCatalogSection(`exports ${name.slice(SCOPE.length)}`, new Set(Object.keys(namespace)).difference(PLUGIN_EXPORTS))
  }

  const declarations = [...packageNames, `${SCOPE}dsh`].flatMap(listServiceDeclarations)
  const services = new Set([
    ...serviceTable.map(({ key }) => key),
    ...declarations.flatMap(({ service }) => service ?? []),
    ...COMPUTED_SERVICES,
  ])
  setCatalogSection('services', services)
  const rowClasses = enabledRows.flatMap((row) => Object.values(namespaces.get(row.name) ?? {}))
  for (const service of services) {
    const declaredMembers = declarations.flatMap(({ service: declared, packageName, className }) => {
      if (declared !== service || !className) return []
      const base = namespaces.get(packageName)?.[className]
      if (!base) return listClassMembers(readPackageSource(packageName), className)
      const providers = rowClasses.filter((value) => value?.prototype instanceof base)
      return [base, ...providers].flatMap((provider) => listObjectMembers(provider.prototype))
    })
    /** @type {{signature: string}[]} */
    const documentedMethods = serviceTable.find(({ key }) => key === service)?.methods ?? []
    setMembers(service, [
      ...declaredMembers,
      ...documentedMethods.flatMap(({ signature }) => parseSignature(signature)),
    ])
  }

  const session = await importDsh('dsh-session')
  const types = new Map(typeTable.map(({ name, declaration }) => [name, declaration]))
  for (const [owner, type] of Object.entries(INTERFACE_BY_OWNER)) setMembers(owner, listInterfaceMembers(types, type))
  const { signature } = eventTable.find(({ name }) => name === 'system-prompt/assemble')
  setMembers('assembly', listInterfaceMembers(types, listMatches(signature, /\bassembly: (\w+)/g)[0]))
  setMembers(
    'session',
    listObjectMembers((session.Session ?? (await importDsh('dsh-session-store')).Session).prototype),
  )
  setMembers('agent', listClassMembers(readPackageSource(`${SCOPE}dsh-agent-loop`), 'ReactLoopAgent'))
  setMembers('ctx', await listContextMembers(code))
  setCatalogSection('session-entries', session.KNOWN_SESSION_EVENT_TYPES)

  const dispatched = listMatches(
    code,
    /\.(?:emit|parallel|serial|bail|waterfall)\(\s*(?:[^"\n]*,\s*)?"([\w-]+\/[\w/-]+)"/g,
  )
  const eventsStillInSource = [...(earlierCatalog.get('events') ?? [])].filter((event) => code.includes(`"${event}"`))
  setCatalogSection('events', [...eventTable.map(({ name }) => name), ...dispatched, ...eventsStillInSource])

  for (const [heading, constant] of [
    ['section-orders', 'SECTION_ORDERS'],
    ['context-orders', 'CONTEXT_ORDERS'],
  ]) {
    const promptOrderByName = evaluateConstantLiteral(readPackageSource(`${SCOPE}dsh-system-prompt`), constant) ?? {}
    setCatalogSection(
      heading,
      Object.entries(promptOrderByName).map(([name, order]) => `${name}=${order}`),
    )
  }
  return catalog
}
