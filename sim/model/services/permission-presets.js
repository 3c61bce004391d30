// `permissionPresets`: named pairs of a sandbox mode and an approval policy.

/** @import { PluginValue, Helpers } from './helpers.js' */

/** @type {Record<string, { sandbox: string, approval: string }>} */
const PERMISSION_PRESETS = {
  'read-only': { sandbox: 'read-only', approval: 'ask' },
  'workspace-write': { sandbox: 'workspace-write', approval: 'ask' },
  'danger-full-access': { sandbox: 'danger-full-access', approval: 'never' },
}

/** @param {Helpers} helpers */
export default (helpers) => {
  const names = Object.keys(PERMISSION_PRESETS)
  const defaultPreset = process.env.DSH_PERMISSION_MODE ?? 'workspace-write'

  /** @param {string} name */
  function resolve(name) {
    helpers.assertThat(names.includes(name), `permission: unknown preset "${name}" (known: ${names.join(', ')})`)
    return PERMISSION_PRESETS[name]
  }

  /** @param {PluginValue[]} events */
  function getEffectiveSettings(events) {
    const settings = { ...resolve(defaultPreset) }
    for (const { type, data } of events) {
      if (type === 'sandbox/mode') settings.sandbox = data.mode
      if (type === 'approval/policy') settings.approval = data.policy
    }
    return settings
  }

  /** @param {PluginValue[]} events */
  function current(events) {
    const { sandbox, approval } = getEffectiveSettings(events)
    return PERMISSION_PRESETS[sandbox]?.approval === approval ? sandbox : 'custom'
  }

  return {
    names,
    defaultPreset,
    resolve,

    /** @param {PluginValue} subject A session, or before 0.2 its events. */
    current(subject) {
      return current(helpers.features.ReworkedServices ? helpers.getEvents(subject) : subject)
    },

    /** @param {string} name */
    optionOf(name) {
      const description = 'Current sandbox and approval settings do not match a preset.'
      return name === 'custom' ? { value: name, name: 'Custom', description } : resolve(name) && { value: name, name }
    },

    /** @param {PluginValue} session @param {string} name */
    set(session, name) {
      const [requested, previous] = [resolve(name), getEffectiveSettings(helpers.getEvents(session))]
      if (current(helpers.getEvents(session)) !== name) session.append('permission/preset', { preset: name })
      if (requested.sandbox !== previous.sandbox) session.append('sandbox/mode', { mode: requested.sandbox })
      if (requested.approval !== previous.approval) session.append('approval/policy', { policy: requested.approval })
    },
  }
}
