// `skills`: those that plugins register or provide. Skill files on disk are not read.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */

const NAME = /^[a-z0-9]+(?:-[a-z0-9]+)*$/
const RUNTIME_PROVIDER_NAME = 'runtime'
const RUNTIME_SKILL_RANK = 250

/** @param {Helpers} helpers */
export default (helpers) => {
  const { assertThat } = helpers
  const createError = helpers.createCodedErrorFactory('dsh-skill', 'SkillError')
  const changed = () => helpers.emitIsolated('skills/change')
  const [skills, providers] = [new helpers.Layers('skill', changed), new helpers.Layers('skill provider', changed)]
  const runtime = { get: (/** @type {PluginValue} */ candidate) => candidate.locator }

  /** @param {unknown} condition @param {string} message @param {ErrorConstructor} [Class] */
  function assertValid(condition, message, Class) {
    if (!condition) throw createError('SKILL_INVALID_DEFINITION', message, Class)
  }

  /** @param {PluginValue} invocation @param {string} subject */
  function checkInvocation(invocation, subject) {
    if (invocation === undefined) return
    const isObject = typeof invocation === 'object' && invocation !== null && !Array.isArray(invocation)
    assertValid(isObject, `${subject} with a non-object invocation policy`, TypeError)
    for (const key of ['modelInvocable', 'userInvocable']) {
      assertValid(typeof invocation[key] === 'boolean', `${subject} with a non-boolean invocation.${key}`, TypeError)
    }
  }

  /** Returns the first key of `skill` whose value is not a string. @param {PluginValue} skill @param {string[]} required */
  function findNonStringKey(skill, ...required) {
    const presentKeys = ['whenToUse', 'path'].filter((key) => skill[key] !== undefined)
    return ['description', 'source', 'provider', ...required, ...presentKeys].find(
      (key) => typeof skill[key] !== 'string',
    )
  }

  /** @param {PluginValue} candidate @param {string} provider */
  function checkCandidate(candidate, provider) {
    const [prefix, { name }] = [`skill provider "${provider}" returned`, candidate]
    const [subject, invalidKey] = [`${prefix} skill "${name}"`, findNonStringKey(candidate)]
    assertValid(typeof name === 'string', `${prefix} a non-string skill name`, TypeError)
    assertValid(NAME.test(name), `${prefix} invalid skill name "${name}"`)
    assertValid(!invalidKey, `${subject} with a non-string ${invalidKey}`, TypeError)
    assertValid(candidate.description, `${subject} without a description`)
    checkInvocation(candidate.invocation, subject)
    assertValid(Number.isFinite(candidate.rank), `${subject} with an invalid rank`)
    assertValid(candidate.provider === provider, `${subject} for provider "${candidate.provider}"`)
  }

  /** `undefined` for a provider that failed. @param {PluginValue} provider @param {PluginValue} options */
  async function listCandidates(provider, options) {
    let listed
    try {
      listed = await helpers.raceWithAbort(provider.list(options), options.signal, () => undefined)
    } catch (error) {
      return helpers.recordCaughtError(`the skill provider "${provider.name}"`, error)
    }
    options.signal?.throwIfAborted()
    const found = listed === undefined || Array.isArray(listed) ? { candidates: listed ?? [], complete: true } : listed
    assertValid(
      Array.isArray(found?.candidates) && typeof found.complete === 'boolean',
      `skill provider "${provider.name}" list() must return an array or { candidates, complete } observation`,
      TypeError,
    )
    for (const candidate of found.candidates) checkCandidate(candidate, provider.name)
    return found
  }

  /** Selects for each name the nearest layer, then the lowest rank. @param {PluginValue} options */
  async function collect(options) {
    options.signal?.throwIfAborted()
    const [selected, registered] = [new Map(), skills.getVisibleLayers(options.scope)]
    let complete = true
    for (const [depth, layer] of providers.getVisibleLayers(options.scope).entries()) {
      const entries = registered[depth].map((skill) => [
        { ...skill, rank: RUNTIME_SKILL_RANK, locator: skill },
        runtime,
      ])
      for (const provider of layer) {
        const found = await listCandidates(provider, options)
        complete &&= found?.complete === true
        for (const candidate of found?.candidates ?? []) entries.push([candidate, provider])
      }
      for (const entry of entries.sort(([a], [b]) => a.rank - b.rank).reverse()) selected.set(entry[0].name, entry)
    }
    return { selected, complete }
  }

  async function snapshot(options = {}) {
    const { selected, complete } = await collect(options)
    const summaries = [...selected.values()].map(([{ name, description, whenToUse, invocation, ...rest }]) => {
      const { source, provider, resourceBase } = rest
      const path = helpers.features.ReworkedServices ? rest.path : undefined
      return helpers.omitUndefined({ name, path, description, whenToUse, invocation, source, provider, resourceBase })
    })
    return { skills: summaries.sort(helpers.compareBy('name')), complete }
  }

  return {
    snapshot,
    list: async (options = {}) => (await snapshot(options)).skills,

    /** @param {string} name */
    async get(name, options = {}) {
      const [candidate, provider] = (NAME.test(name) && (await collect(options)).selected.get(name)) || []
      const skill = await provider?.get(candidate, options)
      if (skill === undefined) return undefined
      const invalidKey = findNonStringKey(skill, 'content')
      assertValid(!invalidKey, `loaded skill "${skill.name}" ${invalidKey} must be a string`, TypeError)
      checkInvocation(skill.invocation, `loaded skill "${skill.name}"`)
      return skill.name === name ? skill : undefined
    },

    /** @this {BoundService} @param {PluginValue} skill */
    register(skill) {
      const { name } = skill
      assertValid(NAME.test(name), `invalid skill name "${name}"`)
      assertValid(skill.description.length > 0, `skill "${name}" requires a description`)
      checkInvocation(skill.invocation, `runtime skill "${name}"`)
      if (skills.has(this.ctx, name)) {
        this.ctx.logger.warn(`runtime skill "${name}" ignored because it is already registered`)
        return () => {}
      }
      const invocation = skill.invocation ?? { modelInvocable: true, userInvocable: true }
      return skills.add(this.ctx, name, { ...skill, invocation, provider: skill.provider ?? RUNTIME_PROVIDER_NAME })
    },

    /** @this {BoundService} @param {(control: object) => PluginValue} create */
    registerProvider(create) {
      const controller = new AbortController()
      let isProviderRegistered = false
      try {
        const provider = create({
          signal: controller.signal,
          invalidate: () => void (isProviderRegistered && changed()),
        })
        const [{ name }, where] = [provider, helpers.scopeOf(this.ctx) ? ' in this scope' : '']
        assertThat(
          name !== RUNTIME_PROVIDER_NAME,
          `"${RUNTIME_PROVIDER_NAME}" is reserved for runtime skill registrations`,
        )
        assertThat(!providers.has(this.ctx, name), `a skill provider named "${name}" is already registered${where}`)
        isProviderRegistered = true
        return providers.add(this.ctx, name, provider, () => {
          isProviderRegistered = false
          controller.abort(new Error(`skill provider "${name}" disposed`))
        })
      } catch (error) {
        controller.abort(error)
        throw error
      }
    },
  }
}
