// Finds the indexed project that a directory belongs to.
import { existsSync, lstatSync, readdirSync, realpathSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join } from 'node:path'

/** Returns the project's real path. The native `realpath` also normalizes letter case. @param {string} cwd */
export function findProject(cwd) {
  try {
    const home = existsSync(homedir()) && realpathSync.native(homedir())
    for (let dir = realpathSync.native(cwd); dir !== dirname(dir); dir = dirname(dir)) {
      if (dir !== home && containsIndex(join(dir, '.codegraph'))) return dir
      if (lstatSync(join(dir, '.git'), { throwIfNoEntry: false })) break
    }
  } catch {
    // An unreadable directory may be the project, in which case an index above it is the wrong one.
  }
}

/** @param {string} directory */
function containsIndex(directory) {
  const entry = lstatSync(directory, { throwIfNoEntry: false })
  if (!entry || entry.isFile()) return false
  return readdirSync(directory, { withFileTypes: true }).some((file) => file.name.endsWith('.db') && !file.isDirectory())
}
