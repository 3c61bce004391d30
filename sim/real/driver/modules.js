// Imports DSH's packages and the plugins, resolving as the simulator does.
import { readFileSync } from 'node:fs'
import { createRequire, findPackageJSON, registerHooks } from 'node:module'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { findPluginFile, sendLoaderRequest } from './loader-requests.js'

/** A second copy of these would not know the host's contexts and scopes. */
const SINGLETON_PACKAGES = /^@deepseek-ai\/(cordis|dsh-scope)$/

/**
 * `dsh plugin add` installs a package's `dependencies` and never its peers, which are DSH's own copies. Classes of two
 * copies differ, so an error of a peer that was installed for development would lose its code.
 * @param {string} specifier @param {string} importer
 */
function isProvidedByDsh(specifier, importer) {
  const [name] = /^@deepseek-ai\/dsh-[^/]+/.exec(specifier) ?? []
  return name !== undefined && lacksLocalPackageCopy(name, importer)
}

/** @param {string} name A package's name. @param {string} importer */
function lacksLocalPackageCopy(name, importer) {
  if (!importer.startsWith('file:')) return false
  const manifest = findPackageJSON(importer)
  if (!manifest?.endsWith('package.json')) return true
  const { name: importerName, dependencies } = JSON.parse(readFileSync(manifest, 'utf8'))
  return importerName !== name && !dependencies?.[name]
}

/** @type {Record<string, string>} The real directory of each of DSH's packages, by name. */
let dshPackages = {}

/** @param {string} specifier */
const getPackageName = (specifier) => specifier.split('/', specifier.startsWith('@') ? 2 : 1).join('/')

/** @param {string} specifier A package's name, or a path in it. @returns {string | undefined} */
export const findDshPackage = (specifier) => dshPackages[getPackageName(specifier)]

/** From 0.4.1 on, DSH supplies its Cordis packages under their upstream names too. @param {string} specifier @param {string} importer */
function applyCordisAlias(specifier, importer) {
  const directory = findDshPackage('@deepseek-ai/dsh-official-bundles')
  if (!directory || !findPluginFile(importer) || !/^(cordis|cosmokit|schemastery|@cordisjs)(\/|$)/.test(specifier))
    return specifier
  const { aliasCordisRequest } = createRequire(`${directory}/`)('@deepseek-ai/dsh-official-bundles')
  return (lacksLocalPackageCopy(getPackageName(specifier), importer) && aliasCordisRequest?.(specifier)) || specifier
}

export const listDshPackages = () => Object.keys(dshPackages)

/**
 * Resolves DSH's packages to the installation's, and lets the installation supply a library that a plugin lacks, unless the
 * plugin declares another version.
 * @param {{installationDirectory: string, packageDirectories?: Record<string, string>}} installation
 * @param {(reason: string) => never} reportUnsupported
 */
export function registerResolutionHooks({ installationDirectory, packageDirectories = {} }, reportUnsupported) {
  dshPackages = packageDirectories
  const dshUrls = Object.values(dshPackages).map((directory) => pathToFileURL(`${directory}/`).href)
  registerHooks({
    resolve(specifier, context, next) {
      const { parentURL = '' } = context
      if (specifier.startsWith('.') && parentURL.includes('?copy=')) {
        const resolved = next(specifier, context)
        return { ...resolved, url: resolved.url + new URL(parentURL).search }
      }
      if (!/^[@\w]/.test(specifier) || specifier.includes(':') || dshUrls.some((url) => parentURL.startsWith(url)))
        return next(specifier, context)
      specifier = applyCordisAlias(specifier, parentURL)
      const resolveFromImporter = () => next(specifier, { ...context, parentURL })
      const base = pathToFileURL(`${findDshPackage(specifier) ?? installationDirectory}/package.json`).href
      const resolveFromDsh = () => next(specifier, { ...context, parentURL: base })
      const [resolvePrimary, resolveFallback] =
        SINGLETON_PACKAGES.test(specifier) || isProvidedByDsh(specifier, parentURL)
          ? [resolveFromDsh, resolveFromImporter]
          : [resolveFromImporter, resolveFromDsh]
      /** @type {ReturnType<typeof next> | undefined} */
      let resolved
      try {
        return (resolved = resolvePrimary())
      } catch {
        return (resolved = resolveFallback())
      } finally {
        const importer = SINGLETON_PACKAGES.test(specifier) ? undefined : findPluginFile(parentURL)
        if (importer && !resolved?.url.startsWith('node:')) {
          const resolvedFile = resolved && fileURLToPath(resolved.url)
          const { unsupported } = sendLoaderRequest(importer, { checkDependency: { specifier, resolvedFile } })
          if (unsupported) reportUnsupported(unsupported)
        }
      }
    },
  })
}

/** @param {string} name @returns {Promise<any>} */
export const importDsh = (name) => import(`@deepseek-ai/${name}`)

/** @param {string} entry @param {number} generation A different number gives new instances of the plugin's own modules. */
export const getPluginUrl = (entry, generation) => pathToFileURL(entry).href + (generation ? `?copy=${generation}` : '')

/** @param {string} entry @param {number} generation */
export const importPlugin = (entry, generation) => import(getPluginUrl(entry, generation))
