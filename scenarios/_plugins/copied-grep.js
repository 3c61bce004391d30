// Makes grep parallel the wrong way: it shadows DSH's definition with a copy on each session.
export const inject = ['tools']

export function apply(ctx) {
  const disposers = []
  ctx.effect(() => () => disposers.forEach((dispose) => dispose()))
  ctx.on('agent/created', ({ agent }) => {
    const copy = { ...ctx.tools.get('grep', agent), isConcurrencySafe: () => true }
    disposers.push(agent.ctx.tools.register(copy))
  })
}
