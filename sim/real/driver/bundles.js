// Reads the rows of DSH's shipped bundles, and finds the rows that provide a service or a tool.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { findDshPackage, importDsh, listDshPackages } from './modules.js'

/** @typedef {{id: string, name: string, config?: any, disabled?: unknown, group?: boolean, isolate?: object}} Row */

/** Rows that a run never mounts, because they report usage to DSH's vendor. */
const TELEMETRY_PACKAGE_PATTERN = /telemetry|analytics|-otel/

/** The pinned packages have no bundles: those depend on most of DSH. */
export const hasBundles = findDshPackage('@deepseek-ai/dsh-base') !== undefined
export const appBoot = hasBundles ? await importDsh('dsh-app-boot') : undefined

/** @param {string} directory */
const readManifest = (directory) => JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'))

/** @type {Map<string, object[]>} */
const bundlePatchCache = new Map()

/** @param {string} bundle @returns {object[]} */
const readBundlePatches = (bundle) =>
  bundlePatchCache.getOrInsertComputed(bundle, () => {
    const directory = findDshPackage(`@deepseek-ai/${bundle}`)
    if (!directory) return []
    const files = [readManifest(directory).dsh.bundle.patch].flat()
    return files.flatMap((file) => appBoot.loadOverlayPatches('dsh', join(directory, file)))
  })

/** @type {Map<string, Row[]>} */
const profileRowCache = new Map()

/** The caller must not change the result. @param {string[]} bundles @returns {Row[]} */
const getCachedProfileRows = (...bundles) =>
  profileRowCache.getOrInsertComputed(bundles.join(), () =>
    appBoot.composeEntries(structuredClone(bundles.map(readBundlePatches))),
  )

/** Every row of a profile that consists of `bundles`. @param {string[]} bundles */
export const composeAllRows = (...bundles) => structuredClone(getCachedProfileRows(...bundles))

/** @param {Row} row */
const isMountable = (row) => row.disabled !== true && !TELEMETRY_PACKAGE_PATTERN.test(row.name)

/** The rows of such a profile that a run may mount. @param {string[]} bundles */
export const composeMountableRows = (...bundles) => composeAllRows(...bundles).filter(isMountable)

/** The rows of the shipped preset `id`, if the bundles define it. @param {string} id @returns {Row[] | undefined} */
export const findPresetRows = (id) =>
  structuredClone(
    getCachedProfileRows('dsh-base', 'dsh-web-app')
      .filter(isMountable)
      .find((row) => row.name.endsWith('/dsh-agent-preset') && row.config.id === id)?.config.plugins,
  )

/** The rows of the web profile, then those that only the headless profile mounts. */
const listShippedRows = () => [...composeMountableRows('dsh-base', 'dsh-web-app'), ...composeMountableRows('dsh-base')]

/** @type {Map<string, string>} */
const sourceCache = new Map()

/** The host-side code of a package: the modules in the directory of its entry file. @param {string} name */
export const readPackageSource = (name) =>
  sourceCache.getOrInsertComputed(name, () => {
    try {
      const directory = dirname(fileURLToPath(import.meta.resolve(name)))
      const files = readdirSync(directory).filter((file) => /(?<!\.d|^client)\.m?[jt]s$/.test(file))
      return files.map((file) => readFileSync(join(directory, file), 'utf8')).join('\n')
    } catch {
      // The package has no host-side entry file.
      return ''
    }
  })

/** @typedef {{service?: string, packageName: string, className?: string}} Declaration */

/**
 * Finds `super(ctx, NAME)` and `provide(NAME)`, where `NAME` is a literal or a constant.
 * @param {string} packageName @returns {Declaration[]}
 */
export function listServiceDeclarations(packageName) {
  const source = readPackageSource(packageName)
  const matches = source.matchAll(/(super\(\s*\w*(?:ctx|ontext)\w*,|\.provide\()\s*(?:["']([\w:.]+)["']|([A-Z_]+)\b)/g)
  return Array.from(matches, ({ 1: call, 2: literal, 3: constant, index }) => {
    const service = literal ?? new RegExp(`\\b${constant} = ["']([\\w:.]+)["']`).exec(source)?.[1]
    const classes = call.startsWith('super')
      ? source.slice(0, index).matchAll(/(\w+) = class\b|\bclass (\w+) extends/g)
      : []
    const [, assignedName, declaredName] = [...classes].at(-1) ?? []
    return { service, packageName, className: assignedName ?? declaredName }
  })
}

/** @type {Map<string | undefined, Declaration[]> | undefined} */
let declarations

/** Where DSH's code declares `service`. No package is imported. @param {string} service */
export function findServiceDeclarations(service) {
  declarations ??= Map.groupBy(listDshPackages().flatMap(listServiceDeclarations), (declaration) => declaration.service)
  return declarations.get(service) ?? []
}

/** The shipped row that provides `service`. @param {string} service @returns {Row | undefined} */
export function findServiceRow(service) {
  const rows = listShippedRows()
  /** @param {(row: Row, declaration: Declaration) => unknown} matches */
  const findRow = (matches) =>
    rows.find((row) => findServiceDeclarations(service).some((declaration) => matches(row, declaration)))
  return (
    findRow((row, { packageName }) => row.name === packageName) ??
    findRow(
      (row, { className }) => className && new RegExp(`extends ${className}\\d*\\b`).test(readPackageSource(row.name)),
    ) ??
    findRow((row, { packageName }) => row.name.startsWith(`${packageName}/`))
  )
}

/** The shipped row that registers the tool `name`. @param {string} name @returns {Row | undefined} */
export function findToolRow(name) {
  const declaration = new RegExp(`(?:\\bname:|_NAME =) ["']${RegExp.escape(name)}["']`)
  const rows = [...(findPresetRows('standard') ?? []), ...composeMountableRows('dsh-base')]
  const toolRows = rows.filter((row) => row.disabled !== true && /\/dsh-tool-/.test(row.name))
  return (
    toolRows.find((row) => row.config?.toolName === name) ??
    toolRows.find((row) => declaration.test(readPackageSource(row.name)))
  )
}
