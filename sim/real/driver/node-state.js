// Finds what plugins leave in Node's own state: patched globals and modules, variables and `process` listeners.
import { findFunctionDefinition, findPluginCaller, isLibraryFunction } from './attribution.js'
import { isBoundCopyOfFunction } from './patches.js'

/**
 * @typedef {import('./attribution.js').Attribution} Attribution
 * @typedef {{kind: string, fields: object, attribution: Attribution}} Leak
 */

const SCANNED_GLOBAL_NAMES =
  'Array Date Error Function JSON Map Math Number Object Promise RegExp Set String console performance'.split(' ')
const SCANNED_MODULE_NAMES =
  'buffer child_process crypto events fs http https module net os path process stream timers url util'.split(' ')
/** The members of a global or a module whose own members are compared too. */
const SCANNED_NESTED_MEMBERS = ['promises', 'prototype', 'stderr', 'stdout']

/** @returns {[prefix: string, object: any][]} */
function listScannedObjects() {
  /** @type {[string, any][]} */
  const roots = [
    ...SCANNED_GLOBAL_NAMES.map((name) => /** @type {[string, any]} */ ([name, Reflect.get(globalThis, name)])),
    ...SCANNED_MODULE_NAMES.map((name) => /** @type {[string, any]} */ ([name, process.getBuiltinModule(name)])),
  ]
  /** @type {[string, any][]} */
  const objects = [['', globalThis]]
  for (const [name, object] of roots) {
    objects.push([`${name}.`, object])
    for (const key of SCANNED_NESTED_MEMBERS)
      if (object[key] instanceof Object) objects.push([`${name}.${key}.`, object[key]])
  }
  return objects
}

/** Call it after DSH has started, and before any plugin loads. @param {Attribution} fallback For a change whose plugin is unknown. */
export function trackNodeState(fallback) {
  const snapshots = listScannedObjects().map(([prefix, object]) => ({
    prefix,
    object,
    original: Object.getOwnPropertyDescriptors(object),
  }))
  const originalEnv = { ...process.env }
  /** @type {{event: any, listener: any, attribution: Attribution}[]} */
  const listeners = []
  /** @param {any} event @param {any} listener */
  function trackListener(event, listener) {
    const attribution = findPluginCaller()
    if (attribution) listeners.push({ event, listener, attribution })
  }
  process.on('newListener', trackListener)

  function listMonkeyPatches() {
    const patches = []
    for (const { prefix, object, original } of snapshots) {
      for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(object))) {
        const descriptor = Object.hasOwn(original, key) ? original[key] : undefined
        if (
          typeof value !== 'function' ||
          value === descriptor?.value ||
          isBoundCopyOfFunction(descriptor?.value, value)
        )
          continue
        // Node adds members on first use. A library installs its patches once, and the plugin cannot remove them.
        const attribution =
          findFunctionDefinition(value) ?? (descriptor?.value && !isLibraryFunction(value) && fallback)
        if (attribution) patches.push({ name: prefix + key, attribution, object, key, descriptor })
      }
    }
    return patches
  }

  return {
    /** @returns {Leak[]} */
    listLeaks() {
      const variables = Object.keys({ ...originalEnv, ...process.env })
        .filter((name) => process.env[name] !== originalEnv[name])
        .map((name) => ({ name: `process.env.${name}`, attribution: fallback }))
      const leakedListeners = listeners.filter(
        ({ event, listener }) =>
          process.listeners(event).includes(listener) &&
          (findFunctionDefinition(listener) || !isLibraryFunction(listener)),
      )
      return [
        ...[...listMonkeyPatches(), ...variables].map(({ name, attribution }) => ({
          kind: 'patch_left',
          fields: { what: `\`${name}\`` },
          attribution,
        })),
        ...leakedListeners.map(({ event, attribution }) => ({
          kind: 'registration_left',
          fields: { what: `listener for "${String(event)}" on process` },
          attribution,
        })),
      ]
    },

    /** Undoes the plugins' changes, so that the process can take another run. */
    restore() {
      for (const { object, key, descriptor } of listMonkeyPatches()) {
        if (descriptor) Reflect.defineProperty(object, key, descriptor)
        else Reflect.deleteProperty(object, key)
      }
      process.off('newListener', trackListener)
      for (const { event, listener } of listeners) process.off(event, listener)
    },
  }
}
