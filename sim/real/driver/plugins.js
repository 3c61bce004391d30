// Loads and unloads the scenario's plugins.
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { appBoot } from './bundles.js'
import { getPluginUrl, importPlugin } from './modules.js'
import { isAbsentFromDsh, listMissingServices, reportUnsupportedService } from './on-demand.js'
import { isRemovedService } from './removed.js'
import {
  record,
  recordFailure,
  recording,
  recordObservation,
  reportUnsupported,
  recordSkippedStep,
  stopRun,
} from './report.js'
import { createEntry, removeEntry } from './rows.js'
import { runState } from './run-state.js'
import { createSettingsEditor } from './settings.js'

/**
 * @typedef {import('./attribution.js').PluginLocation & {config?: unknown, preset?: string, inject: string[], exempt: boolean}} PluginSpec
 * @typedef {import('./bundles.js').Row} Row
 * @typedef {PluginSpec & {generation?: number, row?: Row, group?: any, fiber?: any, hasRun?: boolean, lastChange?: Promise<unknown>}} Plugin
 *   `row` is set while the plugin is loaded.
 */

const PENDING_FIBER_STATE = 0
let importGenerationCount = 0

/** @type {WeakMap<object, string>} By the context of each fiber that a plugin has had, since code may outlive a reload. */
const pluginIds = new WeakMap()

/** The id of the plugin whose fiber this is, or descends from. @param {any} fiber */
export function findFiberPlugin(fiber) {
  for (; fiber?.runtime; fiber = fiber.parent.fiber) if (pluginIds.has(fiber.ctx)) return pluginIds.get(fiber.ctx)
}

/** Why the installed DSH rejects the package in `root`, if it does. @param {string} root */
function findIncompatibility(root) {
  const manifest = join(root, 'package.json')
  if (!appBoot?.evaluatePluginCompatibility || !existsSync(manifest)) return undefined
  const compatibilityIssue = appBoot.evaluatePluginCompatibility(JSON.parse(readFileSync(manifest, 'utf8')))
  return compatibilityIssue && appBoot.pluginCompatibilityWarning(compatibilityIssue)
}

/**
 * @param {import('./dsh.js').Dsh} dsh @param {{plugins: Plugin[], services: Record<string, number | null>}} scenario
 * @param {ReturnType<typeof import('./leak-check.js').createLeakChecker>} leakChecker
 */
