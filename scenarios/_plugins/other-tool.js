// Registers one global tool, whose name is `config.name` or `other_tool`.
export const inject = ['tools']
export function apply(ctx, config) {
  ctx.tools.register({
    name: config?.name ?? 'other_tool',
    description: 'Returns a constant.',
    parameters: { type: 'object', properties: {} },
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    execute: async () => 'other result',
  })
}
