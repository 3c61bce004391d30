# Systematic mutants that no scenario detects: by file, then by reason. `[old => new]` marks the change.
parallel-search/index.js:
  No modelled host has `getRegistration`. `ptc/undeclared-grep` fails on a real DSH:
    - "const tool = [ctx.tools.getRegistration => false] ? ctx.tools.getRegistration(toolName, agent) : ctx.tools.get(toolName, agent)"

codegraph-project/conflicts.js:
  No modelled host has `getAll`, `getRegistration`, `exec.definition` or the `ptc` preset:
    - "const listed = [tools.getAll => false] ? tools.getAll(agent) : tools.schemas(agent)"
    - "[knownNames.add(name) => ;]"
    - "for (const name of ownNames) [knownNames.add(name) => ;]"
    - "if (!name.startsWith(prefix) || ownNames.includes(name) || !([definition ?? ctx.tools.get(name, agent) => ctx.tools.get(name, agent)])) return"

codegraph-project/faults.js:
  No modelled host has `getAll`:
    - "if (typeof ([ctx.tools.getAll ?? ctx.tools.schemas => ctx.tools.schemas]) !== 'function') missingApis.push('tools.getAll')"

codegraph-project/index.js:
  It only frees memory, because DSH emits no event for a closed session:
    - "[sessions.delete(agent.session) => ;]"
    - "[disposers.delete(dispose) => ;]"
  It requires a load between a session's listing and its `agent/created`, where no step can run:
    - "if ([!isLoaded || sessions.has(agent.session) => !isLoaded]) return"
  The result is the same, but each session's restriction would start one more nested pass over all sessions:
    - "if ([isHiding => false]) return"
    - "[isHiding = true => ;]"
    - "isHiding = [true => false]"
  The result is the same, but every change of tools would iterate over all sessions:
    - "if ([names.length > 0 => true]) for (const session of sessions.values()) session.toolset.hideConflicts(names)"
    - "if ([names.length > 0 => names.length >= 0]) for (const session of sessions.values()) session.toolset.hideConflicts(names)"
  The model detects a deleted directory synchronously, and DSH needs I/O:
    - "const result = [await next() => next()]"

codegraph-project/project.js:
  It requires a stop and a new start in the few microtasks before the previous ping is rejected:
    - "if ([target === server => true]) pendingOperation = undefined"

codegraph-project/rpc.js:
  It only frees memory, because an id is never reused:
    - "[pending.delete(id) => ;]"
  It is for the type check, because `split` never returns an empty array:
    - "partialLine = [lines.pop() ?? '' => lines.pop()]"

codegraph-project/server.js:
  It is for the type check, because a handshake with no `stopReason` has returned its tools:
    - "return [stopReason ?? (await handshake) ?? [] => stopReason ?? (await handshake)]"
    - "return stopReason ?? ([await handshake => handshake]) ?? []"
  Only a ping or a list update can be sent to a stopped server, and no session waits for their result indefinitely:
    - "[stopReason || !connection => false] ? Promise.reject(stopReason) : connection.sendRequest(method, params, signal)"
    - "[stopReason || !connection => stopReason] ? Promise.reject(stopReason) : connection.sendRequest(method, params, signal)"
    - "[stopReason || !connection => !connection] ? Promise.reject(stopReason) : connection.sendRequest(method, params, signal)"

codegraph-project/session.js:
  The first message resets it before any step reads it:
    - "const session = { isStale: [false => true], toolset, resolveProject, beginMessage, beginStep, waitForFirstStart, close }"
  They differ only if DSH's `defaultDirectory` is configured or absent, which a scenario cannot set up:
    - "hasDirectory ||= service.get(dshSession) !== ([service.defaultDirectory ?? process.cwd() => service.defaultDirectory])"
    - "hasDirectory ||= service.get(dshSession) !== ([service.defaultDirectory ?? process.cwd() => process.cwd()])"
  It is for the type check, because `findProject` also returns undefined for an undefined directory:
    - "const root = [cwd && findProject(cwd) => findProject(cwd)]"
  DSH never calls a closed session's tool. This is for another plugin that holds a reference to a definition:
    - "if ([isClosed => false]) return"
    - "[isClosed = true => ;]"
    - "isClosed = [true => false]"
    - "[project = undefined => ;]"
