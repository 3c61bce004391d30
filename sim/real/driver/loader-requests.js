// Requests to dsh-sim, which applies the rules of the model's loader to a plugin's file. See typescript.rs.
import { toFilePath } from './call-sites.js'
import { readLine, writeLine } from './protocol.js'

/** @typedef {{root: string, file: string, isUnbuilt: boolean}} PluginFile */

/** @type {{root: string, isUnbuilt?: boolean}[]} Innermost first. */
let packages = []

/** @param {typeof packages} pluginPackages */
export function setPluginPackages(pluginPackages) {
  packages = pluginPackages.toSorted((a, b) => b.root.length - a.root.length)
}

/** @param {string} file */
export const isTypeScript = (file) => /\.([mc]?ts|tsx)$/.test(file)

/**
 * Returns `undefined` unless the file is a plugin's own, or TypeScript in a dependency of an unbuilt plugin.
 * @param {string | undefined} pathOrUrl @returns {PluginFile | undefined}
 */
export function findPluginFile(pathOrUrl = '') {
  const file = toFilePath(pathOrUrl)
  const { root, isUnbuilt = false } = packages.find(({ root }) => file.startsWith(`${root}/`)) ?? {}
  if (root && (!file.includes('/node_modules/', root.length) || (isUnbuilt && isTypeScript(file))))
    return { root, file, isUnbuilt }
}

/** @param {PluginFile} file @param {object} operation @returns {{result?: any, unsupported?: string}} */
export function sendLoaderRequest(file, operation) {
  writeLine(1, { loader: file, operation })
  return readLine(0)
}
