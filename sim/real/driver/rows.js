// Mounts rows through DSH's own loader.
import { importDsh } from './modules.js'

const { Loader } = await importDsh('cordis-plugin-loader')

/** Mounts the loader, with imports that go through the driver's resolution hooks. @param {any} ctx */
export async function mountLoader(ctx) {
  const loaderFiber = ctx.plugin(Loader)
  await loaderFiber
  ctx.loader.internal = { import: (/** @type {string} */ specifier) => import(specifier) }
  return { loaderFiber }
}

/** A row for a plugin that the driver defines. @param {any} ctx @param {string} id @param {unknown} plugin */
export function defineBuiltinPluginRow(ctx, id, plugin) {
  ctx.loader.builtins[id] = plugin
  return { id, name: `cordis:${id}` }
}

/**
 * Adds `row` to `group`, and returns its fiber once that has started, has failed or waits for a service.
 * @param {any} group @param {import('./bundles.js').Row & {inject?: string[]}} row
 */
export async function createEntry(group, row) {
  group.data.push(row)
  await group.create(row)
  const { fiber } = group.tree.store[row.id]
  await fiber?.await()
  // From Cordis 4.3.1 on a fiber is a thenable, which a promise would unwrap.
  return { fiber }
}

/** Removes the row `id` from `group`, and waits for its disposers. @param {any} group @param {string} id */
export async function removeEntry(group, id) {
  const fiber = group.tree.store[id]?.fiber
  await group.remove(id)
  while (fiber?.inertia) await fiber.inertia
}
