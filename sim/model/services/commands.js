// `commands`: slash commands.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */

const NAME = /^[a-z][a-z0-9_-]*$/u
const COMMAND_LINE_PATTERN = /^\/([a-z][a-z0-9_-]*)($|[\t\n\r ].*)/su

/** @param {Helpers} helpers */
export default (helpers) => {
  const { omitUndefined } = helpers
  const assertThat = (/** @type {unknown} */ condition, /** @type {string} */ message) =>
    helpers.assertThat(condition, message, TypeError)
  const commands = new helpers.Layers('command', () => helpers.emitIsolated('commands/change'))
  const getVisibleCommands = (/** @type {PluginValue} */ agent) =>
    new Map(
      commands
        .getVisibleLayers(agent)
        .flat()
        .map((command) => [command.name, command]),
    )
  const attachmentFlagKey = helpers.features.ReworkedServices ? 'attachments' : 'images'
  let commandCount = 0

  /** @param {PluginValue} definition */
  function validateDefinition({ definitionId, name, description, input, recordInput, handler }) {
    assertThat(NAME.test(name), `command name "${name}" must match ${NAME}`)
    assertThat(typeof description === 'string', `command "${name}" description must be a string`)
    assertThat(description.trim(), `command "${name}" description must not be empty`)
    assertThat(typeof handler === 'function', `command "${name}" handler must be a function`)
    if (input !== undefined) {
      assertThat(typeof input?.hint === 'string', `command "${name}" input hint must be a string`)
      assertThat(input.hint.trim(), `command "${name}" input hint must not be empty`)
      assertThat(
        [undefined, true, false].includes(input[attachmentFlagKey]),
        `command "${name}" input ${attachmentFlagKey} flag must be a boolean`,
      )
      input = Object.freeze(
        omitUndefined({ hint: input.hint, [attachmentFlagKey]: input[attachmentFlagKey] || undefined }),
      )
    }
    if (!helpers.features.ReworkedServices) definitionId = undefined
    return Object.freeze(omitUndefined({ definitionId, name, description, input, recordInput, handler }))
  }

  /** @param {string} name @param {PluginValue} result */
  function validateResult(name, result) {
    const formatError = (/** @type {string} */ text) => `command "${name}" ${text}`
    assertThat(
      result && typeof result === 'object' && 'kind' in result,
      formatError('handler must return a CommandResult'),
    )
    const { kind, text, sourceEventSeq } = result
    if (kind === 'error') {
      assertThat(typeof text === 'string' && text.trim(), formatError('error text must be a non-empty string'))
      return { kind, text }
    }
    assertThat(kind === 'success', formatError(`returned unknown result kind "${String(kind)}"`))
    assertThat(
      text === undefined || typeof text === 'string',
      formatError('success text must be a string when supplied'),
    )
    assertThat(
      sourceEventSeq === undefined || (Number.isSafeInteger(sourceEventSeq) && sourceEventSeq >= 0),
      formatError('success sourceEventSeq must be a non-negative safe integer when supplied'),
    )
    return omitUndefined({ kind, text, sourceEventSeq })
  }

  return {
    /** @this {BoundService} @param {PluginValue} definition */
    register(definition) {
      const command = validateDefinition(definition)
      const scopeDescription = helpers.scopeOf(this.ctx)
        ? 'in this scope'
        : "(for a per-agent variant, mount a command-injected plugin under that agent's `agent.ctx`)"
      helpers.assertThat(
        !commands.has(this.ctx, command.name),
        `command "${command.name}" is already registered ${scopeDescription}`,
      )
      return commands.add(this.ctx, command.name, command)
    },

    /** @param {PluginValue} agent */
    list(agent) {
      const commandDescriptors = [...getVisibleCommands(agent).values()].map(
        ({ definitionId, name, description, input }) => ({
          definitionId,
          name,
          description,
          input,
        }),
      )
      return Object.freeze(
        commandDescriptors.map((command) => Object.freeze(omitUndefined(command))).sort(helpers.compareBy('name')),
      )
    },

    /** @param {PluginValue} agent @param {string} name */
    find: (agent, name) => getVisibleCommands(agent).get(name),

    /** @param {PluginValue} agent @param {string} line @param {unknown[]} images @param {AbortSignal} signal */
    async execute(agent, line, images, signal) {
      const [, name, rawInput] = COMMAND_LINE_PATTERN.exec(line) ?? []
      const command = getVisibleCommands(agent).get(name)
      if (!command) return undefined
      const abort = () => {
        const { reason } = signal
        throw reason instanceof Error ? reason : new Error(typeof reason === 'string' ? reason : 'command aborted')
      }
      if (signal.aborted) abort()
      if (images.length > 0) helpers.reportUnsupported(`commands.execute with ${attachmentFlagKey}`)
      const commandId = `cmd-00000000-${++commandCount}`
      const args = command.recordInput === false ? undefined : rawInput
      agent.session.append('command/run', omitUndefined({ commandId, name, args, source: { kind: 'user' } }))
      let result
      try {
        const invocation = Object.freeze({ commandId, agent, rawInput, attachments: Object.freeze([]), signal })
        result = validateResult(name, await helpers.raceWithAbort(command.handler(invocation), signal, abort))
      } catch (thrown) {
        const error =
          thrown instanceof Error ? thrown : new Error(`command handler rejected with a non-Error value: ${thrown}`)
        agent.session.append('command/done', { commandId, kind: 'error', text: error.message })
        throw error
      }
      agent.session.append('command/done', { commandId, ...result })
      return Object.freeze({ commandId, result: Object.freeze(result) })
    },
  }
}