export function createPluginManager(
  { ctx, version, presets, profile, lateServices, requireServices },
  { plugins, services },
  leakChecker,
) {
  /** @param {Plugin} plugin @param {unknown} error */
  function failLoad(plugin, error) {
    recordFailure('load_failed', error, {}, plugin.id)
    stopRun()
  }

  /** Like `failLoad`, once the plugin's code has run: its leak check ends the run. @param {Plugin} plugin @param {unknown} error */
  function failActivation(plugin, error) {
    if (recording.isPaused) return
    recordFailure('load_failed', error, {}, plugin.id)
    leakChecker.stopAfterLoadFailure(plugin.id)
  }

  ctx.on('internal/plugin', (/** @type {any} */ fiber) => {
    const { options } = fiber.entry ?? {}
    const isRowFiber = fiber.uid && options && fiber.parent.fiber.entry !== fiber.entry
    const plugin = isRowFiber && plugins.find(({ row }) => row?.id === options.id && row?.name === options.name)
    if (!plugin) return
    Object.assign(plugin, { fiber, hasRun: false })
    pluginIds.set(fiber.ctx, plugin.id)
    requireServices(Object.keys(fiber.inject))
  })

  // A plugin may also start, and fail, long after its load: when a service that it injects arrives.
  ctx.on('internal/status', (/** @type {any} */ fiber) => {
    const plugin = plugins.find((plugin) => plugin.row && plugin.fiber?.ctx === fiber.ctx)
    if (!plugin) return
    plugin.hasRun ||= fiber.state !== PENDING_FIBER_STATE
    const error = fiber._failure?.reason ?? fiber._error
    if (error !== undefined) failActivation(plugin, error)
  })

  /** The missing services of a plugin that has never started. @param {Plugin} plugin */
  const listBlockingServices = ({ row, hasRun, fiber }) =>
    row && !hasRun && fiber?.state === PENDING_FIBER_STATE ? listMissingServices(fiber) : []

  /** @param {Plugin} plugin */
  function failIfServicesMissing(plugin) {
    const missing = listBlockingServices(plugin).filter((name) => !lateServices.has(name))
    const absent = missing.filter((name) => services[name] === null || isAbsentFromDsh(name))
    const removed = absent.find((name) => isRemovedService(name) && isAbsentFromDsh(name))
    if (removed) recordObservation('removed_read', { member: `the service ${removed}` }, { plugin: plugin.id })
    const names = absent.map((name) => `"${name}"`).join(' and ')
    if (absent.length > 0) failLoad(plugin, `it injects ${names}, which nothing provides on DSH ${version}`)
    if (missing.length > 0) reportUnsupportedService(missing[0])
  }

  const saveRows = () => profile.saveRows(plugins.flatMap(({ row, preset }) => (row && !preset ? [row] : [])))

  /** @param {Plugin} plugin */
  async function load(plugin, discardsSettings = false) {
    const { id, root, entry, generation = 0, preset, inject, exempt } = plugin
    const [, config = plugin.config] = runState.pluginConfigs.findLast(([pluginId]) => pluginId === id) ?? []
    plugin.group = await (preset ? presets.getGroup(preset) : profile.getGroup())
    try {
      const incompatibility = exempt ? undefined : findIncompatibility(root)
      if (incompatibility) failLoad(plugin, incompatibility)
      // The loader only logs an import error.
      await importPlugin(entry, generation)
      const name = getPluginUrl(entry, generation)
      // A row of DSH's may have the id, and `:` separates the ids of nested rows.
      const rowId = /^[\w-]+$/.test(id) && !plugin.group.tree.store[id] ? id : `plugin-${plugins.indexOf(plugin)}`
      if (discardsSettings) profile.removeEditedConfig(rowId)
      plugin.row = { id: rowId, name, config, ...(inject.length > 0 && { inject }) }
      saveRows()
      const editedConfig = profile.findEditedConfig(rowId)
      const row = structuredClone({ ...plugin.row, ...(editedConfig && { config: editedConfig }) })
      const { fiber } = await createEntry(plugin.group, row)
      if (!fiber) failActivation(plugin, 'its module exports no plugin')
    } catch (/** @type {any} */ error) {
      failActivation(plugin, /^failed to \w+ loader entry/.test(error?.message) ? error.cause : error)
    }
    record('loaded', { plugin: id })
  }

  /** @param {Plugin} plugin */
  async function unload(plugin) {
    failIfServicesMissing(plugin)
    const { id } = /** @type {Row} */ (plugin.row)
    if (!plugin.group.tree.store[id]) reportUnsupported(`a run in which DSH's loader removed the row of ${plugin.id}`)
    leakChecker.beforeUnload(plugin.id)
    plugin.row = undefined
    saveRows()
    await removeEntry(plugin.group, id)
    record('unloaded', { plugin: plugin.id })
  }

  const changeSettings = createSettingsEditor(ctx, findFiberPlugin)

  /** Serializes the changes of each plugin: one ends before the next begins. @param {(plugin: Plugin, params: any) => unknown} change */
  const queuePluginChange = (change) => (/** @type {{id: string}} */ params) => {
    const plugin = /** @type {Plugin} */ (plugins.find(({ id }) => id === params.id))
    return (plugin.lastChange = Promise.resolve(plugin.lastChange).then(() => change(plugin, params)))
  }

  return {
    commands: {
      load: queuePluginChange((plugin) => (plugin.row ? recordSkippedStep(`${plugin.id} is loaded`) : load(plugin))),
      unload: queuePluginChange((plugin) =>
        plugin.row ? unload(plugin) : recordSkippedStep(`${plugin.id} is not loaded`),
      ),
      reload: queuePluginChange(async (plugin, { config, fresh }) => {
        if (plugin.row) await unload(plugin)
        if (config !== undefined) runState.pluginConfigs.push([plugin.id, config])
        if (fresh) plugin.generation = ++importGenerationCount
        await load(plugin, config !== undefined)
      }),
      configure: queuePluginChange(async (plugin, { config: patch, namespace }) => {
        if (!plugin.row) return recordSkippedStep(`${plugin.id} is not loaded`)
        const entry = plugin.group.tree.store[plugin.row.id]
        await changeSettings({ id: plugin.id, entry, isInPreset: Boolean(plugin.preset) }, patch, namespace).catch(
          (error) => record('step_failed', { action: 'configure', target: plugin.id, reason: String(error?.message) }),
        )
      }),
    },

    /** DSH creates no session before its rows have started. */
    async waitForStartup() {
      for (const plugin of plugins.filter((plugin) =>
        listBlockingServices(plugin).some((name) => lateServices.has(name)),
      )) {
        await Promise.all(listBlockingServices(plugin).map((name) => lateServices.get(name)))
        await plugin.fiber.await()
      }
      // A plugin that is not loaded yet may provide a service that another injects.
      if (plugins.every(({ fiber }) => fiber)) plugins.forEach(failIfServicesMissing)
    },
  }
}
