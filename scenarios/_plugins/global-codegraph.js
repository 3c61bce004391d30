// Simulates CodeGraph configured as an MCP server in DSH itself: every session gets results from the same project.
export const inject = ['tools']

export function apply(ctx) {
  ctx.tools.register({
    name: 'mcp__codegraph__codegraph_explore',
    description: 'Explores the global project.',
    parameters: { type: 'object', properties: { query: { type: 'string' } } },
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    execute: async () => 'code from the global project',
  })
}
