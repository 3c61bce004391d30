// The acceptance run: both plugins on the real DSH command line, the model against the real DSH, and the shipped
// scenarios on each DSH_DIRECTORY (default: the DSH that this directory pins).
//
//   node acceptance/run.js [DSH_DIRECTORY...]
import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { checkScenarios } from './scenarios.js'

const REPOSITORY_ROOT = join(import.meta.dirname, '..')

/** @param {string[]} argv @param {string} cwd @param {(number | null)[]} acceptedCodes */
function runCommand([program, ...args], cwd, acceptedCodes = [0]) {
  console.log(`$ ${program} ${args.join(' ')}`)
  const { status, error } = spawnSync(program, args, { cwd, stdio: 'inherit' })
  if (!acceptedCodes.includes(status)) exitWithError(`${program} failed: ${error?.message ?? `exit code ${status}`}`)
}

/** @param {string} message @returns {never} */
function exitWithError(message) {
  console.error(`acceptance: ${message}`)
  process.exit(1)
}

if (parseInt(process.versions.node) < 26) exitWithError(`this needs Node 26 or later, but found ${process.version}`)
if (process.platform !== 'linux') exitWithError('this runs on Linux only, since it finds processes through /proc')

const dshDirectories =
  process.argv.length > 2 ? process.argv.slice(2).map((path) => resolve(path)) : [import.meta.dirname]
for (const directory of dshDirectories)
  if (!existsSync(directory)) exitWithError(`DSH_DIRECTORY ${directory} does not exist`)

runCommand(['npm', 'ci', '--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier'], import.meta.dirname)

// Imported only now, since an older Node would fail on them before the version check.
const { Sandbox } = await import('./sandbox.js')
const { checkPlugins } = await import('./plugins.js')
const sandbox = new Sandbox()
const handleInterrupt = () => sandbox.dispose().then(() => exitWithError('interrupted'))
process.on('SIGINT', handleInterrupt).on('SIGTERM', handleInterrupt)
try {
  await checkPlugins(sandbox)
} finally {
  await sandbox.dispose()
  process.off('SIGINT', handleInterrupt).off('SIGTERM', handleInterrupt)
}

const simulatorCommand = process.env.DSH_SIM_BIN
  ? [process.env.DSH_SIM_BIN]
  : ['cargo', 'run', '--quiet', '--locked', '--']
runCommand([...simulatorCommand, 'install'], REPOSITORY_ROOT)
// 3: no difference, but some scenarios, such as those for Windows, cannot run on the real DSH. `conform` names them.
runCommand([...simulatorCommand, 'conform'], REPOSITORY_ROOT, [0, 3])
const failedDirectories = dshDirectories.filter(
  (directory) => !checkScenarios(simulatorCommand, directory, REPOSITORY_ROOT),
)
if (failedDirectories.length > 0) exitWithError(`the shipped scenarios did not pass on ${failedDirectories.join(', ')}`)
console.log('Accepted.')
