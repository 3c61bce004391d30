// Drives the real DSH command line in a sandbox, one headless turn at a time.
import { globSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { startModel } from './model.js'

/** @typedef {import('./sandbox.js').Sandbox} Sandbox */

/** @param {Sandbox} sandbox @param {string[]} args */
export const managePlugins = (sandbox, ...args) => sandbox.run(['dsh', 'plugin', '--profile', 'headless', ...args])

/**
 * @param {Sandbox} sandbox
 * @param {string} cwd
 * @param {import('./model.js').Call[]} calls
 * @param {() => void} [onResults]
 */
export async function runTurn(sandbox, cwd, calls, onResults = () => {}) {
  const logDirectory = sandbox.ensureDirectory('logs')
  const plainLogPatch = [{ id: 'session-persistence-jsonl', config: { root: logDirectory, compression: 'none' } }]
  sandbox.write('plain-log.yml', JSON.stringify(plainLogPatch))
  const model = await startModel(calls, onResults)
  const env = { DEEPSEEK_API_KEY: 'mock', DEEPSEEK_BASE_URL: model.url }
  const argv = ['dsh', '--profile', 'headless', '--patch', join(sandbox.root, 'plain-log.yml'), 'Go.']
  const { stderr } = await sandbox.run(argv, { cwd, env }).finally(model.close)
  const [logFile] = globSync(join(logDirectory, '**', 'session.jsonl'))
  const events = readFileSync(logFile, 'utf8').trim().split('\n')
  rmSync(logDirectory, { recursive: true })
  const [firstRequest, lastRequest] = model.requests
  return {
    /** The order of calls (`C`) and results (`R`) in the session log, such as `CCRR`. */
    order: events.map((line) => EVENT_TYPE_CODES.get(JSON.parse(line).type) ?? '').join(''),
    requestTools: new Map(firstRequest.tools?.map((tool) => [tool.function.name, tool.function])),
    results: lastRequest.messages.filter(({ role }) => role === 'tool').map(({ content }) => content),
    stderr,
  }
}

const EVENT_TYPE_CODES = new Map([
  ['tool/call', 'C'],
  ['tool/result', 'R'],
])
