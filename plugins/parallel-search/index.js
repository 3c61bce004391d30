// Declares DSH's grep and glob concurrency-safe, so that the searches of one step overlap.

export const name = 'parallel-search'
export const inject = ['agents', 'tools']

const SEARCH_TOOLS = ['grep', 'glob']
const DECLARATION = 'isConcurrencySafe'

/** @param {Dsh.Context} ctx */
export function apply(ctx) {
  /** @type {Map<Dsh.Tool, PropertyDescriptor | undefined>} The previous property of each modified definition. */
  const originalDescriptors = new Map()
  /** @type {WeakSet<Dsh.Tool>} */
  const frozenTools = new WeakSet()
  let isLoaded = true

  /**
   * Modifies the registered definitions themselves. DSH saves an over-limit result only for its own object,
   * so a wrapper or a copy would lose the spill file.
   * @param {Dsh.Agent} agent
   */
  function markSearchTools(agent) {
    for (const toolName of SEARCH_TOOLS) {
      // Under PTC, `get` resolves only `run_code`. DSH has `getRegistration` from 0.4.0 on.
      const tool = ctx.tools.getRegistration ? ctx.tools.getRegistration(toolName, agent) : ctx.tools.get(toolName, agent)
      if (!tool || tool[DECLARATION] !== undefined || frozenTools.has(tool)) continue
      const descriptor = Object.getOwnPropertyDescriptor(tool, DECLARATION)
      if (Reflect.set(tool, DECLARATION, () => true)) {
        originalDescriptors.set(tool, descriptor)
      } else {
        frozenTools.add(tool)
        ctx.logger.warn(`the definition of ${toolName} is frozen, so its calls still run one at a time`)
      }
    }
  }

  // Registered before the first modification, so that a failed load is reverted too.
  ctx.effect(() => () => {
    isLoaded = false
    for (const [tool, descriptor] of originalDescriptors) {
      if (descriptor) Reflect.defineProperty(tool, DECLARATION, descriptor)
      else Reflect.deleteProperty(tool, DECLARATION)
    }
  })

  // Emitted for every step, in any layer or preset. Other listeners may change the tools, or not call `next`.
  ctx.on(
    'agent/pre-step',
    async ({ agent }, next) => {
      const decision = await next()
      if (isLoaded) markSearchTools(agent)
      return decision
    },
    { prepend: true },
  )

  // For a step that is waiting for the model, `agent/pre-step` has already been emitted.
  for (const agent of ctx.agents.list()) markSearchTools(agent)
}
