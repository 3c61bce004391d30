// What DSH is waiting for in plugins' code, for the report of a step that cannot finish.
import { observeCall } from './intercept.js'
import { recordObservation } from './report.js'

/** @typedef {{description: string, attribution: import('./attribution.js').Attribution, exec?: object}} Wait */

/** @type {Set<Wait>} Oldest first. */
export const pendingWaits = new Set()
/** @type {() => Wait[]} */
let listFiberWaits = () => []

/** @param {() => Wait[]} listWaits Lists the activations and disposers that are pending. */
export function resetWaits(listWaits) {
  pendingWaits.clear()
  listFiberWaits = listWaits
}

/**
 * Returns what `call` returns, and lists `wait` until that settles.
 * @param {Wait} wait @param {() => any} call @param {(settlement: import('./intercept.js').Settlement) => void} onSettled
 */
export function trackWait(wait, call, onSettled) {
  pendingWaits.add(wait)
  return observeCall(call, (settlement) => {
    pendingWaits.delete(wait)
    onSettled(settlement)
  })
}

/** @type {Record<string, string>} By command name. */
const STEP_DESCRIPTIONS = {
  open: 'the creation of session',
  turn: 'the turn of session',
  close: 'the closing of session',
  command: 'the command of session',
  request: 'the request',
  load: 'the load of',
  unload: 'the unload of',
  reload: 'the reload of',
}

/** @param {string[]} steps The command name and the target of each step that cannot finish. */
export function recordDeadlock(steps) {
  const waits = [...listFiberWaits(), ...pendingWaits].filter(({ attribution }) => attribution.plugin)
  const lines = [
    ...steps.map(
      (step) => `${step.replace(/^\w+/, (command) => STEP_DESCRIPTIONS[command] ?? command)} has not ended after 2h`,
    ),
    ...waits.map(({ description, attribution }) => `it waits for ${description} of ${attribution.plugin}`),
  ]
  recordObservation('stuck', { waits: [...new Set(lines)] }, waits.at(-1)?.attribution)
}
