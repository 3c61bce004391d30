# For each numbered requirement of docs/plugins.md: changes that break it, and the scenario that must then fail.
parallel-search:
  1:
    - file: index.js
      old: Reflect.set(tool, DECLARATION, () => true)
      new: "agent.ctx.effect(() => ctx.effect(() => agent.ctx.tools.register({ ...tool, [DECLARATION]: () => true })))"
      scenario: spill-survival/spill-survives
  2:
    - {file: index.js, old: ".get(toolName, agent)", new: .get(toolName), scenario: parallel-grep/parallel-grep}
    - {file: index.js, old: "if (isLoaded) markSearchTools(agent)", new: "", scenario: parallel-grep/global-layout}
    - file: index.js
      old: "'agent/pre-step',\n    async ({ agent }, next) => {\n      const decision = await next()"
      new: "'agent/created',\n    ({ agent }) => {\n      const decision = undefined"
      scenario: parallel-grep/preset-switch
  3:
    - {file: index.js, old: "'glob']", new: "'glob', 'edit']", scenario: edit-barrier/edit-barrier}
    - {file: index.js, old: "'glob']", new: "'glob', 'write']", scenario: edit-barrier/write-barrier}
    - {file: index.js, old: "'glob']", new: "'glob', 'bash']", scenario: edit-barrier/bash-barrier}
  4:
    - {file: index.js, old: "!tool || ", new: "", scenario: parallel-grep/minimal-preset}
    - {file: index.js, old: "!tool || ", new: "", scenario: parallel-grep/mixed-presets}
  5:
    - {file: index.js, old: "tool[DECLARATION] !== undefined || ", new: "", scenario: parallel-grep/declared-exclusive}
    - {file: index.js, old: frozenTools.add(tool), new: "", scenario: parallel-grep/frozen}
  6:
    - {file: index.js, old: "originalDescriptors.set(tool, descriptor)", new: "", scenario: parallel-grep/reload}

