// Records what plugins register, and which registrations leak after the unload.
import { findPluginCaller } from './attribution.js'
import { interceptMethod, observeResult, wrapFunction } from './intercept.js'
import { record, recordSideEffect } from './report.js'

/**
 * @typedef {import('./attribution.js').Attribution} Attribution
 * @typedef {import('./fibers.js').Effect} Effect
 * @typedef {{kind: string, name?: string, definition?: any, attribution: Attribution, effects: Effect[], isOpen?: boolean}} Registration
 */

/** @type {Record<string, Record<string, string>>} What each method registers, by service. */
const REGISTRATION_KINDS = {
  authorization: { registerFlow: 'authorization flow' },
  commands: { register: 'command' },
  llm: { registerAdapter: 'model adapter' },
  sessionProjections: { register: 'session projection', onChanged: 'projection listener' },
  settings: { register: 'settings namespace' },
  shellEnv: { register: 'shell variables' },
  skills: { register: 'skill', registerProvider: 'skill provider' },
  subagents: { registerProvider: 'subagent provider' },
  systemPrompt: {
    section: 'prompt section',
    context: 'prompt context',
    variable: 'prompt variable',
    tools: 'tool provider',
    suppressRuntimeContext: 'runtime-context suppression',
  },
  tools: {
    register: 'tool',
    restrict: 'tool restriction',
    guard: 'tool guard',
    presentAs: 'tool presentation',
    include: 'tool registry',
  },
  userQuestions: { registerProvider: 'provider' },
  web: { registerSearchProvider: 'search provider', registerFetchProvider: 'fetch provider' },
  webServer: { register: 'route', registerUpgrade: 'route', tapIndex: 'index tap' },
}
/** The methods of any other service that register something, by DSH's naming convention. */
const REGISTRATION_METHOD_PATTERN = /^(register|on)([A-Z]|$)/
/** @type {Record<string, string>} What Cordis's own methods register, by the name in the effect's label. */
const CORDIS_REGISTRATION_KINDS = { on: 'listener for', provide: 'service', accessor: 'accessor' }

/** The names in the first argument of a registering method. @param {any} definition @returns {(string | undefined)[]} */
function listRegisteredNames(definition) {
  if (Array.isArray(definition)) return definition.map(String)
  const name =
    typeof definition === 'string'
      ? definition
      : (definition?.path ?? definition?.name ?? definition?.key ?? definition?.id)
  return [typeof name === 'string' && name ? name : undefined]
}

/** @param {any} object @returns {string[]} */
const listPrototypeChainKeys = (object) =>
  object && object !== Object.prototype
    ? [...Object.getOwnPropertyNames(object), ...listPrototypeChainKeys(Object.getPrototypeOf(object))]
    : []

/** @param {any} ctx */
export function trackRegistrations(ctx) {
  /** @type {Registration[]} */
  const registrations = []
  /** @type {Effect[] | undefined} The effects of the registering method that a plugin is calling. */
  let currentEffects

  /** @param {Registration} registration */
  function addRegistration(registration) {
    const { kind, name, attribution } = registration
    registrations.push(registration)
    if (!name && kind !== 'a child plugin') recordSideEffect(attribution)
    if (name) record('registered', { attribution, kind: kind.replace(/^prompt | for$/, ''), name })
    return registration
  }

  /** @param {string} kind @param {boolean} isUnowned Whether only the returned function undoes it. @returns {import('./intercept.js').Interceptor} */
  const createInterceptor =
    (kind, isUnowned) =>
    (proceed, [definition]) => {
      const attribution = findPluginCaller()
      if (!attribution) return proceed()
      const outerEffects = currentEffects
      /** @type {Effect[]} */
      const effects = (currentEffects = [])
      let result
      try {
        result = proceed()
      } finally {
        currentEffects = outerEffects
      }
      // A listener that the method notifies may create effects too. The method's own is the last to be completed.
      const registrationEffects = effects.slice(-1)
      const isOpen = isUnowned && effects.length === 0 && typeof result === 'function'
      const added = listRegisteredNames(definition).map((name) =>
        addRegistration({ kind, name, definition, attribution, effects: registrationEffects, isOpen }),
      )
      if (!isOpen) return result
      return wrapFunction(result, (dispose) => {
        for (const registration of added) registration.isOpen = false
        return dispose()
      })
    }

  /** A storage domain stays open until its `close` is called. @type {import('./intercept.js').Interceptor} */
  function interceptDomainOpening(proceed, [definition]) {
    const attribution = findPluginCaller()
    const result = proceed()
    if (!attribution) return result
    observeResult(result, ({ isRejected, value: domain }) => {
      if (isRejected) return
      const [name] = listRegisteredNames(definition)
      const registration = addRegistration({ kind: 'open storage unit', name, attribution, effects: [], isOpen: true })
      interceptMethod(domain, 'close', (close, _, receiver) => {
        if (receiver === domain) registration.isOpen = false
        return close()
      })
    })
    return result
  }

  return {
    registrations,

    /** @param {string} name @param {any} service */
    observeService(name, service) {
      for (const key of new Set(listPrototypeChainKeys(service))) {
        const kind = REGISTRATION_KINDS[name]?.[key] ?? (REGISTRATION_METHOD_PATTERN.test(key) && `${name}.${key}()`)
        if (kind) interceptMethod(service, key, createInterceptor(kind, name === 'webServer'))
      }
      if (name === 'storageDomain') interceptMethod(service, 'open', interceptDomainOpening)
    },

    /** @param {Effect} effect */
    addEffect(effect) {
      const { attribution, label } = effect
      if (!attribution) return void currentEffects?.push(effect)
      const [, method, quotedName] = /^ctx\.(\w+)\((".*")?.*\)$/.exec(label) ?? []
      const kind = method === 'plugin' || method === 'use' ? 'a child plugin' : CORDIS_REGISTRATION_KINDS[method]
      const name = quotedName?.slice(1, -1)
      if (kind) addRegistration({ kind, name, attribution, effects: [effect] })
    },

    /** @param {(effect: Effect) => boolean} isLeaked @param {typeof import('./report.js').recordObservation} recordObservation */
    recordLeaks(isLeaked, recordObservation) {
      for (const { kind, name, attribution, effects, isOpen } of registrations) {
        const leakedEffect = effects.find(isLeaked)
        if (!leakedEffect && !isOpen) continue
        const agents = ctx.get('agents')?.list() ?? []
        const agent = agents.find((/** @type {any} */ agent) => agent.ctx.fiber.ctx === leakedEffect?.fiber.ctx)
        const description = `${kind}${name ? ` "${name}"` : ''}${agent ? ` on session ${agent.id}` : ''}`
        recordObservation('registration_left', { what: description }, attribution)
      }
    },
  }
}
