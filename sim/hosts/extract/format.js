// The catalogue's file format: under each `[list]` heading, the names that a host adds (`+`) and removes (`-`).
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'

/** @typedef {Map<string, Set<string>>} Catalog The names of each list, by heading. */

const MAX_LINE_LENGTH = 120
const compareNumerically = new Intl.Collator('en', { numeric: true }).compare

/** @param {string} tag */
const getReleaseLine = (tag) => tag.replace(/-.*/, '')

/** The catalogue of the last host in `directory` whose release line precedes that of `tag`. @param {string} directory @param {string} tag */
export function readEarlierCatalog(directory, tag) {
  const earlierTags = readdirSync(directory)
    .map((file) => file.replace(/\.txt$/, ''))
    .filter((other) => compareNumerically(getReleaseLine(other), getReleaseLine(tag)) < 0)
  /** @type {Catalog} */
  const catalog = new Map()
  for (const earlierTag of earlierTags.sort(compareNumerically)) {
    let list = new Set()
    for (const line of readFileSync(join(directory, `${earlierTag}.txt`), 'utf8').split(/\r?\n/)) {
      const [sign, ...names] = line.split(' ')
      if (line.startsWith('[')) list = catalog.getOrInsert(line.slice(1, -1), new Set())
      else for (const name of names) list[sign === '+' ? 'add' : 'delete'](name)
    }
  }
  return catalog
}

/** @param {string} sign @param {Set<string>} names */
function wrapNames(sign, names) {
  /** @type {string[]} */
  const lines = []
  for (const name of [...names].sort()) {
    const lastLine = lines.at(-1)
    if (lastLine && lastLine.length + name.length < MAX_LINE_LENGTH) lines[lines.length - 1] += ` ${name}`
    else lines.push(`${sign} ${name}`)
  }
  return lines
}

/** @param {Catalog} before @param {Catalog} after */
export function formatChanges(before, after) {
  const headings = [...new Set([...before.keys(), ...after.keys()])].sort()
  const lines = headings.flatMap((heading) => {
    const [oldNames, newNames] = [before, after].map((catalog) => catalog.get(heading) ?? new Set())
    const changes = [...wrapNames('-', oldNames.difference(newNames)), ...wrapNames('+', newNames.difference(oldNames))]
    return changes.length > 0 ? [`[${heading}]`, ...changes] : []
  })
  return `${lines.join('\n')}\n`
}
