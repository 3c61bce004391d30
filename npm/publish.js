// Publishes the tarballs of `pack.js --registry`, except for the versions that the registry already has.
//
//   node npm/publish.js DIRECTORY [NPM_OPTION …]
import { execFileSync, spawnSync } from 'node:child_process'
import { globSync } from 'node:fs'
import { resolve } from 'node:path'

const [directory, ...npmOptions] = process.argv.slice(2)
const packages = (directory ? globSync('*.tgz', { cwd: directory }) : []).toSorted().map((name) => {
  const tarball = resolve(directory, name)
  return {
    ...JSON.parse(execFileSync('tar', ['xzOf', tarball, 'package/package.json'], { encoding: 'utf8' })),
    tarball,
  }
})
const mainPackage = packages.find(({ optionalDependencies }) => optionalDependencies)
if (!mainPackage) {
  console.error('usage: node npm/publish.js DIRECTORY\nDIRECTORY must contain the output of `pack.js --registry`.')
  process.exit(2)
}
// The main package is last, so that nobody can install it without its binary.
for (const { name, version, tarball } of [...packages.filter((item) => item !== mainPackage), mainPackage]) {
  const { stdout } = spawnSync('npm', ['view', `${name}@${version}`, 'version', ...npmOptions], { encoding: 'utf8' })
  if (stdout.trim() === version) {
    console.log(`${name}@${version} is already published`)
    continue
  }
  const tag = version.includes('-') ? 'next' : 'latest'
  const { status } = spawnSync('npm', ['publish', tarball, `--tag=${tag}`, ...npmOptions], { stdio: 'inherit' })
  if (status !== 0) process.exit(1)
}
