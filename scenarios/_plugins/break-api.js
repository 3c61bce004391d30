// Simulates an incompatible DSH. While it is loaded, those `methods` of `ctx.tools` that exist are undefined,
// or throw if `throws` is set.
export const inject = ['tools']
export function apply(ctx, { methods, throws }) {
  const { tools } = ctx
  const prototype = Object.getPrototypeOf(tools)
  const throwError = () => {
    throw new TypeError('injected API failure')
  }
  for (const method of methods.filter((name) => name in tools)) {
    const owner = Object.hasOwn(tools, method) ? tools : prototype
    const descriptor = Object.getOwnPropertyDescriptor(owner, method)
    ctx.effect(() => () => Object.defineProperty(owner, method, descriptor))
    Object.defineProperty(owner, method, { value: throws ? throwError : undefined })
  }
}
