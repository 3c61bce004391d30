// The step `configure`.
import { importDsh } from './modules.js'
import { reportUnsupported } from './report.js'
import { runState } from './run-state.js'

const { symbols } = await importDsh('cordis')

/** @param {any} value */
const isPlainObject = (value) => value?.constructor === Object

/** @param {any} base @param {any} patch @returns {any} */
function mergeDeep(base, patch) {
  if (!isPlainObject(base) || !isPlainObject(patch)) return patch
  const changes = Object.entries(patch).map(([key, value]) => [key, mergeDeep(base[key], value)])
  return { ...base, ...Object.fromEntries(changes) }
}

/** @param {any} ctx @param {(fiber: any) => string | undefined} findFiberPlugin */
export function createSettingsEditor(ctx, findFiberPlugin) {
  /** @type {Map<string, any>} Before 0.2: the fiber that last registered each settings namespace. */
  const owners = new Map()
  ctx.inject(['settings'], (/** @type {any} */ { settings }) => {
    const { register } = settings[symbols.original]
    if (!register) return
    settings.register = function (/** @type {string} */ namespace, /** @type {unknown[]} */ ...rest) {
      const scope = register.call(this, namespace, ...rest)
      owners.set(namespace, this.ctx.fiber)
      return scope
    }
  })

  /** @param {any} settings @param {string} id */
  function findSettingsNamespace(settings, id) {
    const isPluginNamespace = (/** @type {string} */ name) =>
      findFiberPlugin(owners.get(name)) === id && settings.get(name) !== undefined
    const names = [...owners.keys()].filter(isPluginNamespace)
    if (names.length > 1)
      throw new Error(`it has the settings namespaces ${names.join(', ')}; select one with \`namespace\``)
    return names[0]
  }

  /** @param {{id: string, entry: any, isInPreset: boolean}} plugin @param {object} patch @param {string | null} [namespace] */
  return async function changeSettings({ id, entry, isInPreset }, patch, namespace) {
    const [settings, editor] = [ctx.get('settings'), ctx.get('configEditor')]
    if (!settings) throw new Error('the service settings is not running')
    if (!editor && (namespace ??= findSettingsNamespace(settings, id))) return settings.update(namespace, patch)
    if (isInPreset) reportUnsupported("a change of the config of a preset's row")
    // `settings.update` also calls this, after it has refused the fields that are not volatile.
    if (editor)
      return editor
        .edit(entry, (/** @type {object} */ config) => mergeDeep(config, patch))
        .then(() => settings.describe())
    const config = mergeDeep(entry.options.config ?? {}, patch)
    await entry.update({ config })
    runState.pluginConfigs.push([id, config])
  }
}
