// Finds the members of DSH's services and tool definitions that plugins have changed and not restored.
import { isDeepStrictEqual } from 'node:util'
import { findFunctionDefinition, isDriverFunction } from './attribution.js'
import { addRestorer } from './intercept.js'

/**
 * @typedef {import('./attribution.js').Attribution} Attribution
 * @typedef {Map<string, any>} Members
 */

/** The own members of `object`. No getter is called. @param {any} object @param {string} prefix @returns {Members} */
const readMembers = (object, prefix = '') =>
  new Map(
    Object.entries(Object.getOwnPropertyDescriptors(object ?? {})).map(([key, { value, get }]) => [
      prefix + key,
      get ?? value,
    ]),
  )

/** `object.method = object.method.bind(object)` is a common way to restore a method. @param {any} before @param {any} after */
export const isBoundCopyOfFunction = (before, after) =>
  typeof before === 'function' &&
  typeof after === 'function' &&
  after.name.startsWith('bound ') &&
  after.name.replace(/^(bound )+/, '') === before.name

/** Cordis returns a new proxy for each read of a method, and a plugin restores that. @param {any} before @param {any} after */
const isProxyOf = (before, after) =>
  typeof before === 'function' &&
  typeof after === 'function' &&
  after.name === before.name &&
  Function.prototype.toString.call(after) === 'function () { [native code] }'

/** @param {Members} before @param {Members} after */
const listChangedKeys = (before, after) =>
  [...new Set([...before.keys(), ...after.keys()])].filter((key) => {
    const [original, current] = [before.get(key), after.get(key)]
    if (isDeepStrictEqual(original, current) || isBoundCopyOfFunction(original, current)) return false
    return !isDriverFunction(current)
  })

/** @param {any} tool @returns {Members} */
function readToolMembers(tool) {
  const members = new Map([...readMembers(tool), ...readMembers(tool.output, 'output.')])
  members.delete('output')
  // A schema can be changed in place.
  for (const key of ['parameters', 'output.schema']) {
    if (typeof members.get(key) === 'object') members.set(key, JSON.stringify(members.get(key)))
  }
  return members
}

/** `service` and its prototypes, outermost first. @param {any} service @returns {any[]} */
const listPrototypeChain = (service) =>
  service && service !== Object.prototype && service !== Function.prototype
    ? [...listPrototypeChain(Object.getPrototypeOf(service)), service]
    : []

/** The other members are the service's state. @param {any[]} objects @returns {Members} */
const readMethods = (objects) =>
  new Map(objects.flatMap((object) => [...readMembers(object)]).filter(([, value]) => typeof value === 'function'))

/** @param {Attribution} fallback For a patch of a service whose plugin cannot be determined. */
export function trackPatches(fallback) {
  /** @type {Map<any, {original: Members, accessor: Attribution, patchers: Map<string, Attribution>}>} By definition. */
  const tools = new Map()
  /** @type {{name: string, service: any, original: Members, fields: Set<string>}[]} */
  const services = []

  /** Attributes each change of `tool` since the last call to the plugin that last accessed it. @param {any} tool */
  function updatePatchAttributions(tool) {
    const entry = tools.get(tool)
    if (!entry) return new Map()
    const current = readToolMembers(tool)
    const findPatcher = (/** @type {string} */ key) =>
      findFunctionDefinition(current.get(key)) ?? entry.patchers.get(key) ?? entry.accessor
    return (entry.patchers = new Map(listChangedKeys(entry.original, current).map((key) => [key, findPatcher(key)])))
  }

  return {
    /** The definitions of DSH's that plugins have obtained. */
    listAccessedTools: () => [...tools.keys()],
    /** The plugin that changed the member `key` of one of DSH's definitions. @param {any} tool @param {string} key */
    findPatcher: (tool, key) => /** @type {Attribution | undefined} */ (updatePatchAttributions(tool).get(key)),

    /** Records that a plugin has obtained one of DSH's definitions. @param {any} tool @param {Attribution} accessor */
    trackToolAccess(tool, accessor) {
      const entry = tools.get(tool)
      if (!entry) return void tools.set(tool, { original: readToolMembers(tool), accessor, patchers: new Map() })
      if (entry.accessor.plugin === accessor.plugin) return
      updatePatchAttributions(tool)
      entry.accessor = accessor
    },

    /** @param {string} name @param {any} service */
    observeService(name, service) {
      const chain = listPrototypeChain(service)
      services.push({ name, service, original: readMethods(chain), fields: new Set(Object.keys(service)) })
      // The next run in this process has the same classes.
      for (const prototype of chain.slice(0, -1)) {
        const descriptors = Object.getOwnPropertyDescriptors(prototype)
        addRestorer(() => {
          for (const key of Reflect.ownKeys(prototype)) if (!Object.hasOwn(descriptors, key)) delete prototype[key]
          Object.defineProperties(prototype, descriptors)
        })
      }
    },

    /** @param {typeof import('./report.js').recordObservation} recordObservation */
    recordLeaks(recordObservation) {
      for (const tool of tools.keys()) {
        const name = tools.get(tool)?.original.get('name')
        for (const [key, attribution] of updatePatchAttributions(tool)) {
          recordObservation('patch_left', { what: `\`${key}\` of tool "${name}"` }, attribution)
        }
      }
      for (const { name, service, original, fields } of services) {
        const current = readMethods(listPrototypeChain(service))
        for (const key of listChangedKeys(original, current)) {
          if (isProxyOf(original.get(key), current.get(key))) continue
          const attribution = findFunctionDefinition(current.get(key))
          // A service may assign its own fields, even a callback that a plugin has passed to it.
          const isPatch = fields.has(key) ? attribution && original.has(key) : attribution || original.has(key)
          if (isPatch)
            recordObservation('patch_left', { what: `\`${key}\` of the service "${name}"` }, attribution ?? fallback)
        }
      }
    },
  }
}
