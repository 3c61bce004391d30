// A plugin as most are written: schemastery for its config, and defineTool.
import { defineTool } from '@deepseek-ai/dsh-tools'
import z from '@deepseek-ai/schemastery'

export const inject = ['tools']
export const Config = z.object({ greeting: z.string().default('hello'), times: z.natural().default(1) })

export function apply(ctx, { greeting, times }) {
  ctx.tools.register(
    defineTool({
      name: 'greet',
      description: 'Greets someone.',
      parameters: { who: { type: 'string', required: true } },
      output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
      execute: async ({ who }) => `${greeting} ${who} `.repeat(times),
    }),
  )
}
