// The checks on both plugins, as packed, in the real DSH with the real CodeGraph.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { managePlugins, runTurn } from './dsh.js'
import { waitUntil } from './sandbox.js'

/** @typedef {import('./sandbox.js').Sandbox} Sandbox */

const PLUGINS = ['parallel-search', 'codegraph-project']
const EXPLORE_TOOL_NAME = 'mcp__codegraph__codegraph_explore'
/** @type {import('./model.js').Call[]} */
const SEARCH_CALLS = [
  ['grep', { pattern: 'needle' }],
  ['grep', { pattern: 'needle 7$' }],
  ['glob', { pattern: '*.txt' }],
]

/** @param {string[]} path */
const getPluginPath = (...path) => join(import.meta.dirname, '..', 'plugins', ...path)

/** @param {string} text */
const reportPass = (text) => console.log(`ok  ${text}`)

/** @param {Sandbox} sandbox */
export async function checkPlugins(sandbox) {
  await installPlugins(sandbox)
  await checkSearches(sandbox)
  await checkRepositories(sandbox)
  await checkRemoval(sandbox)
  await checkManualInstall(sandbox)
}

/** @param {Sandbox} sandbox */
async function installPlugins(sandbox) {
  for (const plugin of PLUGINS) {
    const { stdout: tarball } = await sandbox.run(['npm', 'pack', '--silent', getPluginPath(plugin)])
    await managePlugins(sandbox, 'add', join(sandbox.root, tarball.trim()))
    reportPass(`${tarball.trim()} installs`)
  }
}

/** @param {Sandbox} sandbox */
async function checkSearches(sandbox) {
  sandbox.write('notes/big.txt', Array.from({ length: 300 }, (_, index) => `needle ${index + 1}\n`).join(''))
  for (let index = 0; index < 120; index++) sandbox.write(`notes/${index}.txt`, '')
  const { order, requestTools, results } = await runTurn(sandbox, sandbox.ensureDirectory('notes'), SEARCH_CALLS)
  assert.equal(order, 'CCCRRR')
  assert.match(results[1], /Line 7: needle 7/)
  reportPass('two greps and a glob overlap')

  assert.match(readSpillFile(results[0]), /Line 300: needle 300/)
  assert.equal(readSpillFile(results[2]).match(/\.txt/g)?.length, 121)
  reportPass('their spill files hold all 300 matches and all 121 paths')

  assert.ok(requestTools.has('grep') && !requestTools.has(EXPLORE_TOOL_NAME))
  reportPass('a directory with no index gets no CodeGraph tool')
}

/** @param {string} result */
function readSpillFile(result) {
  const path = /stored at: (\S+-results\.txt)/.exec(result)?.[1]
  assert.ok(path, `no spill file is named in: ${result.slice(-300)}`)
  return readFileSync(path, 'utf8')
}

/** @param {Sandbox} sandbox */
async function checkRepositories(sandbox) {
  for (const name of ['alpha', 'beta']) {
    sandbox.write(`${name}/src/greet.js`, `export function greet() {\n  return 'hello from ${name} 中文'\n}\n`)
    await sandbox.run(['git', 'init', '--quiet'], { cwd: sandbox.ensureDirectory(name) })
    await sandbox.run(['codegraph', 'init', '-y'], { cwd: sandbox.ensureDirectory(name) })
  }
  await checkRepository(sandbox, 'alpha', 'beta')
  await checkRepository(sandbox, 'beta', 'alpha')
}

/** @param {Sandbox} sandbox @param {string} name @param {string} otherName */
async function checkRepository(sandbox, name, otherName) {
  // CodeGraph's daemon inherits the variable too, but is shared with other editors and the plugin must not kill it.
  const listMcpServerProcesses = () =>
    sandbox
      .listProcesses()
      .filter(
        ({ env }) => env.DSH_CODEGRAPH_PROJECT === sandbox.ensureDirectory(name) && !env.CODEGRAPH_DAEMON_INTERNAL,
      )
  let serverCount = 0
  /** @type {import('./model.js').Call[]} */
  const calls = [
    [EXPLORE_TOOL_NAME, { query: 'greet' }],
    [EXPLORE_TOOL_NAME, { query: 'greet', projectPath: sandbox.ensureDirectory(otherName) }],
  ]
  const { requestTools, results } = await runTurn(
    sandbox,
    sandbox.ensureDirectory(`${name}/src`),
    calls,
    () => (serverCount = listMcpServerProcesses().length),
  )
  assert.ok(requestTools.has(EXPLORE_TOOL_NAME), `${EXPLORE_TOOL_NAME} is not in the first request`)
  assert.match(results[0], new RegExp(`hello from ${name} 中文`))
  assert.doesNotMatch(results.join(), new RegExp(`hello from ${otherName}`))
  reportPass(`${name} has the tool in its first request, and gets its own code`)

  assert.doesNotMatch(JSON.stringify(requestTools.get(EXPLORE_TOOL_NAME)), /"projectPath"/)
  assert.match(results[1], /projectPath is not allowed/)
  reportPass(`${name} cannot read ${otherName} through projectPath`)

  assert.ok(serverCount > 0, 'no server process was seen during the turn')
  assert.ok(
    await waitUntil(() => listMcpServerProcesses().length === 0),
    `processes remain: ${listMcpServerProcesses().map(({ pid }) => pid)}`,
  )
  reportPass(`none of the ${serverCount} processes that served ${name} remains`)
}

/** Also the control experiment: the overlap and the tool disappear with the plugins. @param {Sandbox} sandbox */
async function checkRemoval(sandbox) {
  await managePlugins(sandbox, 'remove', ...PLUGINS.map((plugin) => `@dsh-sim/${plugin}`))
  const { order, requestTools } = await runTurn(sandbox, sandbox.ensureDirectory('alpha'), SEARCH_CALLS)
  assert.equal(order, 'CRCRCR')
  assert.ok(!requestTools.has(EXPLORE_TOOL_NAME))
  reportPass('once both are removed, searches queue and the tool is gone')
}

/** Follows the READMEs: an `insert` row for each plugin, and the log printer as written there. @param {Sandbox} sandbox */
async function checkManualInstall(sandbox) {
  const profile = join('dsh', 'profiles', 'headless')
  const readme = readFileSync(getPluginPath('codegraph-project', 'README.md'), 'utf8')
  sandbox.write(join(profile, 'show-logs.mjs'), readme.split('```js\n')[1].split('```')[0])
  const rows = PLUGINS.map((id) => ({ id, name: getPluginPath(id, 'index.js') }))
  const patch = [
    { insert: [...rows, { id: 'show-logs', name: './show-logs.mjs' }] },
    { id: 'codegraph-project', config: { codegraphArgs: ['serve', '--no-such-option'] } },
  ]
  sandbox.write(join(profile, 'cordis.patch.yml'), JSON.stringify(patch))
  const { order, requestTools, stderr } = await runTurn(sandbox, sandbox.ensureDirectory('alpha'), SEARCH_CALLS)
  assert.equal(order, 'CCCRRR')
  reportPass('both load by manual installation')

  assert.ok(!requestTools.has(EXPLORE_TOOL_NAME))
  assert.equal(stderr.match(/CodeGraph did not start/g)?.length, 1, stderr)
  assert.match(stderr, /exit code 1.*unknown option '--no-such-option'/)
  reportPass("a server that cannot start gives one warning, with CodeGraph's exit code and stderr")
}
