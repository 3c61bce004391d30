// Defines the scenario format's presets in DSH's own preset registry.
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { findToolRow } from './bundles.js'
import { expandPackageName, listPresetRows, listToolRows } from './composition.js'
import { attachJobController } from './job-controller.js'
import { findDshPackage } from './modules.js'
import { createPtcRuntime } from './ptc.js'
import { reportUnsupported } from './report.js'
import { defineBuiltinPluginRow } from './rows.js'

/** The rows of the built-in tools, with those that the scenario's calls need. @param {any} scenario @param {string} preset */
export function listScenarioToolRows({ requirements }, preset) {
  const required = preset === 'minimal' ? [] : requirements.tools.flatMap(findToolRow)
  return [...new Map([...required, ...listToolRows(preset)].map((row) => [row.name + row.id, row])).values()]
}

/**
 * @param {any} ctx @param {any} scenario
 * @param {(row: import('./bundles.js').Row) => Promise<void>} mountRow Also mounts the services that `row` injects.
 * @param {(rows: import('./bundles.js').Row[]) => Promise<void>} mountInjected Mounts only those services.
 */
export async function mountPresets(ctx, scenario, mountRow, mountInjected) {
  /** @type {Record<string, any>} The loader group of each preset that is mounted. */
  const groups = {}

  /** @param {string} preset */
  function listRows(preset) {
    const rows =
      listPresetRows(preset) ?? reportUnsupported(`the preset ${preset}, which DSH ${scenario.version} does not have`)
    const presetRow = defineBuiltinPluginRow(ctx, `dsh-sim-${preset}`, {
      inject: ['tools'],
      apply(/** @type {any} */ anchorCtx) {
        groups[preset] = anchorCtx.fiber.entry.parent
        if (preset !== 'minimal') attachJobController(anchorCtx)
        if (preset === 'minimal' && scenario.layout === 'global') anchorCtx.tools.restrict({ deny: ['grep', 'glob'] })
      },
    })
    return [presetRow, ...rows, ...(scenario.layout === 'presets' ? listScenarioToolRows(scenario, preset) : [])]
  }

  const presetRows = new Map(['standard', 'minimal', ...scenario.presets].map((preset) => [preset, listRows(preset)]))
  if (presetRows.has('ptc')) await mountRow(defineBuiltinPluginRow(ctx, 'ptc-runtime', await createPtcRuntime()))
  await mountInjected(scenario.requirements.tools.flatMap(findToolRow))

  const registry = expandPackageName('agent-preset-registry')
  if (findDshPackage(registry)) {
    await mountRow({ id: 'agent-preset-registry', name: registry, config: { default: 'standard' } })
    for (const [id, plugins] of presetRows) {
      await mountRow({ id: `preset-${id}`, name: expandPackageName('agent-preset'), config: { id, plugins } })
    }
  } else {
    // Before 0.2 a preset is a directory, and its first session mounts it.
    const root = join(scenario.stateDirectory, 'presets')
    for (const [id, rows] of presetRows) {
      mkdirSync(join(root, id), { recursive: true })
      writeFileSync(join(root, id, 'agent.cordis.yml'), JSON.stringify(rows))
    }
    const config = { default: 'standard', roots: [{ path: root, trust: 'system' }] }
    await mountRow({ id: 'agent-presets', name: expandPackageName('agent-presets'), config })
  }

  return {
    /** @param {any} agentCtx @param {string} preset */
    mount: async (agentCtx, preset) => void (await ctx.agentPresets.mount(agentCtx, preset)),

    /** The loader group that holds the rows of `preset`. @param {string} preset */
    async getGroup(preset) {
      if (!groups[preset]) await ctx.agentPresets.standingKeyFor(preset)
      return groups[preset]
    },

    /** Switches `agent` to `preset`. Returns `false` if its first turn has started. @param {any} agent @param {string} preset */
    async select(agent, preset) {
      if (ctx.agentPresets.select) {
        const handleLockedPresetError = (/** @type {any} */ error) =>
          error.code === 'agent-preset/locked' ? false : Promise.reject(error)
        return ctx.agentPresets.select(agent, preset).then(() => true, handleLockedPresetError)
      }
      if (agent.session.events.some((/** @type {any} */ { type }) => type === 'turn/start')) return false
      await ctx.agentPresets.recompose(agent.ctx, preset)
      agent.session.append('agent-preset/selected', { agentPreset: preset })
      return true
    },
  }
}
