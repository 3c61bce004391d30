// A tool of a plugin's own, with a hook before and after each call.
export const inject = ['tools']

export function apply(ctx) {
  let allowed = 0
  ctx.tools.register({
    name: 'measure',
    description: 'Counts the letters of a text.',
    parameters: { type: 'object', properties: { pattern: { type: 'string' } }, required: ['pattern'] },
    output: {
      schema: { type: 'object', properties: { letters: { type: 'integer' } }, required: ['letters'], additionalProperties: false },
      render: (_, { letters }) => [{ type: 'text', text: `${letters} letters` }],
    },
    isConcurrencySafe: () => true,
    execute: async ({ pattern }) => ({ letters: pattern.length }),
  })
  ctx.on('tools/pre-execute', async (exec, next) => {
    if (exec.arguments.pattern === 'secret') return { kind: 'deny', reason: 'not that one' }
    allowed++
    return next()
  })
  ctx.on('tools/post-execute', async (_, result, next) => {
    const decision = await next()
    return result.isError ? { kind: 'block', feedback: [{ type: 'text', text: `failed after ${allowed} calls` }] } : decision
  })
}
