// Records a plugin's read of a member that an earlier DSH had and the running one lacks.
import { readFileSync } from 'node:fs'
import { findPluginCaller } from './attribution.js'
import { readPackageSource } from './bundles.js'
import { interceptMethod, unwrapService } from './intercept.js'
import { listDshPackages } from './modules.js'
import { recordObservation } from './report.js'

/**
 * The names that earlier hosts had, which `real/removed.rs` takes from their catalogues.
 * `members` is by the name of a service or of another kind of
 * object. If `isExact`, the running DSH is known to lack them all.
 * @type {{isExact: boolean, members: Record<string, string[] | undefined>, events: string[], services: string[]}}
 */
const candidates = JSON.parse(readFileSync(`${import.meta.dirname}/removal-candidates.json`, 'utf8'))

/** Cordis has no list of events, so an unknown DSH lacks one if its code does not name it. @param {string} event */
export function isRemovedEvent(event) {
  if (!candidates.events.includes(event)) return false
  const eventLiteralPattern = new RegExp(`["']${RegExp.escape(event)}["']`)
  return candidates.isExact || !listDshPackages().some((name) => eventLiteralPattern.test(readPackageSource(name)))
}

/** Whether an earlier host had `service`, which the running DSH lacks. @param {string} service */
export const isRemovedService = (service) => candidates.services.includes(service)

/** @type {WeakSet<object>} */
const observedObjects = new WeakSet()

/** @param {string} owner @param {string} key */
function recordRemovedMemberRead(owner, key) {
  const attribution = findPluginCaller()
  if (attribution) recordObservation('removed_read', { member: `${owner}.${key}` }, attribution)
}

/**
 * Inserts an empty proxy in the prototype chain of `object`. Only the read of a missing member reaches it, so `in`, `typeof`
 * and enumeration are unchanged.
 * @param {string} owner A key of `candidates.members`. @param {any} object
 */
export function observeMissingMembers(owner, object) {
  const members = candidates.members[owner]
  if (!(object instanceof Object) || !members?.some((key) => !(key in object))) return
  const prototype = Object.getPrototypeOf(object)
  const child = prototype === Object.prototype ? object : prototype
  if (observedObjects.has(object) || observedObjects.has(child)) return
  observedObjects.add(child)
  const observer = new Proxy(Object.create(Object.getPrototypeOf(child)), {
    get(target, key, receiver) {
      if (typeof key === 'string' && members.includes(key) && !(key in target)) recordRemovedMemberRead(owner, key)
      return Reflect.get(target, key, receiver)
    },
  })
  Reflect.setPrototypeOf(child, observer)
}

/** Observes the objects that are not services. @param {any} ctx */
export function observeRemovedApiReads(ctx) {
  ctx.on('internal/dispatch', (/** @type {string} */ _, /** @type {unknown} */ event, /** @type {any[]} */ [first]) => {
    if (event === 'session/created') observeMissingMembers('session', first)
    if (event === 'agent/created') observeMissingMembers('session', first?.agent?.session)
    if (event === 'system-prompt/assemble') observeMissingMembers('assembly', first)
  })
  // A context throws on the read of a property that it lacks.
  interceptMethod(unwrapService(ctx.events), 'waterfall', (proceed, [event, , key]) => {
    if (event !== 'internal/get' || !candidates.members.ctx?.includes(key)) return proceed()
    try {
      return proceed()
    } catch (error) {
      recordRemovedMemberRead('ctx', key)
      throw error
    }
  })
}
