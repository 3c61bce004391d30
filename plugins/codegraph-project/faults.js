// Keeps an incompatible DSH version, or an error in this plugin, from affecting the rest of DSH.

/** `workingDirectory` is optional: a method is required only if its service exists. */
const REQUIRED_APIS = [
  'agents.list',
  'subprocess.resolveExecutable',
  'subprocess.spawn',
  'systemPrompt.assemble',
  'tools.get',
  'tools.guard',
  'tools.register',
  'tools.restrict',
  'workingDirectory.get',
]

/** @param {Dsh.Context} ctx */
export function findMissingApis(ctx) {
  const missingApis = REQUIRED_APIS.filter((api) => {
    const [serviceName, method] = api.split('.')
    const service = ctx.get(serviceName)
    return service && typeof service[method] !== 'function'
  })
  if (typeof (ctx.tools.getAll ?? ctx.tools.schemas) !== 'function') missingApis.push('tools.getAll')
  return missingApis
}

/**
 * An exception in a listener fails the operation that emitted the event, such as opening a session or registering a tool.
 * The returned function runs `action`, and logs each distinct exception once instead of throwing it.
 * @param {Dsh.Context} ctx
 * @returns {<T>(action: () => T) => T | undefined}
 */
export function createErrorBoundary(ctx) {
  const loggedMessages = new Set()
  return (action) => {
    try {
      return action()
    } catch (error) {
      const message = `internal error, CodeGraph tools may be unavailable: ${error}`
      if (!loggedMessages.has(message)) ctx.logger.warn('%s', message)
      loggedMessages.add(message)
    }
  }
}
