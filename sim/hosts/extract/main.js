// Writes the API catalogue of an installed DSH: `node sim/hosts/extract/main.js DIRECTORY`.
// DIRECTORY contains `node_modules/@deepseek-ai`. The packages are imported, and no plugin is started.
import { readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { registerResolutionHooks } from '../../real/driver/modules.js'
import { formatChanges, readEarlierCatalog } from './format.js'

const [installationDirectory] = process.argv.slice(2)
if (!installationDirectory) throw new Error('usage: node sim/hosts/extract/main.js DIRECTORY')

const scopeDirectory = join(installationDirectory, 'node_modules/@deepseek-ai')
const packageDirectories = Object.fromEntries(
  readdirSync(scopeDirectory).map((name) => [`@deepseek-ai/${name}`, realpathSync(join(scopeDirectory, name))]),
)
registerResolutionHooks({ installationDirectory, packageDirectories }, (reason) => {
  throw new Error(reason)
})

// This module imports DSH, so it needs the hooks.
const { extractCatalog } = await import('./catalog.js')
const { version: tag } = JSON.parse(readFileSync(join(scopeDirectory, 'dsh-tools/package.json'), 'utf8'))
const catalogDirectory = join(import.meta.dirname, '../catalog')
const earlierCatalog = readEarlierCatalog(catalogDirectory, tag)
const outputPath = join(catalogDirectory, `${tag}.txt`)
writeFileSync(outputPath, formatChanges(earlierCatalog, await extractCatalog(earlierCatalog)))
console.log(`wrote ${outputPath}`)
// An imported package may have started a timer.
process.exit()
