// `settings` from 0.2 on: a namespace is a row's ID, and its settings are the `volatile` fields of that row's config.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */

/** @param {Helpers} helpers @param {import('../../engine/types.js').Require} require */
export default (helpers, require) => {
  const { assertThat, isPlainObject, mergeDeep } = helpers
  const { isDeepStrictEqual } = require('node:util')
  const editor = helpers.getRowEditor()
  const {
    WRITE: VOLATILE_WRITE_SYMBOL,
    listFields,
    readPath,
    setPath,
    getSchema,
    getActiveConfig,
    getBaseConfig,
  } = editor
  /** @type {Map<unknown, { auto?: boolean }>} By the context of a fiber. */
  const formOptionsByContext = new Map()
  /** @type {Map<string, { fingerprint?: string, revision: number, autoGenerate: boolean }>} By namespace. */
  const revisions = new Map()

  /** @param {unknown} value @returns {boolean} */
  const isObject = (value) => typeof value === 'object' && value !== null

  /** @param {PluginValue} schema @returns {boolean} */
  const hasVolatileField = (schema) =>
    schema.meta.volatile || listFields(schema).some(([, field]) => hasVolatileField(field))

  /** @param {PluginValue} schema @param {string[]} path @returns {boolean} */
  const isVolatilePath = (schema, [key, ...rest]) =>
    schema.meta.volatile || (schema.dict?.[key] !== undefined && isVolatilePath(schema.dict[key], rest))

  /** Replaces each volatile reference with its value. @param {PluginValue} value @returns {PluginValue} */
  function unwrapReferences(value) {
    if (!isObject(value)) return value
    if (VOLATILE_WRITE_SYMBOL in value) return unwrapReferences(value.get())
    if (Array.isArray(value)) return value.map(unwrapReferences)
    return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, unwrapReferences(child)]))
  }

  /** The part of `value` that is in volatile fields. @param {PluginValue} schema @param {PluginValue} value @returns {PluginValue} */
  function pickVolatileFields(schema, value, isInside = false) {
    if (schema.type !== 'object' || !isObject(value)) return value
    isInside ||= schema.meta.volatile
    const fields = listFields(schema).filter(
      ([key, field]) => value[key] !== undefined && (isInside || hasVolatileField(field)),
    )
    return Object.fromEntries(fields.map(([key, field]) => [key, pickVolatileFields(field, value[key], isInside)]))
  }

  /** The serialized schema of the volatile fields, without the defaults of secrets. @param {PluginValue} schema */
  function serializeForm(schema) {
    const { uid, refs } = structuredClone(schema.toJSON())
    /** Returns whether the node has a volatile field. @param {number} id @returns {boolean} */
    function pruneNode(id) {
      const node = refs[id]
      if (node.meta?.volatile) return true
      const fields = listFields(node).filter(([, fieldId]) => pruneNode(fieldId))
      if (fields.length > 0) refs[id] = { type: 'object', meta: { default: {} }, dict: Object.fromEntries(fields) }
      return fields.length > 0
    }
    pruneNode(uid)
    for (const { meta = {} } of Object.values(refs)) {
      for (const key of meta.role === 'secret' ? ['volatile', 'default', 'required'] : ['volatile']) delete meta[key]
    }
    return { uid, refs }
  }

  /** @param {PluginValue} value */
  function cloneJsonObject(value) {
    assertThat(isPlainObject(value), 'Config $ contains a non-plain root', TypeError)
    return helpers.cloneJson(value, (found, path) => `Config ${path} contains ${found}`)
  }

  /** Emits `settings/document-updated` if `current` differs from the last state of `ns`. @param {string} ns @param {{ fingerprint?: string, autoGenerate: boolean }} current */
  function updateRevision(ns, current) {
    const previous = revisions.get(ns)
    const isChanged = previous?.fingerprint !== current.fingerprint
    const revision = previous ? previous.revision + Number(isChanged) : 0
    revisions.set(ns, { ...current, revision })
    if (isChanged || previous?.autoGenerate !== current.autoGenerate)
      helpers.ctx.emit('settings/document-updated', ns, revision)
    return revision
  }

  /** @param {PluginValue} entry */
  function describeSettingsForm(entry) {
    const [{ options, fiber }, schema, baseConfig] = [entry, getSchema(entry), getBaseConfig(entry)]
    const autoGenerate = formOptionsByContext.get(fiber.ctx)?.auto ?? true
    const revision = updateRevision(options.id, {
      fingerprint: JSON.stringify([fiber.uid, options.config ?? {}]),
      autoGenerate,
    })
    const configOverride = isDeepStrictEqual(options.config ?? {}, baseConfig) ? {} : options.config
    const configs = [getActiveConfig(entry), entry._validateConfig(structuredClone(baseConfig)), configOverride]
    const [value, base, user] = configs.map((config) => pickVolatileFields(schema, unwrapReferences(config)))
    return { autoGenerate, ns: options.id, schema: serializeForm(schema), revision, applies: 'live', value, base, user }
  }

  /** @param {PluginValue} [options] */
  function describe(options) {
    const hasForm = (/** @type {PluginValue} */ entry) => getSchema(entry) && hasVolatileField(getSchema(entry))
    const descriptors = helpers.listActiveEntries().filter(hasForm).map(describeSettingsForm)
    if (options?.redactSecrets && descriptors.length > 0)
      helpers.reportUnsupported('settings.describe with redactSecrets')
    for (const [ns, { autoGenerate }] of revisions) {
      if (!descriptors.some((descriptor) => descriptor.ns === ns)) updateRevision(ns, { autoGenerate })
    }
    return descriptors
  }

  /** @param {PluginValue} schema @param {string[]} path @param {unknown} [value] The fields of an object are checked in its place. */
  function assertVolatile(schema, path, value) {
    if (isVolatilePath(schema, path)) return
    const field = path.reduce((parent, key) => parent?.dict?.[key], schema)
    assertThat(
      isPlainObject(value) && field && hasVolatileField(field),
      `Config field "${path.join('.')}" is not volatile`,
    )
    for (const [key, child] of Object.entries(Object(value))) assertVolatile(schema, [...path, key], child)
  }

  /**
   * @param {string} ns @param {number | undefined} expectedRevision
   * @param {(current: PluginValue, base: PluginValue, schema: PluginValue) => PluginValue} change @param {string[][]} paths
   */
  async function writeSettings(ns, expectedRevision, change, paths = []) {
    const entry = helpers.findEntry(ns)
    const schema = getSchema(entry)
    assertThat(schema, `No configurable plugin entry "${ns}"`)
    assertThat(hasVolatileField(schema), `Plugin entry "${ns}" has no volatile fields`)
    for (const path of paths) if (path.length > 0) assertVolatile(schema, path)
    await editor.editConfig(entry, (rawConfig) => {
      const descriptor = describe().find((descriptor) => descriptor.ns === ns)
      if (!descriptor) throw new Error(`Plugin entry "${ns}" is no longer configurable`)
      helpers.assertRevision(ns, expectedRevision, descriptor.revision)
      const next = cloneJsonObject(
        change(pickVolatileFields(schema, rawConfig), pickVolatileFields(schema, getBaseConfig(entry)), schema),
      )
      assertVolatile(schema, [], next)
      return mergeDeep(editor.omitVolatile(schema, rawConfig), next)
    })
    describe()
  }

  return {
    writable: true,
    describe,

    /** The step `configure`. A change of any field that is not volatile restarts the plugin. @param {PluginValue} entry @param {object} patch */
    async _changeAsUser(entry, patch) {
      await editor.editConfig(entry, (config) => mergeDeep(config, patch))
      describe()
    },

    /** @this {BoundService} @param {{ auto?: boolean }} presentation @param {PluginValue} fiber */
    configure(presentation, fiber = this.ctx.fiber) {
      const [{ ctx }, policy] = [fiber, { ...presentation }]
      assertThat(!formOptionsByContext.has(ctx), 'Settings presentation is already configured for this plugin instance')
      formOptionsByContext.set(ctx, policy)
      queueMicrotask(describe)
      return () => {
        if (formOptionsByContext.get(ctx) === policy && formOptionsByContext.delete(ctx)) queueMicrotask(describe)
      }
    },

    /** @param {string} ns @param {PluginValue} patch @param {number} [expectedRevision] */
    async update(ns, patch, expectedRevision) {
      const input = cloneJsonObject(patch)
      await writeSettings(ns, expectedRevision, (current) => mergeDeep(current, input))
    },

    /** @param {string} ns @param {PluginValue} section @param {number} [expectedRevision] */
    async replace(ns, section, expectedRevision) {
      const input = cloneJsonObject(section)
      await writeSettings(ns, expectedRevision, (_, base) => mergeDeep(base, input))
    },

    /** An unset field returns to its base value. @param {string} ns @param {PluginValue[]} operations @param {number} [expectedRevision] */
    async mutate(ns, operations, expectedRevision) {
      /** @type {Parameters<typeof writeSettings>[2]} */
      const applyOperations = (current, base, schema) =>
        operations.reduce((section, { op, path, value }) => {
          if (op !== 'set')
            value = Array.isArray(readPath(section, path.slice(0, -1))) ? undefined : readPath(base, path)
          return setPath(section, path, value, schema)
        }, current)
      await writeSettings(
        ns,
        expectedRevision,
        applyOperations,
        operations.map(({ path }) => path),
      )
    },
  }
}
