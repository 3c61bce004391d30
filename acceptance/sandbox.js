// A temporary directory with its own `HOME`. Runs programs in it, and kills their remaining processes.
import { execFile } from 'node:child_process'
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'

const COMMAND_TIMEOUT_MS = 120_000

export class Sandbox {
  root = realpathSync(mkdtempSync(join(tmpdir(), 'dsh-accept-')))
  /** Inherits only `PATH`, so that none of the user's keys, proxies or settings applies. */
  env = {
    PATH: [join(import.meta.dirname, 'node_modules', '.bin'), dirname(process.execPath), process.env.PATH].join(
      delimiter,
    ),
    HOME: this.ensureDirectory('home'),
    TMPDIR: this.ensureDirectory('tmp'),
    DSH_HOME: this.ensureDirectory('dsh'),
    DSH_TELEMETRY_DISABLED: '1',
    DO_NOT_TRACK: '1',
    CODEGRAPH_NO_DOWNLOAD: '1',
    npm_config_offline: 'true',
    npm_config_update_notifier: 'false',
  }

  /** @param {string} name */
  ensureDirectory(name) {
    const path = join(this.root, name)
    mkdirSync(path, { recursive: true })
    return path
  }

  /** @param {string} name @param {string} text */
  write(name, text) {
    this.ensureDirectory(dirname(name))
    writeFileSync(join(this.root, name), text)
  }

  /** Returns the command's stdout and stderr. @param {string[]} argv @param {{cwd?: string, env?: object}} [options] */
  async run([program, ...args], { cwd = this.root, env = {} } = {}) {
    const execution = promisify(execFile)(program, args, {
      cwd,
      env: { ...this.env, ...env },
      timeout: COMMAND_TIMEOUT_MS,
    })
    execution.child.stdin?.end()
    return execution
  }

  /** The live processes that were started in this sandbox, identified by their `HOME`. */
  listProcesses() {
    const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name))
    return pids
      .map((pid) => ({ pid: Number(pid), env: readEnvironment(pid) }))
      .filter(({ env }) => env.HOME === this.env.HOME)
  }

  /** Kills the remaining processes, such as CodeGraph's daemons, and deletes the directory. */
  async dispose() {
    for (const signal of ['SIGTERM', 'SIGKILL']) {
      for (const { pid } of this.listProcesses()) {
        try {
          process.kill(pid, signal)
        } catch {
          // The process has already exited.
        }
      }
      await waitUntil(() => this.listProcesses().length === 0)
    }
    rmSync(this.root, { recursive: true, force: true })
  }
}

/** Whether `condition` becomes true within five seconds. @param {() => boolean} condition */
export async function waitUntil(condition) {
  for (let attempt = 0; attempt < 50 && !condition(); attempt++) await sleep(100)
  return condition()
}

/** @param {string} pid @returns {Record<string, string | undefined>} */
function readEnvironment(pid) {
  try {
    const entries = readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0')
    return Object.fromEntries(entries.map((entry) => entry.split(/=(.*)/s)))
  } catch {
    return {} // The process has exited, or belongs to another user.
  }
}
