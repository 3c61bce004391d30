// Records a plugin's `console` output as log events, as the model does.
import { format, inspect } from 'node:util'
import { findCallingPlugin } from './attribution.js'
import { record } from './report.js'

/** The level of each method. Node implements the other methods with these. */
const LOG_LEVELS_BY_METHOD = { log: 'info', info: 'info', warn: 'warn', error: 'error', debug: 'debug', trace: 'debug' }

export function recordConsoleOutput() {
  for (const [method, level] of Object.entries(LOG_LEVELS_BY_METHOD)) {
    Reflect.set(console, method, (/** @type {unknown[]} */ ...args) => {
      const plugin = findCallingPlugin()
      if (plugin) record('log', { plugin, level, text: format(...args) })
    })
  }
  console.dir = (value, options) => console.log(inspect(value, options))
}
