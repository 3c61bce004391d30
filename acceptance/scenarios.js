// Runs the shipped scenarios on installed DSH versions.
import { spawnSync } from 'node:child_process'

/** @typedef {{scenario: string, host: string, status: string, unsupported?: string, findings: {message: string}[]}} RunResult */

/** Matches what this machine cannot provide: another platform, its root directory, or a directory that root cannot read. */
const UNSUPPORTED_ON_MACHINE_PATTERN =
  /^not in a real run: (the platform \w+$|the path \/\S*, which leaves|.*unreadable to this user$)/

/** @param {RunResult} run */
const isUnsupportedOnMachine = ({ status, unsupported = '' }) =>
  status === 'unsupported' && UNSUPPORTED_ON_MACHINE_PATTERN.test(unsupported)

/**
 * Prints the counts for one DSH, and each scenario that did not pass.
 * @param {string[]} simulator The command that starts dsh-sim.
 * @param {string} dshDirectory
 * @param {string} repository
 * @returns {boolean} Whether at least one scenario passed, and only machine limits stopped the others.
 */
export function checkScenarios([program, ...args], dshDirectory, repository) {
  const { stdout, status, error } = spawnSync(program, [...args, 'run', '--dsh', dshDirectory, '--json'], {
    cwd: repository,
    stdio: ['ignore', 'pipe', 'inherit'],
    encoding: 'utf8',
    maxBuffer: Infinity,
  })
  if (error || ![0, 1, 3].includes(status ?? -1)) {
    console.log(
      `not ok: dsh-sim did not run the scenarios on ${dshDirectory}: ${error?.message ?? `exit code ${status}`}`,
    )
    return false
  }
  /** @type {{runs: RunResult[], notRun?: string[]}} */
  const { runs, notRun = [] } = JSON.parse(stdout)
  const passedCount = runs.filter((run) => run.status === 'passed').length
  const skipped = runs.filter(isUnsupportedOnMachine)
  const failed = runs.filter((run) => run.status !== 'passed' && !isUnsupportedOnMachine(run))
  const isAccepted = passedCount > 0 && failed.length === 0 && status !== 1
  console.log(
    `${isAccepted ? 'ok' : 'not ok'}: DSH ${runs[0]?.host ?? `in ${dshDirectory}`}: ${passedCount} passed, ` +
      `${failed.length} failed, ${skipped.length} not possible on this machine, ${notRun.length} for other versions`,
  )
  for (const { scenario, unsupported } of skipped) console.log(`  not possible: ${scenario}: ${unsupported}`)
  for (const { scenario, unsupported, findings } of failed)
    console.log(`  failed: ${scenario}: ${findings[0]?.message ?? unsupported}`)
  return isAccepted
}
