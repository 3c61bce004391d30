// Reads all that a program prints.
export const inject = ['subprocess']

export async function apply(ctx) {
  const stdio = { stdin: 'ignore', stdout: 'pipe', stderr: 'inherit' }
  const child = ctx.subprocess.spawn({ argv: ['printer'], cwd: '/ws', stdio, graceMs: 1000 })
  let bytes = 0
  for await (const chunk of child.stdout) bytes += chunk.length
  ctx.logger.info(`read ${bytes} bytes`)
}
