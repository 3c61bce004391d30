// Gives each session a grep of its own, which is `frozen` or declares itself `exclusive`.
export const inject = ['tools']

export function apply(ctx, { frozen, exclusive }) {
  const grep = {
    name: 'grep',
    description: 'Searches nothing.',
    parameters: { type: 'object', properties: { pattern: { type: 'string' } } },
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    execute: () => new Promise((resolve) => setTimeout(resolve, 10, 'own grep')),
  }
  if (exclusive) grep.isConcurrencySafe = () => false
  if (frozen) Object.freeze(grep)
  const disposers = []
  ctx.effect(() => () => disposers.forEach((dispose) => dispose()))
  ctx.on('agent/created', ({ agent }) => {
    disposers.push(agent.ctx.tools.register(grep))
  })
}
