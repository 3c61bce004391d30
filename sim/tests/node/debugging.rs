//! `run --inspect`, and console output on the real DSH.

use crate::project::{BINARY, CommandOutput, Project};

const PLUGIN: &str = "interface Unused {
  a: string
}

export async function apply() {
  const answer: number = 42
  debugger
  console.warn('answer: %d', answer)
}
";

const SCENARIO: &str = "plugins: [./plugin.mts]\nsteps: [expect: {logs: {is: 'answer: 42', level: warn}}]";

/// Attaches, stays paused for longer than `--timeout`, and prints the URL, the paused line and a local variable.
const DEBUGGER_CLIENT: &str = r"
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { SourceMap } from 'node:module'
import { createInterface } from 'node:readline'

const child = spawn(process.argv[2], 'run s.yaml --real --inspect=0 --timeout 1'.split(' '), { stdio: ['ignore', 2, 'pipe'] })
child.on('exit', (code) => process.exit(code))
const [line] = await once(createInterface({ input: child.stderr }), 'line')
const url = line.split(' ').at(-1)
const socket = new WebSocket(url)
const send = (id, method, params) => socket.send(JSON.stringify({ id, method, params }))
const sourceMapUrls = new Map()
socket.onopen = () => {
  send(1, 'Debugger.enable')
  send(2, 'Runtime.runIfWaitingForDebugger')
}
socket.onmessage = async ({ data }) => {
  const { id, method, params, result } = JSON.parse(data)
  if (method === 'Debugger.scriptParsed') sourceMapUrls.set(params.scriptId, params.sourceMapURL)
  if (method === 'Debugger.paused') {
    const [{ location, callFrameId }] = params.callFrames
    const map = new SourceMap(await (await fetch(sourceMapUrls.get(location.scriptId))).json())
    console.log(new URL(url).hostname, map.findEntry(location.lineNumber, location.columnNumber).originalLine + 1)
    send(3, 'Debugger.evaluateOnCallFrame', { callFrameId, expression: 'answer' })
  }
  if (id === 3) {
    console.log(result.result.value)
    setTimeout(send, 1500, 4, 'Debugger.resume')
  }
}
";

#[test]
fn debugger_pauses_at_the_typescript_line_without_a_timeout() {
    let project = Project::new(&[("plugin.mts", PLUGIN), ("s.yaml", SCENARIO), ("client.mjs", DEBUGGER_CLIENT)]);
    let output = CommandOutput::capture(project.build_program_command("node").args(["client.mjs", BINARY]));
    assert_eq!(output.assert_exit_code(0).stdout, "127.0.0.1 7\n42\n");
}
