// Resolves the command line that starts CodeGraph.
import { existsSync } from 'node:fs'
import { arch, platform } from 'node:os'
import { dirname, join } from 'node:path'

/** CodeGraph's npm launcher (`npm-shim.js`, version 1.6.8) passes these flags to its bundled Node. */
const NODE_FLAGS = ['--liftoff-only', '--disable-warning=ExperimentalWarning', '--max-semi-space-size=16']

/** @param {string} text */
const quoteYaml = (text) => `'${text.replaceAll("'", "''")}'`

/** @param {Dsh.Subprocess} subprocess @param {import('./config.js').Settings} settings */
export async function resolveCommand(subprocess, { codegraphBin, codegraphArgs }) {
  const program = codegraphBin || 'codegraph'
  const executable = platform() === 'win32' ? await subprocess.resolveExecutable(program) : program
  if (!/\.cmd$/i.test(executable)) return [executable, ...codegraphArgs]

  // Windows cannot spawn npm's `codegraph.cmd`, so find what it would run.
  const pathNode = await subprocess.resolveExecutable('node').catch(() => '')
  const candidates = listShimTargets(dirname(executable), pathNode)
  const found = candidates.find(({ node, entry }) => existsSync(node) && existsSync(entry))
  const { node, entry } = found ?? candidates[0]
  const args = [...NODE_FLAGS, entry, ...codegraphArgs]
  if (found) return [node, ...args]
  throw new Error(
    `${executable} cannot be spawned, and CodeGraph is not where npm puts it. Set these, with its actual path:\n` +
      `codegraphBin: ${quoteYaml(node)}\ncodegraphArgs: [${args.map(quoteYaml).join(', ')}]`,
  )
}

/** Lists CodeGraph's bundled Node, then its launcher, for a global and a local install. @param {string} bin @param {string} pathNode */
function listShimTargets(bin, pathNode) {
  const bundle = `codegraph-win32-${arch()}`
  return [join(bin, 'node_modules', '@colbymchenry'), join(bin, '..', '@colbymchenry')].flatMap((scope) => {
    const bundles = [join(scope, 'codegraph', 'node_modules', '@colbymchenry', bundle), join(scope, bundle)]
    return [
      ...bundles.map((dir) => ({ node: join(dir, 'node.exe'), entry: join(dir, 'lib', 'dist', 'bin', 'codegraph.js') })),
      ...[join(bin, 'node.exe'), pathNode].map((node) => ({ node, entry: join(scope, 'codegraph', 'npm-shim.js') })),
    ]
  })
}
