// The state of a run that outlives a process of DSH: a `restart` step saves it, and the next process loads it.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'

const createState = () => ({
  time: 0,
  spawnCount: 0,
  callCount: 0,
  pluginRequestCount: 0,
  /** @type {Record<string, number>} By the name of a latency. */
  latencyUseCounts: {},
  /** @type {(import('./faults.js').Fault & {expiresAt: number})[]} */
  faults: [],
  /** @type {[id: string, config: unknown][]} The configs that `reload` steps have set, oldest first. */
  pluginConfigs: [],
  /** @type {import('./sessions.js').OpenParams[]} The sessions that were open when the previous process stopped. */
  openSessions: [],
})

export const runState = createState()
let statePath = ''

/** Loads the state that the previous process saved, or starts a new run. @param {string} stateDirectory */
export function loadRunState(stateDirectory) {
  statePath = join(stateDirectory, 'run-state.json')
  Object.assign(runState, existsSync(statePath) ? JSON.parse(readFileSync(statePath, 'utf8')) : createState())
}

export function saveRunState() {
  mkdirSync(dirname(statePath), { recursive: true })
  writeFileSync(statePath, JSON.stringify(runState))
}
