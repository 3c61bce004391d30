// Builds the npm tarballs: `dsh-sim`, and one for each binary that is given.
//
//   node npm/pack.js [--registry] OUT linux-x64=target/dist/dsh-sim [PLATFORM=BINARY …]
//
// With `--registry` they are for publication: each binary's package is an optional dependency of `dsh-sim`, and names
// its platform. Without it they are for installation as files. They then name no platform, because npm fails with
// EBADPLATFORM on a direct dependency for another one.
import { execSync } from 'node:child_process'
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'

/** As `${process.platform}-${process.arch}`. The release workflow builds each. */
const PLATFORMS = ['linux-x64', 'linux-arm64', 'darwin-x64', 'darwin-arm64', 'win32-x64']

/** @param {string} path */
const getRepositoryPath = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url))
const mainManifest = JSON.parse(readFileSync(getRepositoryPath('npm/package.json'), 'utf8'))
const version = readFileSync(getRepositoryPath('Cargo.toml'), 'utf8').match(/^version = "(.+)"/m)?.[1]
// Trusted publishing requires the URL of the repository whose workflow publishes the package.
const { GITHUB_SERVER_URL, GITHUB_REPOSITORY } = process.env
const repository =
  GITHUB_SERVER_URL && GITHUB_REPOSITORY
    ? { type: 'git', url: `git+${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}.git` }
    : undefined

/**
 * @param {string} outputDirectory
 * @param {object} manifest
 * @param {string} executable its name in the package
 * @param {Record<string, string>} files each name in the package, and the file to copy there
 */
function packTarball(outputDirectory, manifest, executable, files) {
  const stagingDirectory = mkdtempSync(join(tmpdir(), 'dsh-sim-pack-'))
  try {
    writeFileSync(
      join(stagingDirectory, 'package.json'),
      `${JSON.stringify({ ...manifest, version, repository }, null, 2)}\n`,
    )
    for (const [name, from] of Object.entries({ ...files, LICENSE: getRepositoryPath('LICENSE') }))
      copyFileSync(from, join(stagingDirectory, name))
    chmodSync(join(stagingDirectory, executable), 0o755)
    execSync(`npm pack --loglevel=warn "${stagingDirectory}"`, { cwd: outputDirectory, stdio: 'inherit' })
  } finally {
    rmSync(stagingDirectory, { recursive: true })
  }
}

const { values, positionals } = parseArgs({ options: { registry: { type: 'boolean' } }, allowPositionals: true })
const [outputDirectory, ...pairs] = positionals
const binaries = pairs.map((pair) => pair.split(/=(.*)/s))
if (binaries.length === 0 || binaries.some(([platform, path]) => !PLATFORMS.includes(platform) || !path)) {
  console.error(`usage: node npm/pack.js [--registry] OUT PLATFORM=BINARY…\nThe platforms are ${PLATFORMS.join(', ')}.`)
  process.exit(2)
}
mkdirSync(outputDirectory, { recursive: true })
for (const [platform, path] of binaries) {
  const [os, cpu] = platform.split('-')
  const executable = os === 'win32' ? 'dsh-sim.exe' : 'dsh-sim'
  const manifest = {
    name: `dsh-sim-${platform}`,
    description: `The dsh-sim binary for ${platform}. Install dsh-sim instead.`,
    license: mainManifest.license,
    ...(values.registry && { os: [os], cpu: [cpu], libc: os === 'linux' ? ['glibc'] : undefined }),
    // npm makes a `bin` executable, even if the tarball was packed on Windows.
    bin: { [`dsh-sim-${platform}`]: executable },
    preferUnplugged: true,
  }
  packTarball(outputDirectory, manifest, executable, { [executable]: path })
}
const optionalDependencies =
  values.registry && Object.fromEntries(binaries.map(([platform]) => [`dsh-sim-${platform}`, version]))
packTarball(outputDirectory, { ...mainManifest, optionalDependencies }, mainManifest.bin['dsh-sim'], {
  ...Object.fromEntries(
    mainManifest.files.map((/** @type {string} */ name) => [name, getRepositoryPath(`npm/${name}`)]),
  ),
  'README.md': getRepositoryPath('README.md'),
})
