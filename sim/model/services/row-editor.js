// Changes the config of a running plugin's row, for `settings` and `configEditor`.

/** @import { PluginValue, Helpers } from './helpers.js' */
/** @typedef {ReturnType<typeof createRowEditor>} RowEditor */

/** The method of a volatile reference that replaces its value. */
const WRITE = Symbol.for('cosmokit.volatile.write')

/** The child schemas of an object schema. @param {PluginValue} schema @returns {[string, PluginValue][]} */
const listFields = (schema) => Object.entries((schema.type === 'object' && schema.dict) || {})

/** The paths of the outermost volatile fields. @param {PluginValue} schema @returns {string[][]} */
const listVolatilePaths = (schema) =>
  schema.meta.volatile
    ? [[]]
    : listFields(schema).flatMap(([key, field]) => listVolatilePaths(field).map((path) => [key, ...path]))

/** @param {PluginValue} value @param {string[]} path */
const readPath = (value, path) => path.reduce((parent, key) => parent?.[key], value)

/**
 * @param {Helpers & {getInheritedConfig: (id: string) => PluginValue, saveEditedConfig: (id: string, config: unknown) => void}} helpers
 * @param {import('../../engine/types.js').Require} require
 */
function createRowEditor(helpers, require) {
  const { assertThat, isPlainObject } = helpers
  const { isDeepStrictEqual } = require('node:util')
  const enqueue = helpers.createSerialQueue()
  const getBaseConfig = (/** @type {PluginValue} */ entry) => helpers.getInheritedConfig(entry.options.id) ?? {}
  const getSchema = (/** @type {PluginValue} */ entry) => (entry?._schema?.toJSON ? entry._schema : undefined)
  const getActiveConfig = (/** @type {PluginValue} */ { fiber }) => fiber.effectiveConfig ?? fiber.config

  /** Sets or, for `undefined`, deletes the member at `path` in a copy of `parent`.
   * @param {PluginValue} parent @param {string[]} path @param {unknown} value @param {PluginValue} [schema] @returns {PluginValue} */
  function setPath(parent, [key, ...rest], value, schema) {
    if (key === undefined) return value
    parent ??= schema?.meta.default
    if (!Array.isArray(parent)) {
      const child = setPath(parent?.[key], rest, value, schema?.dict?.[key] ?? schema?.inner)
      return helpers.omitUndefined({ ...(isPlainObject(parent) && parent), [key]: child })
    }
    const [index, isRemoval] = [Number(key), rest.length === 0 && value === undefined]
    const maxIndex = parent.length - Number(rest.length > 0 || isRemoval)
    assertThat(
      /^(0|[1-9]\d*)$/.test(key) && index <= maxIndex,
      `Config array index "${key}" is out of range`,
      TypeError,
    )
    return parent.toSpliced(index, 1, ...(isRemoval ? [] : [setPath(parent[index], rest, value, schema?.inner)]))
  }

  /** @param {PluginValue} schema @param {PluginValue} config */
  const omitVolatile = (schema, config) =>
    listVolatilePaths(schema)
      .filter((path) => readPath(config, path) !== undefined)
      .reduce((rest, path) => setPath(rest, path, undefined), config)

  /** Whether the running plugin can take `config` without a restart. @param {PluginValue} entry @param {PluginValue} config */
  function isVolatileChange(entry, config) {
    const schema = helpers.features.ReworkedServices && getSchema(entry)
    if (!schema) return false
    const [current, next] = [entry.options.config ?? {}, config].map((raw) => omitVolatile(schema, raw))
    return isDeepStrictEqual(dropEmptyObjects(current), dropEmptyObjects(next))
  }

  /** @param {PluginValue} value @returns {PluginValue} */
  function dropEmptyObjects(value) {
    if (!isPlainObject(value)) return value
    const members = Object.entries(value).map(([key, member]) => [key, dropEmptyObjects(member)])
    const remaining = members.filter(([, member]) => member !== undefined)
    return remaining.length > 0 ? Object.fromEntries(remaining) : undefined
  }

  /** Writes the volatile fields of `config` into the references that the running plugin holds. @param {PluginValue} entry @param {PluginValue} config */
  function commitVolatileFields(entry, config) {
    const [current, next] = [getActiveConfig(entry), entry._validateConfig(structuredClone(config))]
    const isChanged = (/** @type {string[]} */ path) =>
      !isDeepStrictEqual(readPath(current, path).get(), readPath(next, path).get())
    const paths = listVolatilePaths(getSchema(entry)).filter(isChanged)
    for (const path of paths) readPath(current, path)[WRITE](readPath(next, path).get())
    const target = { [Symbol.for('cordis.filter')]: (/** @type {PluginValue} */ ctx) => ctx.fiber === entry.fiber }
    try {
      if (paths.length > 0) helpers.ctx.emit(target, 'loader/volatile-update', paths)
    } catch (error) {
      helpers.recordCaughtError('a listener for "loader/volatile-update"', error)
    }
  }

  /** @param {PluginValue} entry @param {(current: PluginValue, inherited: PluginValue) => PluginValue} change */
  const editConfig = (entry, change) =>
    enqueue(async () => {
      await helpers.waitForIo()
      if (!entry._isInProfile) helpers.reportUnsupported("a change of the config of a preset's row")
      assertThat(helpers.listEntries().includes(entry), 'Configuration entry is no longer available')
      const config = change(structuredClone(entry.options.config ?? {}), getBaseConfig(entry))
      assertThat(helpers.listActiveEntries().includes(entry), 'Configuration plugin is no longer active')
      entry._validateConfig(structuredClone(config))
      if (isDeepStrictEqual(config, entry.options.config ?? {})) return
      const isVolatile = isVolatileChange(entry, config)
      helpers.saveEditedConfig(entry.options.id, config)
      entry._setConfig(structuredClone(config))
      if (isVolatile) commitVolatileFields(entry, config)
      else await entry._restart(entry.options.config)
    })

  return { WRITE, listFields, readPath, setPath, omitVolatile, getSchema, getActiveConfig, getBaseConfig, editConfig }
}

export default createRowEditor
