// The `fail` steps that are in effect.
import { basename } from 'node:path'
import { now } from './clock.js'
import { runState } from './run-state.js'

/** @typedef {{file?: string, spawn?: string, code: string, description: string, duration: number}} Fault */

/** @param {Fault} fault */
export function addFault(fault) {
  runState.faults.push({ ...fault, expiresAt: now() + fault.duration })
}

/** The latest fault in effect that `matches`. @param {(fault: Fault) => unknown} matches */
export const findFault = (matches) => runState.faults.findLast((fault) => fault.expiresAt > now() && matches(fault))

/** @param {Fault} fault @returns {number} libuv's negative number for the fault's code. */
export function getErrno({ code }) {
  const errors = process.getBuiltinModule('node:util').getSystemErrorMap()
  return /** @type {number} */ (errors.keys().find((errno) => errors.get(errno)?.[0] === code))
}

/** The errno with which a spawn must fail, if any. @param {string} program A file name, or the text of a shell command. */
export function findSpawnErrno(program, isShellCommand = false) {
  const names = isShellCommand ? [program.trim()] : [program, basename(program)]
  const fault = findFault(({ spawn }) => spawn && names.includes(spawn.trim()))
  return fault && getErrno(fault)
}
