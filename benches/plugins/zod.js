// A plugin whose config and arguments go through zod.
import { z } from 'zod'

const Arguments = z.object({ who: z.string() })

export const inject = ['tools']
export const Config = z.object({ greeting: z.string().default('hello') }).prefault({})

export function apply(ctx, { greeting }) {
  ctx.tools.register({
    name: 'greet',
    description: 'Greets someone.',
    parameters: { ...z.toJSONSchema(Arguments) },
    output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
    execute: async (args) => `${greeting} ${Arguments.parse(args).who}`,
  })
}
