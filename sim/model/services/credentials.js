// `credentials`: the environment first, then what is stored.

/** @import { Helpers } from './helpers.js' */
/** @typedef {{kind: string, key?: string, env?: Record<string, string>, payload?: unknown}} CredentialRecord */

/** @param {Helpers} helpers */
export default (helpers) => {
  const { ReworkedServices } = helpers.features
  const changeEventName = ReworkedServices ? 'credentials/reference-updated' : 'credentials/updated'
  const document = helpers.readHomeYaml('.credentials.yaml')
  /** From 0.2 on, a file with a `version` has its values under `refs`. @type {Map<string, string>} */
  const stored = new Map(Object.entries(ReworkedServices && 'version' in document ? (document.refs ?? {}) : document))

  /** @param {string} ref */
  async function resolve(ref) {
    if (process.env[ref]) return { value: process.env[ref], source: 'env' }
    return stored.has(ref) ? { value: stored.get(ref), source: 'file' } : undefined
  }

  /** @param {string} verb @param {string} ref @param {() => unknown} change Returns whether anything changed. */
  async function write(verb, ref, change) {
    helpers.assertThat(
      !process.env[ref],
      `credentials-local: "${ref}" is supplied read-only by the launching environment, so ${verb} would be ` +
        'shadowed; unset it in the shell you start dsh from instead',
    )
    await helpers.waitForIo()
    if (!change()) return
    saveDocument()
    helpers.emitIsolated(changeEventName, ref)
  }

  /** @type {Map<string, CredentialRecord>} */
  const records = new Map(Object.entries(document.records ?? {}))
  /** @type {Promise<unknown>} */
  let pendingChangePromise = Promise.resolve()

  function saveDocument() {
    const refs = Object.fromEntries(stored)
    const versionedDocument = { version: 1, refs, ...(records.size > 0 && { records: Object.fromEntries(records) }) }
    helpers.writeHomeFile('.credentials.yaml', helpers.formatYaml(ReworkedServices ? versionedDocument : refs))
  }

  /** Runs `change` after the earlier changes of records. @template T @param {() => T} change */
  function enqueueChange(change) {
    const result = pendingChangePromise.then(helpers.waitForIo).then(change)
    pendingChangePromise = result.catch(() => {})
    return result
  }

  /** @param {string} key @param {CredentialRecord} record */
  function validateRecord(key, record) {
    if (record.kind === 'grant') {
      helpers.cloneJson(record.payload, () => helpers.reportUnsupported('a credential record that is not plain JSON'))
    } else if (record.key === '') {
      throw new TypeError(`credentials-local: record "${key}" has an empty key; omit the field instead`)
    }
    for (const [name, value] of Object.entries(record.env ?? {})) {
      if (!value) throw new TypeError(`credentials-local: record "${key}" env "${name}" must be a non-empty string`)
    }
  }

  const recordMethods = {
    /** @param {string} key */
    readRecord: async (key) => records.get(key),

    /** @param {string} key */
    describeRecord: async (key) =>
      helpers.omitUndefined({ configured: records.has(key), kind: records.get(key)?.kind, writable: true }),

    listRecords: async () => Array.from(records, ([key, { kind }]) => ({ key, kind })),

    /** @param {string} key @param {(record?: CredentialRecord) => Promise<CredentialRecord | undefined>} mutate */
    modifyRecord: (key, mutate) =>
      enqueueChange(async () => {
        const record = await mutate(records.get(key))
        if (record === undefined) return records.get(key)
        validateRecord(key, record)
        await helpers.waitForIo()
        records.set(key, record)
        saveDocument()
        helpers.emitIsolated('credentials/record-updated', key)
        return record
      }),

    /** @param {string} key */
    deleteRecord: (key) =>
      enqueueChange(() => {
        if (!records.delete(key)) return
        saveDocument()
        helpers.emitIsolated('credentials/record-updated', key)
      }),
  }

  return {
    ...(ReworkedServices && recordMethods),
    resolve,

    /** @param {string} ref */
    async describe(ref) {
      const source = (await resolve(ref))?.source
      return helpers.omitUndefined({ configured: source !== undefined, source, writable: source !== 'env' })
    },

    /** @param {string} ref @param {string} value */
    async set(ref, value) {
      helpers.assertThat(value.length > 0, `credentials-local: an empty value cannot be stored for "${ref}"; use unset`)
      await write('set', ref, () => stored.set(ref, value))
    },

    /** @param {string} ref */
    unset: (ref) => write('unset', ref, () => stored.delete(ref)),
  }
}
