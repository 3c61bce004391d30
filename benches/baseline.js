// The fastest way to test a plugin without dsh-sim: DSH's own agent loop in one process, with a scripted model and
// stub tools. Usage: node baseline.js PACKAGES WORK.json. It prints the mean milliseconds of a warm scenario.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { pathToFileURL } from 'node:url'

const WARM_UP_SCENARIO_COUNT = 20
const [packages, workFile] = process.argv.slice(2)
const { resolve } = createRequire(`${packages}/package.json`)
const load = (/** @type {string} */ name) => import(pathToFileURL(resolve(`@deepseek-ai/${name}`)).href)

/** @typedef {{tool: string, arguments: string}[][]} Replies */
/** @type {{plugin: string, scenarios: Replies[]}} */
const workload = JSON.parse(readFileSync(workFile, 'utf8'))
const AGENT_LOOP_PACKAGES = [
  'llm',
  'session',
  'system-prompt',
  'tools',
  'agent',
  'tool-call-timeout-policy',
  'agent-loop',
]
const [{ Context }, plugin, ...rows] = await Promise.all([
  load('cordis'),
  import(pathToFileURL(workload.plugin).href),
  ...AGENT_LOOP_PACKAGES.map((name) => load(`dsh-${name}`)),
])
const { LlmAdapter, createUserMessage } = rows[0]

class ScriptedAdapter extends LlmAdapter {
  /** @param {Replies} replies */
  constructor(replies) {
    super()
    this.replies = replies.values()
    this.calls = 0
  }

  async *stream() {
    const calls = this.replies.next().value ?? []
    for (const [index, { tool, arguments: text }] of calls.entries()) {
      yield {
        type: 'block-end',
        index,
        block: { type: 'tool-call', id: `call_${++this.calls}`, name: tool, arguments: text },
      }
    }
    if (calls.length === 0) yield { type: 'block-end', index: 0, block: { type: 'text', text: 'done' } }
    yield { type: 'finish', reason: { kind: calls.length > 0 ? 'tool-calls' : 'stop' } }
  }
}

/** @param {Replies} replies */
async function runScenario(replies) {
  const ctx = new Context()
  for (const row of rows) await ctx.plugin(row.default ?? row)
  ctx.llm.registerAdapter(['scripted'], new ScriptedAdapter(replies))
  ctx.tools.register({
    name: 'grep',
    description: 'A stub.',
    parameters: { type: 'object' },
    output: { schema: { type: 'string' }, render: () => [{ type: 'text', text: 'Found 1 match' }] },
    execute: async () => 'match',
  })
  await ctx.plugin(plugin)
  const { agent, dispose } = await ctx.agents.create({
    sessionId: 'a',
    agentOptions: { provider: 'scripted', model: 'scripted' },
  })
  agent.followup(createUserMessage({ content: [{ type: 'text', text: 'go' }], source: { kind: 'user' } }))
  await agent.whenIdle()
  const isSuccessfulToolResult = (/** @type {any} */ { type, data }) =>
    type === 'tool/result' && !data.message.content[0].isError
  const results = agent.session.events.filter(isSuccessfulToolResult).length
  if (results !== replies.flat().length) throw new Error(`only ${results} calls succeeded`)
  await dispose()
  await ctx.fiber.dispose()
}

if (workload.scenarios.length > WARM_UP_SCENARIO_COUNT)
  for (const replies of workload.scenarios.slice(0, WARM_UP_SCENARIO_COUNT)) await runScenario(replies)
const start = performance.now()
for (const replies of workload.scenarios) await runScenario(replies)
console.log((performance.now() - start) / workload.scenarios.length)
