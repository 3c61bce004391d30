// `sandboxPolicy`: which files a session's work may change.

/** @import { PluginValue, Helpers } from './helpers.js' */

/** @param {Helpers} helpers */
export default (helpers) => {
  const defaultMode = process.env.DSH_PERMISSION_MODE ?? 'workspace-write'
  const workspaceRoot = process.cwd()
  const overrideOf = (/** @type {PluginValue} */ session) => helpers.findLatestEvent(session, 'sandbox/mode')?.data.mode

  /** @param {PluginValue} session */
  function getWorkspaceRoot(session) {
    const { SandboxFollowsDirectory, ReworkedServices } = helpers.features
    const current = SandboxFollowsDirectory && session ? helpers.ctx.get('workingDirectory')?.get(session) : undefined
    const root = current ?? session?.header.cwd ?? workspaceRoot
    return ReworkedServices ? root : helpers.canonicalizePath(root)
  }

  return {
    defaultMode,
    workspaceRoot,
    overrideOf,

    /** @param {PluginValue} request */
    resolve({ session, mode } = {}) {
      return helpers.omitUndefined({
        mode: mode ?? (session && overrideOf(session)) ?? defaultMode,
        workspaceRoot: getWorkspaceRoot(session),
        sessionId: session?.id,
      })
    },
  }
}
