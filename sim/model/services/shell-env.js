// `shellEnv`: the `DSH_*` variables of a shell command, and the plugins that add to them.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */

const VARIABLE_NAME_PATTERN = /^DSH_[A-Z][A-Z0-9_]*$/

/** @param {Helpers} helpers @param {import('../../engine/types.js').Require} require */
export default (helpers, require) => {
  const { assertThat, features, dshHome } = helpers
  const createError = helpers.createCodedErrorFactory('dsh-shell-env', 'ShellEnvError')
  /** The variables that DSH sets, and that no plugin may declare. */
  const builtinVariables = {
    DSH_HOME: dshHome,
    DSH_SHELL: '1',
    DSH_SESSION_ID: undefined,
    ...(features.ReworkedServices && {
      DSH_PROFILE: 'web',
      DSH_PROFILE_DIR: require('node:path').join(dshHome, 'profiles', 'web'),
    }),
    ...(features.InstallVariables && { DSH_INSTALL_DIR: process.cwd(), DSH_NODE_EXECUTABLE: process.execPath }),
  }
  /** @type {Map<string, PluginValue>} */
  const contributors = new Map()

  const list = () =>
    [...contributors.values()]
      .flatMap(({ name, variables }) =>
        Object.keys(variables).map((key) => ({ contributor: name, description: variables[key].description, key })),
      )
      .sort(helpers.compareBy('key'))

  /** @param {PluginValue} contributor */
  function check({ name, variables }) {
    const subject = `bash env contributor "${name}"`
    assertThat(name.trim(), 'bash env contributor name must be non-empty')
    assertThat(!contributors.has(name), `${subject} is already registered`)
    for (const [key, variable] of Object.entries(variables)) {
      assertThat(VARIABLE_NAME_PATTERN.test(key), `${subject} declared invalid key "${key}"`)
      assertThat(!(key in builtinVariables), `${subject} cannot own reserved key "${key}"`)
      assertThat(variable.description.trim(), `${subject} must describe "${key}"`)
      const owner = list().find((row) => row.key === key)?.contributor
      const conflictMessage = `is already owned by contributor "${owner}"; contributor "${name}" cannot also own it`
      assertThat(!owner, `bash env key "${key}" ${conflictMessage}`)
    }
  }

  return {
    dshHome,
    list,

    /** @this {BoundService} @param {PluginValue} contributor */
    register(contributor) {
      check(contributor)
      return helpers.effect(this.ctx, 'shell variables', contributor.name, () => {
        contributors.set(contributor.name, contributor)
        return () => void contributors.delete(contributor.name)
      })
    },

    /** @param {PluginValue} execution */
    collect(execution) {
      const sessionId = execution.agent?.session.header.id
      const values = Object.entries(helpers.omitUndefined({ ...builtinVariables, DSH_SESSION_ID: sessionId }))
      for (const contributor of [...contributors.values()].sort(helpers.compareBy('name'))) {
        const subject = `bash env contributor "${contributor.name}"`
        for (const [key, value] of Object.entries(contributor.resolve(execution))) {
          const isDeclared = Object.hasOwn(contributor.variables, key)
          if (!isDeclared || typeof value !== 'string') {
            const problem = isDeclared ? 'a non-string value for' : 'undeclared key'
            throw createError('SHELL_ENV_CONTRIBUTION_INVALID', `${subject} returned ${problem} "${key}"`)
          }
          values.push([key, value])
        }
      }
      return Object.freeze(Object.fromEntries(values.sort(helpers.compareBy('0'))))
    },
  }
}
