#!/usr/bin/env node
// The `dsh-sim` command of the npm package. It is CommonJS, which Node starts faster than an ES module.
const { accessSync, constants } = require('node:fs')
const { resolveBinary } = require('./binary.cjs')

const USAGE_EXIT_CODE = 2

/** @param {any} error */
function exitWithError(error) {
  console.error(`error: cannot start dsh-sim: ${error.message}`)
  process.exit(USAGE_EXIT_CODE)
}

try {
  const [binary, args] = [resolveBinary(), process.argv.slice(2)]
  // A failed `execve` aborts the process.
  accessSync(binary, constants.X_OK)
  if (process.platform !== 'win32') process.execve?.(binary, [binary, ...args])

  const child = require('node:child_process').spawn(binary, args, { stdio: 'inherit' })
  // Windows sends Ctrl-C to every process of the console, so the launcher only waits for the child.
  process.on('SIGINT', () => {})
  child.on('error', exitWithError).on('exit', (code) => process.exit(code ?? 1))
} catch (error) {
  exitWithError(error)
}
