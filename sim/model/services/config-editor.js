// `configEditor`: the rows of the scenario's plugins. DSH's own rows are not listed.

/** @import { PluginValue, Helpers } from './helpers.js' */

/** @param {Helpers} helpers @param {import('../../engine/types.js').Require} require */
export default (helpers, require) => {
  const { editConfig, getBaseConfig } = helpers.getRowEditor()
  const entries = () => helpers.listEntries().filter((entry) => entry._isInProfile)

  /** @param {PluginValue} entry */
  function describeConfigRow(entry) {
    const [inherited, config] = [getBaseConfig(entry), entry.options.config ?? {}]
    const override = require('node:util').isDeepStrictEqual(config, inherited) ? {} : structuredClone(config)
    return { entry, inherited, override, ...(helpers.features.InsertedRows && { inserted: false }) }
  }

  return {
    entries,
    configuration: () => entries().map(describeConfigRow),

    /** @param {PluginValue} entry @param {Parameters<typeof editConfig>[1]} change */
    async edit(entry, change) {
      await editConfig(entry, change)
      // It emits `settings/document-updated`.
      helpers.ctx.get('settings')?.describe()
    },
  }
}
