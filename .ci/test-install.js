// Installs dsh-sim in the three ways that users do, and runs each install in a directory outside the checkout.
//
//   node .ci/test-install.js [BINARY]
//
// With BINARY, it skips cargo, and tests only the npm packages made from that binary.
//
// The crate install is a `dist` build. The git install is of the last commit, and is a debug build. Both use cargo's target
// directory, so that dependencies are compiled once.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { json, text } from 'node:stream/consumers'
import { fileURLToPath, pathToFileURL } from 'node:url'

const checkout = fileURLToPath(new URL('..', import.meta.url))
const tempDirectory = mkdtempSync(join(tmpdir(), 'dsh-sim-install-'))
process.on('exit', () => rmSync(tempDirectory, { recursive: true }))

/**
 * Runs a command, asserts its exit code, and returns its standard output.
 * @param {string[]} command
 * @param {{cwd?: string, code?: number, env?: Record<string, string>}} [options]
 */
async function runCommand([program, ...args], { cwd = checkout, code = 0, env } = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'inherit'] })
  const [stdout, [actual]] = await Promise.all([text(child.stdout), once(child, 'exit')])
  assert.equal(actual, code, `${program} ${args.join(' ')} ended with ${actual}:\n${stdout}`)
  return stdout
}

/** @param {number} peak */
const buildScenario = (peak) => `plugins: [../parallel-search]
hosts: [0.1.0-rc.8, 0.2.3, 0.4.0]
files: {notes.txt: "alpha\\nbeta\\n"}
steps:
  - open: {session: a, cwd: .}
  - turn: {calls: [{grep: {pattern: alpha}}, {grep: {pattern: beta}}]}
  - expect: {peak: ${peak}, results: {2: {has: "Line 2: beta"}}}
`

/**
 * Checks an install: a scenario passes, writes its snapshot, and fails with a wrong expectation.
 * @param {string} installMethod
 * @param {string[]} command
 */
async function checkInstall(installMethod, command) {
  const cwd = join(tempDirectory, `项目 from ${installMethod}`)
  cpSync(join(checkout, 'plugins/parallel-search'), join(cwd, 'parallel-search'), { recursive: true })
  mkdirSync(join(cwd, 'scenarios'))
  writeFileSync(join(cwd, 'scenarios/overlap.yaml'), buildScenario(2))
  await runCommand([...command, 'run', '--update'], { cwd })
  assert.ok(existsSync(join(cwd, 'snapshots/overlap.snap')))
  assert.equal(JSON.parse(await runCommand([...command, 'run', '--json'], { cwd })).total, 3)
  writeFileSync(join(cwd, 'scenarios/overlap.yaml'), buildScenario(1))
  assert.match(await runCommand([...command, 'run'], { cwd, code: 1 }), /error\[expect\]/)
  console.log(`ok: installed from ${installMethod}`)
}

/**
 * Starts an npm registry on loopback, since only a registry makes npm choose an optional dependency. It rejects the
 * first publication of `dsh-sim`, and each version that it already has.
 */
