// `workspaceRegistry`: the directories that the user has added, and the archived and pinned sessions.

/** @import { PluginValue, Helpers } from './helpers.js' */

/** @typedef {{ id: string, path: string, title: string, createdAt: string, updatedAt: string, sessionIds: string[] }} WorkspaceRecord */

/** @param {Helpers} helpers @param {import('../../engine/types.js').Require} require */
export default (helpers, require) => {
  const { ctx, features, assertThat } = helpers
  const [fs, paths] = [require('node:fs/promises'), require('node:path')]
  /** @type {{ workspaces: WorkspaceRecord[], archivedSessionIds: string[], pinnedSessionIds: string[] }} */
  const state = JSON.parse(
    helpers.readServiceState('workspaceRegistry') ?? '{"workspaces":[],"archivedSessionIds":[],"pinnedSessionIds":[]}',
  )
  const enqueue = helpers.createSerialQueue()
  /** @type {Map<string, PluginValue>} By id. */
  const workspacesById = new Map()

  /** @param {Partial<typeof state>} changes */
  async function saveState(changes) {
    await helpers.waitForIo()
    helpers.writeServiceState('workspaceRegistry', JSON.stringify(Object.assign(state, changes)))
  }

  /** @param {string} name @param {string} message @param {string} sessionId */
  const createError = (name, message, sessionId) => Object.assign(new Error(message), { name, sessionId })

  /** @param {string} path */
  async function canonicalize(path) {
    const isPathFullyQualified = !features.ReworkedServices || paths.isAbsolute(path)
    assertThat(isPathFullyQualified, `Workspace path is not fully qualified: '${path}'`, TypeError)
    return await fs.realpath(path)
  }

  /** @param {string} verb @param {string} sessionId */
  function assertSessionExists(verb, sessionId) {
    if (ctx.get('sessions').get(sessionId) || helpers.listOpenedSessions().includes(sessionId)) return
    const message = `cannot ${verb} session '${sessionId}': live sessions and session persistence hold no such session`
    throw createError('WorkspaceUnknownSessionError', message, sessionId)
  }

  /** @param {WorkspaceRecord} record */
  function createWorkspaceEntity(record) {
    /** @param {Partial<WorkspaceRecord>} changes */
    async function update(changes) {
      Object.assign(record, changes, { updatedAt: new Date().toISOString() })
      await saveState({})
    }
    const entity = {
      id: record.id,
      setTitle: (/** @type {string} */ title) => update({ title }),
      /** @param {string} sessionId */
      async attachSession(sessionId) {
        if (record.sessionIds.includes(sessionId)) return
        const cwd = ctx.get('sessions').get(sessionId)?.header.cwd
        if (!cwd || helpers.canonicalizePath(cwd) !== record.path)
          helpers.reportUnsupported("attaching a session that is not open in the workspace's directory")
        await update({ sessionIds: [sessionId, ...record.sessionIds] })
      },
      detachSession: (/** @type {string} */ sessionId) =>
        update({ sessionIds: record.sessionIds.filter((id) => id !== sessionId) }),
    }
    const fields = [
      'title',
      'createdAt',
      'updatedAt',
      'sessionIds',
      ...(features.WorkspaceEnvironments ? [] : ['path']),
    ]
    for (const field of fields) Object.defineProperty(entity, field, { get: () => Reflect.get(record, field) })
    const unsupported = (/** @type {string} */ name) => () => helpers.reportUnsupported(`\`${name}\` of a workspace`)
    for (const name of ['accounts', 'getSessionHeaders', 'insertSessionBefore', 'status'])
      Object.defineProperty(entity, name, { value: unsupported(name) })
    if (features.WorkspaceEnvironments)
      Object.defineProperty(entity, 'defaultEnvironmentId', { value: `environment-${record.id}` })
    return entity
  }

  /** @param {(record: WorkspaceRecord) => boolean} predicate */
  const listWorkspaces = (predicate) =>
    state.workspaces.filter(predicate).map((record) => {
      if (!workspacesById.has(record.id)) workspacesById.set(record.id, createWorkspaceEntity(record))
      return workspacesById.get(record.id)
    })

  /** @param {string} path */
  async function findByMainDirectory(path) {
    const canonicalPath = await canonicalize(path)
    return listWorkspaces((record) => record.path === canonicalPath)
  }

  /** @param {string[]} ids @param {string} removedId */
  const omitId = (ids, removedId) => ids.filter((id) => id !== removedId)

  return {
    list: () => listWorkspaces(() => true),
    get: (/** @type {string} */ id) => listWorkspaces((record) => record.id === id)[0],
    resolveByPath: async (/** @type {string} */ path) => (await findByMainDirectory(path))[0],
    resolveBySession: (/** @type {string} */ id) => listWorkspaces((record) => record.sessionIds.includes(id))[0],
    findByMainDirectory,

    get archivedSessionIds() {
      return state.archivedSessionIds
    },

    get pinnedSessionIds() {
      return state.pinnedSessionIds
    },

    get environments() {
      /** @param {string} id */
      const mainDirectory = (id) => state.workspaces.find((record) => `environment-${record.id}` === id)?.path
      return new Proxy(
        { mainDirectory },
        {
          get: (store, key) =>
            key in store || typeof key === 'symbol' || key === 'then'
              ? Reflect.get(store, key)
              : helpers.reportUnsupported(`workspaceRegistry.environments.${key}`),
        },
      )
    },

    /** @param {string} path @param {string} [title] */
    async create(path, title) {
      const canonicalPath = await canonicalize(path)
      const isDirectory = (await fs.stat(canonicalPath)).isDirectory()
      assertThat(isDirectory, `cannot create a workspace at '${canonicalPath}': path is not a directory`)
      const findWorkspace = () => listWorkspaces((record) => record.path === canonicalPath)[0]
      await enqueue(async () => {
        if (findWorkspace()) return
        const [id, now] = [crypto.randomUUID(), new Date().toISOString()]
        title ??= paths.basename(canonicalPath) || canonicalPath
        const record = { id, path: canonicalPath, title: `${title}`, createdAt: now, updatedAt: now, sessionIds: [] }
        await saveState({ workspaces: [record, ...state.workspaces] })
      })
      return findWorkspace()
    },

    /** @param {string} id */
    delete: (id) =>
      enqueue(async () => {
        const workspaces = state.workspaces.filter((record) => record.id !== id)
        const isKnown = workspaces.length < state.workspaces.length
        await saveState({ workspaces })
        return isKnown
      }),

    /** @param {string} sessionId @param {{ stopActivity?: boolean }} [options] */
    archiveSession: (sessionId, options) =>
      enqueue(async () => {
        if (state.archivedSessionIds.includes(sessionId)) return
        assertSessionExists('archive', sessionId)
        if (features.ReworkedServices && ctx.get('agents').get(sessionId)?.status === 'running')
          helpers.reportUnsupported(`archiving a running session${options?.stopActivity ? ' with stopActivity' : ''}`)
        const pinnedSessionIds = omitId(state.pinnedSessionIds, sessionId)
        await saveState({ archivedSessionIds: [...state.archivedSessionIds, sessionId], pinnedSessionIds })
        if (features.ArchiveEvents) helpers.emitIsolated('workspace/session-archived', { sessionId })
      }),

    /** @param {string} sessionId */
    unarchiveSession: (sessionId) =>
      enqueue(async () => {
        if (!state.archivedSessionIds.includes(sessionId)) return
        if (features.ArchiveEvents) await ctx.parallel('workspace/session-unarchiving', { sessionId })
        await saveState({ archivedSessionIds: omitId(state.archivedSessionIds, sessionId) })
      }),

    /** @param {string} sessionId */
    pinSession: (sessionId) =>
      enqueue(async () => {
        if (state.pinnedSessionIds.includes(sessionId)) return
        if (state.archivedSessionIds.includes(sessionId)) {
          const message = `cannot pin session '${sessionId}': the session is archived`
          throw createError('WorkspaceArchivedSessionPinError', message, sessionId)
        }
        assertSessionExists('pin', sessionId)
        await saveState({ pinnedSessionIds: [sessionId, ...state.pinnedSessionIds] })
      }),

    /** @param {string} sessionId */
    unpinSession: (sessionId) =>
      enqueue(() => saveState({ pinnedSessionIds: omitId(state.pinnedSessionIds, sessionId) })),
  }
}