codegraph-project:
  1:
    - {file: discover.js, old: ".endsWith('.db')", new: ".includes('.db')", scenario: discovery/needs-a-database}
  2:
    - {file: discover.js, old: ")) break", new: ")?.isDirectory()) break", scenario: discovery/git-boundary}
  3:
    - {file: discover.js, old: "dir !== home && ", new: "", scenario: discovery/home}
    - {file: discover.js, old: "dir !== dirname(dir); dir = dirname(dir)", new: "dir; dir = dir !== dirname(dir) && dirname(dir)", scenario: discovery/root}
  4:
    - {file: discover.js, old: "  return readdirSync", new: "  try { readdirSync(directory) } catch { return false }\n  return readdirSync", scenario: discovery/unreadable}
  5:
    - {file: discover.js, old: realpathSync.native(cwd), new: cwd, scenario: discovery/symlink}
    - {file: discover.js, old: realpathSync.native(cwd), new: realpathSync(cwd), scenario: discovery/letter-case}
    - {file: session.js, old: dshSession.header.cwd !== undefined, new: "true", scenario: discovery/no-directory}
  6:
    - {file: toolset.js, old: agent.ctx.tools.register, new: "agent.ctx.root.get('tools').register", scenario: server-tools/own-project}
    - {file: tools.js, old: "{1,64}", new: "+", scenario: server-tools/sanitized-names}
  7:
    - {file: index.js, old: await session.waitForFirstStart(context.signal), new: "", scenario: server-tools/own-project}
    - {file: index.js, old: return systemPrompt.assemble(context), new: return result, scenario: index-deletion/init}
    - {file: session.js, old: "beginMessage() {\n    resolveProject()", new: "beginMessage() {", scenario: index-deletion/deleted}
    - {file: index.js, old: "DIRECTORY_EVENTS.includes(event.type)", new: "false", scenario: cd-mid-session/starts-server-immediately}
  8:
    - {file: session.js, old: "? service.get(dshSession) :", new: "? dshSession.header.cwd :", scenario: cd-mid-session/same-step}
    - {file: session.js, old: "resolveProject() // A server", new: "// A server", scenario: index-deletion/deleted-before-the-call}
    - {file: session.js, old: "if (!tools) return", new: "if (!tools) return toolset.setTools([])", scenario: cd-mid-session/during-model-request}
    - {file: toolset.js, old: "Object.assign(existing.definition, definition)", new: ";", scenario: cd-mid-session/description-follows}
  9:
    - {file: tools.js, old: delete parameters.properties.projectPath, new: "", scenario: server-tools/project-path-refused}
    - {file: tools.js, old: "'projectPath' in args", new: "false", scenario: server-tools/project-path-refused}
    - {file: tools.js, old: "!allowOtherProjects && ", new: "", scenario: server-tools/project-path-allowed}
  10:
    - {file: tools.js, old: "tool.annotations?.readOnlyHint === true", new: "true", scenario: server-tools/read-only}
    - {file: tools.js, old: "tool.annotations?.readOnlyHint === true", new: "false", scenario: server-tools/read-only}
    - {file: toolset.js, old: "agent.ctx.tools.restrict({ deny: [name] })", new: "() => {}", scenario: server-tools/global-server}
    - {file: conflicts.js, old: hasWarned = true, new: "", scenario: server-tools/global-server}
    - {file: index.js, old: "return session && ", new: "return void ", scenario: server-tools/conflict-in-preset-mid-turn}
  11:
    - {file: index.js, old: "projects.get(root) ?? ", new: "", scenario: sharing/arrives-mid-handshake}
    - {file: project.js, old: "listeners.size === 0 && ", new: "", scenario: sharing/first-closes-first}
    - {file: project.js, old: "listeners.size === 0 && ", new: "listeners.size === 0 && !pendingOperation && ", scenario: sharing/last-leaves-mid-handshake}
    - {file: project.js, old: ctx.logger.debug, new: String, scenario: sharing/first-closes-first}
    - {file: server.js, old: "DSH_CODEGRAPH_PROJECT: root", new: "", scenario: sharing/command-line}
    - {file: server.js, old: "child.stdin?.end()", new: "", scenario: sharing/stdin-closes-first}
    - {file: server.js, old: child.terminate(), new: "", scenario: sharing/ignores-stop-requests}
  12:
    - {file: rpc.js, old: response.reject(error), new: response, scenario: failing-calls/crash}
    - {file: project.js, old: "server?.isAlive()", new: server, scenario: failing-calls/new-session-after-crash}
    - {file: rpc.js, old: "(response.promise, signal)", new: (response.promise), scenario: failing-calls/cancel}
    - {file: tools.js, old: "timeoutMs: toolCallTimeoutMs,", new: "", scenario: failing-calls/timeout}
    - file: rpc.js
      old: "stdout?.setEncoding('utf8')"
      new: "const on = stdout.on.bind(stdout); stdout.on = (event, listener) => on(event, (bytes) => listener(String(bytes)))"
      scenario: failing-calls/chunks
  13:
    - {file: project.js, old: if (failedAgain) return, new: "", scenario: startup-failure/startup-failure-dedupe}
    - {file: server.js, old: "exit code ${exitCode}", new: an error, scenario: startup-failure/once-per-project}
    - {file: server.js, old: "; its stderr ends: ${stderr}", new: "", scenario: startup-failure/long-stderr}
    - {file: project.js, old: failed && failure, new: failed && tools, scenario: startup-failure/recovery}
    - {file: project.js, old: "< settings.watchIntervalMs", new: "< 0", scenario: startup-failure/retry-timing}
    - {file: project.js, old: "(tools ? undefined : pendingOperation)", new: pendingOperation, scenario: startup-failure/handshake-timeout}
  14:
    - {file: index.js, old: "of ctx.agents.list())", new: "of [])", scenario: lifecycle/load-serves-open-sessions}
    - {file: index.js, old: disposers.add(dispose), new: "", scenario: lifecycle/unload}
    - {file: index.js, old: "ctx.on('session/event'", new: "ctx.root.on('session/event'", scenario: lifecycle/cd-after-unload}
  15:
    - {file: command.js, old: ".cmd$/i", new: ".none$/i", scenario: windows/global-install}
    - {file: command.js, old: "codegraphBin: ${quoteYaml(node)}", new: "", scenario: windows/unknown-layout}
    - {file: command.js, old: ", '--max-semi-space-size=16'", new: "", scenario: windows/global-install}
  16:
    - {file: server.js, old: "page.nextCursor ?? ", new: "", scenario: protocol/pagination}
    - {file: server.js, old: onToolsChange(tools), new: ";", scenario: protocol/list-changed}
    - {file: rpc.js, old: "{ id, error: METHOD_NOT_FOUND }", new: "{ id, result: {} }", scenario: protocol/server-requests}
    - {file: rpc.js, old: "method === 'ping'", new: "false", scenario: protocol/server-requests}
    - {file: server.js, old: "!PROTOCOL_VERSIONS.includes(protocolVersion)", new: "false", scenario: protocol/unsupported-version}
    - {file: server.js, old: ", '2024-11-05']", new: "]", scenario: protocol/oldest-version}
  17:
    - {file: index.js, old: "missingApis.length > 0", new: "false", scenario: faults/missing-api}
    - {file: faults.js, old: "missingApis.push('tools.getAll')", new: ";", scenario: faults/missing-tool-list}
    - {file: index.js, old: "catchErrors(() => attachAgent(agent))\n    await", new: "attachAgent(agent)\n    await", scenario: faults/listener-throws}
    - {file: index.js, old: "isHiding = true\n    catchErrors(", new: "isHiding = true\n    ;((action) => action())(", scenario: faults/listener-throws}
    - {file: faults.js, old: loggedMessages.add(message), new: "", scenario: faults/listener-throws}