async function startRegistry() {
  /** @type {Map<string | undefined, string | Buffer>} */
  const responses = new Map()
  let hasRejected = false
  const server = createServer(async (request, response) => {
    const { method, url } = request
    if (method !== 'PUT') return response.writeHead(responses.has(url) ? 200 : 404).end(responses.get(url) ?? '{}')
    const { _attachments: attachments, ...packument } = /** @type {any} */ (await json(request))
    const isFirstAttempt = url === '/dsh-sim' && !hasRejected
    hasRejected ||= isFirstAttempt
    if (isFirstAttempt || responses.has(url)) return response.writeHead(403).end('{}')
    responses.set(url, JSON.stringify(packument))
    for (const [name, { data }] of Object.entries(attachments))
      responses.set(`${url}/-/${name}`, Buffer.from(data, 'base64'))
    response.end('{}')
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  return `127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`
}

/** Installs from a crate and from git, and returns the path of the `dist` binary. */
async function checkCargoInstalls() {
  const metadata = JSON.parse(await runCommand(['cargo', 'metadata', '--no-deps', '--format-version=1']))
  const [target, crate] = [metadata.target_directory, `dsh-sim-${metadata.packages[0].version}`]
  /** @param {string} name @param {string[]} source */
  const install = async (name, source) => {
    const root = join(tempDirectory, name)
    await runCommand(['cargo', 'install', '--quiet', '--locked', '--target-dir', target, '--root', root, ...source])
    return join(root, 'bin/dsh-sim')
  }
  await runCommand(['cargo', 'package', '--quiet', '--locked', '--no-verify', '--allow-dirty'])
  await runCommand(['tar', 'xzf', join(target, 'package', `${crate}.crate`), '-C', tempDirectory])
  const binary = await install('crate', ['--profile', 'dist', '--path', join(tempDirectory, crate)])
  await checkInstall('a crate', [binary])
  await checkInstall('git', [await install('git', ['--debug', '--git', pathToFileURL(checkout).href, 'dsh-sim'])])
  return binary
}

/** Publishes in two attempts, and installs through `npx`. @param {string[]} platforms */
async function checkRegistryInstall(platforms) {
  const [directory, address] = [join(tempDirectory, 'npm'), await startRegistry()]
  const env = { GITHUB_SERVER_URL: 'https://example.invalid', GITHUB_REPOSITORY: 'owner/name' }
  await runCommand(['node', 'npm/pack.js', '--registry', directory, ...platforms], { env })
  const npmOptions = [
    `--registry=http://${address}`,
    '--noproxy=127.0.0.1',
    `--cache=${join(tempDirectory, 'cache')}`,
    '--no-update-notifier',
  ]
  const publish = [
    'node',
    'npm/publish.js',
    directory,
    ...npmOptions,
    `--//${address}/:_authToken=test`,
    '--loglevel=error',
  ]
  await runCommand(publish, { code: 1 })
  assert.match(await runCommand(publish), /win32-x64@\S+ is already published\n\+ dsh-sim@/)
  const repository = await runCommand(['npm', 'view', 'dsh-sim', 'repository.url', ...npmOptions])
  assert.equal(repository.trim(), 'git+https://example.invalid/owner/name.git')
  await checkInstall('npm', ['npx', '--yes', '--no-audit', ...npmOptions, 'dsh-sim'])
}

/** Installs the tarballs as files in a TypeScript plugin, and tests it with both runners. @param {string[]} platforms */
async function checkJavaScriptApi(platforms) {
  const cwd = join(tempDirectory, 'TypeScript plugin')
  cpSync(join(checkout, 'sim/tests/fixtures/javascript'), cwd, { recursive: true })
  await runCommand(['node', 'npm/pack.js', join(cwd, 'vendor'), ...platforms])
  const { devDependencies } = JSON.parse(readFileSync(join(checkout, 'package.json'), 'utf8'))
  const tools = ['vitest@5', ...['typescript', '@types/node'].map((name) => `${name}@${devDependencies[name]}`)]
  const tarballs = readdirSync(join(cwd, 'vendor')).map((name) => `./vendor/${name}`)
  await runCommand(['npm', 'install', '--save-dev', '--no-audit', ...tarballs, ...tools], { cwd })
  // The lock file has the package of another platform, as it does when CI's platform is not the author's.
  await runCommand(['npm', 'ci', '--no-audit'], { cwd })
  await checkInstall('tarballs', [join(cwd, 'node_modules/.bin/dsh-sim')])
  await runCommand(['npx', 'tsc'], { cwd })
  assert.match(await runCommand(['node', '--test', '--test-reporter=tap', 'test/api.node.ts'], { cwd }), /# pass 7/)
  await runCommand(['npx', 'vitest', 'run'], { cwd })
  const env = { INCLUDE_FAILURE: '1' }
  const reportOptions = ['--reporter=junit', '--outputFile=junit.xml']
  await runCommand(['npx', 'vitest', 'run', '-t', 'leaks', ...reportOptions], { cwd, code: 1, env })
  const report = readFileSync(join(cwd, 'junit.xml'), 'utf8')
  assert.match(report, /error\[timer-leak\].*src\/index\.ts:8.*test\/greet\.test\.ts:\d+/s)
  console.log('ok: the JavaScript API under node:test and Vitest')
}

const binary = process.argv[2] ? resolve(process.argv[2]) : await checkCargoInstalls()
// The Windows package contains no Windows binary. It checks that npm selects this platform's.
const platforms = [`${process.platform}-${process.arch}=${binary}`, `win32-x64=${join(checkout, 'LICENSE')}`]
await checkRegistryInstall(platforms)
await checkJavaScriptApi(platforms)
