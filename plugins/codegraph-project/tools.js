// Converts an MCP tool to a DSH tool definition.
import { createHash } from 'node:crypto'

/** @typedef {{properties?: Record<string, object>, required?: string[]}} Schema */
/** @typedef {{name: string, description?: string, inputSchema?: Schema, annotations?: {readOnlyHint?: boolean}}} McpTool */
/** @typedef {{content?: {type: string, text?: string}[], isError?: boolean}} McpResult */
/** @typedef {(name: string, args: object, signal: AbortSignal) => Promise<McpResult>} CallTool */

/** Returns the part that DSH keeps of a name that is too long or has invalid characters. @param {string} name */
export const sanitizeName = (name) => name.replace(/[^A-Za-z0-9_-]/g, '_').slice(0, 51)

/** Returns the name that DSH's own MCP client would give the tool. @param {string} server @param {string} tool */
export function getPublicName(server, tool) {
  const name = `mcp__${server}__${tool}`
  if (/^[A-Za-z0-9_-]{1,64}$/.test(name)) return name
  return `${sanitizeName(name)}_${createHash('sha256').update(`${server}\0${tool}`).digest('hex').slice(0, 12)}`
}

/** @param {McpTool} tool @param {import('./config.js').Settings} settings @param {CallTool} callTool @returns {Dsh.Tool} */
export function defineTool(tool, { serverName, allowOtherProjects, toolCallTimeoutMs }, callTool) {
  const parameters = { type: 'object', ...tool.inputSchema, properties: { ...tool.inputSchema?.properties } }
  if (!allowOtherProjects) {
    delete parameters.properties.projectPath
    parameters.required &&= parameters.required.filter((name) => name !== 'projectPath')
  }
  return {
    name: getPublicName(serverName, tool.name),
    description: tool.description ?? '',
    parameters,
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    timeoutMs: toolCallTimeoutMs,
    isConcurrencySafe: () => tool.annotations?.readOnlyHint === true,
    async execute(args, { signal }) {
      if (typeof args !== 'object' || !args) throw new Error('the arguments must be a JSON object')
      if (!allowOtherProjects && 'projectPath' in args) {
        throw new Error("projectPath is not allowed: this tool reads the session's own project (see allowOtherProjects)")
      }
      const { content = [], isError } = await callTool(tool.name, args, signal)
      const text = content.map((block) => block.text ?? `[${block.type} omitted]`).join('\n')
      if (isError) throw new Error(text)
      return text
    },
  }
}
