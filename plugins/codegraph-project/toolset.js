// The tool registrations and restrictions on one session's own scope.

/** @param {Dsh.Agent} agent @param {ReturnType<typeof import('./conflicts.js').createConflictDetector>} conflicts */
export function createToolset(agent, conflicts) {
  /** @type {Map<string, {definition: Dsh.Tool, dispose: () => void}>} */
  const registrations = new Map()
  /** @type {Map<string, () => void>} The disposer of each restriction, by tool name. */
  const restrictions = new Map()
  /** @type {string[]} Includes a name that a second instance of this plugin registered first. */
  let ownNames = []

  /** @param {Dsh.Tool[]} definitions */
  function setTools(definitions) {
    ownNames = definitions.map(({ name }) => name)
    for (const [name, { dispose }] of registrations) {
      if (ownNames.includes(name)) continue
      registrations.delete(name)
      dispose()
    }
    for (const definition of definitions) {
      const existing = registrations.get(definition.name)
      // From 0.2.2 on, DSH fails a step's calls to a tool that was registered again during that step.
      if (existing) Object.assign(existing.definition, definition)
      else registrations.set(definition.name, { definition, dispose: agent.ctx.tools.register(definition) })
    }
  }

  function hideConflicts(names = conflicts.findConflicts(agent, ownNames)) {
    for (const name of names) {
      if (restrictions.has(name)) continue
      restrictions.set(name, () => {}) // `restrict` emits `tools/change`, which calls this function again.
      try {
        restrictions.set(name, agent.ctx.tools.restrict({ deny: [name] }))
      } catch {
        // The agent is being disposed, or the tool is on the agent's own scope, where restrictions do not apply.
      }
    }
  }

  function dispose() {
    setTools([])
    for (const removeRestriction of restrictions.values()) removeRestriction()
  }

  return { setTools, hideConflicts, dispose, getOwnNames: () => ownNames }
}
