// Tries to make grep parallel by registering it again, which DSH rejects within one layer.
export const inject = ['tools']

export function apply(ctx) {
  try {
    ctx.tools.register({ ...ctx.tools.get('grep'), isConcurrencySafe: () => true })
  } catch (error) {
    ctx.logger.warn(error.message)
  }
}
