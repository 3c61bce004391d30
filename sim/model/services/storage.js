// `storage`: the backend registry, with DSH's JSON backend. A unit is one file under `~/.dsh/storages`.

/** @import { PluginValue, Helpers } from './helpers.js' */

const NAME = /^[a-z][a-z0-9_]*$/

/** @param {unknown} value @returns {boolean} */
const isObject = (value) => typeof value === 'object' && value !== null

/** @param {Helpers} helpers */
export default (helpers) => {
  const createError = helpers.createErrorFactory('dsh-storage', 'StorageError', Error)
  const createMalformedError = (/** @type {string} */ message) => createError('malformed-medium', message)
  const openUnits = new Set()

  /** @param {string} text @param {PluginValue} descriptor */
  function parse(text, { name, version, compatibleVersions }) {
    const createParseError = (/** @type {string} */ reason) => createMalformedError(`unit '${name}': ${reason}`)
    let file
    try {
      file = JSON.parse(text)
    } catch {
      throw createParseError('file is not valid JSON')
    }
    if (!isObject(file)) throw createParseError('file is not a JSON object')
    if (file.unit?.name !== name || typeof file.unit.version !== 'number')
      throw createParseError('missing or foreign unit header')
    const { CompatibleVersions } = helpers.features
    if (file.unit.version !== version && !(CompatibleVersions && compatibleVersions?.includes(file.unit.version))) {
      throw createError(
        'version-mismatch',
        `unit '${name}': stored version ${file.unit.version} ${CompatibleVersions ? 'is not accepted by version' : '!= expected'} ${version}`,
      )
    }
    if (!isObject(file.tables)) throw createParseError('tables is not an object')
    return file
  }

  /** @param {PluginValue} descriptor @param {() => void} onClose */
  function load(descriptor, onClose) {
    const { name, version } = descriptor
    const [path, unit] = [`storages/${name}.json`, { name, version }]
    const text = helpers.readHomeFile(path)
    const file = text === undefined ? { tables: {} } : parse(text, descriptor)
    const tables = Object.fromEntries(
      descriptor.tables.map((/** @type {string} */ key) => [key, file.tables[key] ?? {}]),
    )
    let state = { global: file.global ?? null, tables }
    let isOpen = true

    function getState() {
      if (!isOpen) throw createError('closed', `unit '${name}' is closed`)
      return state
    }

    /** @param {Partial<typeof state>} change */
    function save(change) {
      const next = { ...getState(), ...change }
      helpers.writeHomeFile(path, `${JSON.stringify({ unit, ...next }, null, 2)}\n`)
      state = next
      return helpers.waitForIo()
    }

    /** @param {string} table @param {(records: PluginValue) => object} change */
    async function edit(table, change) {
      const { tables } = getState()
      helpers.assertThat(Object.hasOwn(tables, table), `unit '${name}' does not declare table '${table}'`)
      await save({ tables: { ...tables, [table]: change(tables[table]) } })
    }

    return {
      loadAll: async () => ({ tables: { ...getState().tables }, global: state.global }),
      /** @param {string} table @param {string} key @param {unknown} value */
      putRecord: (table, key, value) => edit(table, (records) => ({ ...records, [key]: value })),
      /** @param {string} table @param {string} key */
      deleteRecord: (table, key) => edit(table, ({ [key]: _, ...remaining }) => remaining),
      ...(helpers.features.BatchDeletes && {
        /** @param {string} table @param {string[]} keys */
        deleteRecords: (table, keys) =>
          edit(table, (records) => Object.fromEntries(Object.entries(records).filter(([key]) => !keys.includes(key)))),
      }),
      /** @param {unknown} global */
      async setGlobal(global) {
        helpers.assertThat(descriptor.hasGlobal, `unit '${name}' does not declare a global slot`)
        await save({ global })
      },
      async close() {
        if (isOpen) onClose()
        isOpen = false
      },
    }
  }

  /** @param {PluginValue} descriptor */
  async function open(descriptor) {
    const { name, layout } = descriptor
    if (helpers.features.ReworkedServices && layout === 'per-record')
      helpers.reportUnsupported('the storage layout `per-record`')
    if (!NAME.test(name)) throw createMalformedError(`invalid unit name '${name}'`)
    for (const table of descriptor.tables) {
      if (!NAME.test(table)) throw createMalformedError(`invalid table name '${table}' in unit '${name}'`)
    }
    helpers.assertThat(!openUnits.has(name), `unit '${name}' is already open; a unit has exactly one live handle`)
    const unit = load(descriptor, () => (openUnits.delete(name), release()))
    const release = helpers.trackRegistration('open storage unit', name)
    openUnits.add(name)
    await helpers.waitForIo()
    return unit
  }

  /** @type {Map<string, unknown>} */
  const backends = new Map([['json', { kv: { open } }]])
  const storageForms = new Map()

  /** Not an effect: the caller must keep the disposer.
   * @param {Map<string, unknown>} table @param {string} kind @param {string} name @param {unknown} value */
  function addRegistration(table, kind, name, value) {
    table.set(name, value)
    const release = helpers.trackRegistration(kind, name)
    return () => void (release(), table.get(name) === value && table.delete(name))
  }

  /** @param {string} name */
  function form(name) {
    const found = name === 'domain' ? helpers.ctx.get('storageDomain') : storageForms.get(name)
    if (!found) throw createError('form-not-mounted', `storage form '${name}' is not mounted`)
    return found
  }

  return {
    form,

    get domain() {
      return form('domain')
    },

    /** @param {string} name @param {unknown} facility */
    mount(name, facility) {
      if (name === 'domain' || storageForms.has(name))
        throw createError('duplicate-mount', `storage form '${name}' is already mounted`)
      return addRegistration(storageForms, 'storage form', name, facility)
    },

    backend: {
      names: () => [...backends.keys()],

      /** @param {string} name */
      get(name) {
        if (backends.has(name)) return backends.get(name)
        const known = [...backends.keys()].join(', ')
        throw createError('backend-not-found', `storage backend '${name}' is not registered (registered: ${known})`)
      },

      /** @param {string} name @param {unknown} backend */
      register(name, backend) {
        if (backends.has(name))
          throw createError('duplicate-backend', `storage backend '${name}' is already registered`)
        return addRegistration(backends, 'storage backend', name, backend)
      },
    },
  }
}
