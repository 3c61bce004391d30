// `settings` before 0.2: a namespace's value is the user's section merged over the plugin's base, then parsed by its schema.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */

const FILE = 'settings.yaml'

/** @param {PluginValue} value @returns {PluginValue} */
function deepFreeze(value) {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value
  Object.values(value).forEach(deepFreeze)
  return Object.freeze(value)
}

/** @param {Helpers} helpers @param {import('../../engine/types.js').Require} require */
export default (helpers, require) => {
  const { assertThat, isPlainObject, mergeDeep } = helpers
  const sections = helpers.readHomeYaml(FILE)
  /** @type {Map<string, PluginValue>} */
  const namespaces = new Map()
  const documentPath = require('node:path').join(helpers.dshHome, FILE)
  const isEqual = (/** @type {unknown} */ a, /** @type {unknown} */ b) => require('node:util').isDeepStrictEqual(a, b)

  /** @param {PluginValue} section @param {PluginValue} step @returns {PluginValue} */
  function applyOperation(section, { op, path: [key, ...rest], value }) {
    if (key === undefined) return op === 'set' ? value : {}
    const inner = isPlainObject(section[key]) ? section[key] : undefined
    if (rest.length === 0) return helpers.omitUndefined({ ...section, [key]: op === 'set' ? value : undefined })
    return inner || op === 'set'
      ? { ...section, [key]: applyOperation(inner ?? {}, { op, path: rest, value }) }
      : section
  }

  /** @param {PluginValue} namespace @param {PluginValue} section */
  function resolveSettingsValue({ schema, base, validate }, section) {
    const value = schema(mergeDeep(base, section))
    validate?.(value)
    return deepFreeze(value)
  }

  /** @param {PluginValue} namespace @param {PluginValue} section @param {PluginValue} next */
  function commitSettings(namespace, section, next) {
    const { ns, value: previous } = namespace
    if (!isEqual(sections[ns] ?? {}, section))
      helpers.emitIsolated('settings/document-updated', ns, ++namespace.revision)
    sections[ns] = section
    if (isEqual(previous, next)) return
    namespace.value = next
    for (const watcher of namespace.watchers) {
      const run = () => namespace.watchers.has(watcher) && watcher.callback(next, previous)
      watcher
        .enqueue(run)
        .catch((/** @type {unknown} */ error) => helpers.recordCaughtError(`a watcher of "${ns}"`, error))
    }
    helpers.emitIsolated('settings/updated', ns, next, previous, 'update')
  }

  /**
   * @param {string} verb @param {string} ns @param {PluginValue} input @param {number | undefined} expected
   * @param {(current: PluginValue, input: PluginValue) => PluginValue} change
   */
  async function write(verb, ns, input, expected, change) {
    const [namespace, subject] = [namespaces.get(ns), `settings ${verb} for "${ns}"`]
    assertThat(namespace, `settings namespace "${ns}" is not registered`)
    assertThat(isPlainObject(input), `${subject} must be a plain object`, TypeError)
    const copy = helpers.cloneJson(
      input,
      (found, path) => `${subject} must contain only JSON-compatible data (found ${found} at ${path})`,
    )
    return namespace.enqueue(async () => {
      assertThat(
        namespaces.get(ns) === namespace,
        `settings namespace "${ns}" registration was disposed before the queued ${verb} ran`,
      )
      helpers.assertRevision(ns, expected, namespace.revision)
      const section = change(sections[ns] ?? {}, copy)
      const next = resolveSettingsValue(namespace, section)
      await helpers.waitForIo()
      if (namespaces.get(ns) === namespace) commitSettings(namespace, section, next)
      else sections[ns] = section
      helpers.writeHomeFile(FILE, helpers.formatYaml(sections))
    })
  }

  const service = {
    writable: true,
    documentPath,
    prepareDocument: async () => documentPath,

    /**
     * The step `configure`. The user configures a plugin that has no namespace in its row.
     * @param {PluginValue} entry @param {object} patch @param {string} [ns]
     */
    async _changeAsUser(entry, patch, ns) {
      const names = [...namespaces.values()].filter(({ owner }) => owner === entry).map((namespace) => namespace.ns)
      assertThat(
        ns || names.length < 2,
        `it has the settings namespaces ${names.join(', ')}; select one with \`namespace\``,
      )
      ns ??= names[0]
      if (ns) return service.update(ns, patch)
      try {
        await helpers.getRowEditor().editConfig(entry, (config) => mergeDeep(config, patch))
      } catch (error) {
        // This host's loader rolls a rejected config back by applying the previous one again.
        await entry._restart(entry.options.config)
        throw error
      }
    },

    /** @param {string} ns */
    get: (ns) => namespaces.get(ns)?.value,

    /** @param {string} ns @param {PluginValue} patch @param {number} [expected] */
    update: (ns, patch, expected) => write('update', ns, patch, expected, mergeDeep),

    /** @param {string} ns @param {PluginValue} section @param {number} [expected] */
    replace: (ns, section, expected) => write('replace', ns, section, expected, (_, input) => input),

    /** @param {string} ns @param {PluginValue[]} ops @param {number} [expected] */
    async mutate(ns, ops, expected) {
      const subject = `settings mutate for "${ns}"`
      assertThat(Array.isArray(ops), `${subject} must be an array of path ops`, TypeError)
      for (const step of ops) {
        assertThat(['set', 'unset'].includes(step?.op), `${subject} ops must be {op:'set'|'unset', path}`, TypeError)
        const isValidKeyPath =
          Array.isArray(step.path) && step.path.every((/** @type {PluginValue} */ key) => typeof key === 'string')
        assertThat(isValidKeyPath, `${subject} op paths must be arrays of strings`, TypeError)
      }
      return write('mutate', ns, { ops }, expected, (current, input) => input.ops.reduce(applyOperation, current))
    },

    /** @param {PluginValue} [options] */
    describe(options) {
      if (options?.redactSecrets === true) helpers.reportUnsupported('settings.describe with redactSecrets')
      return [...namespaces.values()].map(({ ns, schema, value, revision, base, applies }) => {
        const layers = structuredClone({ base, user: sections[ns] })
        return helpers.omitUndefined({ ns, schema: schema.toJSON(), value, revision, ...layers, applies })
      })
    },

    /** @this {BoundService} @param {string} ns @param {Function} schema @param {PluginValue} [options] */
    register(ns, schema, options) {
      assertThat(!namespaces.has(ns), `settings namespace "${ns}" is already registered`)
      assertThat(isPlainObject(sections[ns] ?? {}), `settings section "${ns}" must be an object of keys`, TypeError)
      const { base, validate, applies = 'live' } = options ?? {}
      const value = resolveSettingsValue({ schema, base, validate }, sections[ns])
      const namespace = {
        ns,
        schema,
        base,
        validate,
        applies,
        value,
        owner: helpers.findOwnerEntry(this.ctx),
        revision: 0,
        watchers: new Set(),
        enqueue: helpers.createSerialQueue(),
      }
      helpers.effect(
        this.ctx,
        'settings namespace',
        ns,
        () => (namespaces.set(ns, namespace), () => namespaces.delete(ns)),
      )
      return {
        get: () => namespace.value,
        update: (/** @type {PluginValue} */ patch) => service.update(ns, patch),
        replace: (/** @type {PluginValue} */ section) => service.replace(ns, section),
        watch(/** @type {Function} */ callback) {
          const watcher = { callback, enqueue: helpers.createSerialQueue() }
          namespace.watchers.add(watcher)
          return () => void namespace.watchers.delete(watcher)
        },
      }
    },
  }
  return service
}
