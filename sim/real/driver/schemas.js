// Sends the name and parameters of the tools that plugins define to dsh-sim, which validates them.
import { sendMessage } from './report.js'

/** `undefined` if `value` has a cycle or a BigInt. @param {unknown} value */
function serializeJson(value) {
  try {
    return JSON.stringify(value)
  } catch {
    return undefined
  }
}

/**
 * Returns a function that reports each new or changed schema that is visible in a scope.
 * @param {any} ctx
 * @param {() => any[]} listTools The definitions that plugins have registered or may have changed.
 * @param {(tool: any, key: string) => import('./attribution.js').Attribution | undefined} findAttribution
 */
export function createSchemaReporter(ctx, listTools, findAttribution) {
  /** @type {WeakMap<object, string>} */
  const reportedSchemas = new WeakMap()
  return (/** @type {unknown} */ scope) => {
    for (const toolName of new Set(listTools().map(({ name }) => name))) {
      const tool = ctx.get('tools')?.get(toolName, scope)
      if (!tool) continue
      const [name, parameters] = [String(tool.name), serializeJson(tool.parameters)]
      if (reportedSchemas.get(tool) === name + parameters) continue
      reportedSchemas.set(tool, name + parameters)
      const attribution = findAttribution(tool, 'parameters') ?? findAttribution(tool, 'name')
      if (attribution) sendMessage({ schema: { attribution, name, parameters: parameters && JSON.parse(parameters) } })
    }
  }
}
