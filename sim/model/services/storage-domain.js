// `storageDomain`: typed tables over a storage unit. A domain stays open until its plugin closes it.

/** @import { PluginValue, Helpers } from './helpers.js' */

/** @param {Helpers} helpers */
export default (helpers) => {
  const createError = helpers.createErrorFactory('dsh-storage-domain', 'DomainError', Error)
  /** A name is reserved, with no domain, while it is being opened. @type {Map<string, PluginValue>} */
  const domains = new Map()

  /** @param {PluginValue} spec @param {PluginValue} unit @param {PluginValue} stored */
  function createDomain(spec, unit, stored) {
    const { name } = spec
    const enqueue = helpers.createSerialQueue()
    const closedError = () => createError('closed', `domain '${name}' is closed`)
    /** @type {Promise<void> | undefined} */
    let closePromise
    let isClosed = false
    const write = (/** @type {() => unknown} */ job) => (closePromise ? Promise.reject(closedError()) : enqueue(job))
    const emitChange = (/** @type {object} */ change) =>
      helpers.emitIsolated('domain/changed', { domain: name, ...change })

    /** @template T @param {T} value */
    function requireOpenDomain(value) {
      if (isClosed) throw closedError()
      return value
    }

    /** @param {PluginValue} schema @param {unknown} raw @param {string} table @param {string} key */
    function parseRecord(schema, raw, table, key) {
      try {
        return schema.parse(raw)
      } catch (cause) {
        const what = table ? `record '${key}' in table '${table}'` : 'global'
        const message = `domain '${name}': stored ${what} does not match its schema`
        throw createError('invalid-record', message, { detail: { table, key }, cause })
      }
    }

    /** @param {string} table */
    function createTable(table) {
      const raw = Object.entries(stored.tables[table] ?? {})
      const records = new Map(
        raw.map(([key, value]) => [key, parseRecord(spec.tables[table].valueSchema, value, table, key)]),
      )

      /** @param {string} key @param {unknown} value */
      async function put(key, value) {
        await unit.putRecord(table, key, value)
        records.set(key, value)
        emitChange({ table, key, operation: 'put', value })
      }

      return {
        get: (/** @type {string} */ key) => requireOpenDomain(records).get(key),
        entries: () => [...requireOpenDomain(records)].values(),
        keys: () => [...requireOpenDomain(records).keys()].values(),
        get size() {
          return requireOpenDomain(records).size
        },
        put: (/** @type {string} */ key, /** @type {unknown} */ value) => write(() => put(key, value)),
        delete: (/** @type {string} */ key) =>
          write(async () => {
            if (!records.has(key)) return false
            await unit.deleteRecord(table, key)
            records.delete(key)
            emitChange({ table, key, operation: 'deleted' })
            return true
          }),
        ...(helpers.features.BatchDeletes && {
          deleteMany: (/** @type {string[]} */ keys) =>
            write(async () => {
              const existingKeys = [...new Set(keys)].filter((key) => records.has(key))
              if (existingKeys.length > 0) await unit.deleteRecords(table, existingKeys)
              for (const key of existingKeys) records.delete(key)
              for (const key of existingKeys) emitChange({ table, key, operation: 'deleted' })
              return existingKeys.length
            }),
        }),
        update: (/** @type {string} */ key, /** @type {Function} */ change) =>
          write(async () => {
            const absent = `domain '${name}' table '${table}' has no record '${key}' to update`
            if (!records.has(key)) throw createError('missing-key', absent)
            const next = change(records.get(key))
            await put(key, next)
            return next
          }),
      }
    }

    const tables = new Map(Object.keys(spec.tables).map((table) => [table, createTable(table)]))
    let globalValue =
      spec.global && stored.global !== null
        ? parseRecord(spec.global.schema, stored.global, '', '')
        : spec.global?.initial
    const global = {
      get: () => requireOpenDomain(globalValue),
      set: (/** @type {unknown} */ value) =>
        write(async () => {
          await unit.setGlobal(value)
          globalValue = value
          emitChange({ table: '', key: '', operation: 'put', value })
        }),
    }

    return {
      name,
      get global() {
        helpers.assertThat(spec.global, `domain '${name}' declares no global`)
        return global
      },
      table(/** @type {string} */ table) {
        helpers.assertThat(tables.has(table), `domain '${name}' declares no table '${table}'`)
        return tables.get(table)
      },
      close: () =>
        (closePromise ??= enqueue(() => unit.close()).then(() => {
          isClosed = true
          domains.delete(name)
        })),
    }
  }

  return {
    get: (/** @type {string} */ name) => domains.get(name),
    closeAll: async () => void (await Promise.all([...domains.values()].map((domain) => domain?.close()))),

    /** @param {PluginValue} spec */
    async open(spec) {
      const { name, version, layout, compatibleVersions } = spec
      if (domains.has(name)) throw createError('already-open', `domain '${name}' is already open`)
      domains.set(name, undefined)
      let unit
      try {
        const descriptor = {
          name,
          version,
          layout,
          compatibleVersions,
          tables: Object.keys(spec.tables),
          hasGlobal: spec.global !== undefined,
        }
        unit = await helpers.ctx.get('storage').backend.get('json').kv.open(descriptor)
        domains.set(name, createDomain(spec, unit, await unit.loadAll()))
        return domains.get(name)
      } catch (error) {
        await unit?.close()
        domains.delete(name)
        throw error
      }
    },
  }
}
