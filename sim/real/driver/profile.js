// The profile that a run's plugins are installed in, and what DSH's launcher provides on the root context.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { appBoot } from './bundles.js'
import { findDshPackage, importDsh } from './modules.js'
import { reportUnsupported } from './report.js'

const homePaths = await importDsh('dsh-home-paths')
const BUNDLE_NAME = 'dsh-sim-plugins'

/** @param {string} path @param {unknown} value */
function writeJson(path, value) {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, JSON.stringify(value))
}

/** @param {any} ctx */
async function provideLauncherServices(ctx) {
  const { createLaunchEnvironmentSnapshot, DSH_LAUNCH_ENVIRONMENT_KEY } = await importDsh('dsh-launch-environment')
  const { provideCmdline } = await importDsh('dsh-cmdline')
  ctx.provide(DSH_LAUNCH_ENVIRONMENT_KEY, createLaunchEnvironmentSnapshot([{ source: 'process', values: process.env }]))
  const onReady = (/** @type {() => void} */ listener) => (listener(), () => {})
  provideCmdline(ctx, {
    args: [],
    exit: () => reportUnsupported('a plugin that ends DSH through appExit'),
    ready: { onReady },
  })
  ctx.provide('webStartup', { openBrowser: false, trustedHosts: [] })
}

/**
 * Returns the loader group for the scenario's plugins, and a function that saves its rows. From 0.2 on a change of
 * settings composes the profile's files again, so the rows must be in a bundle of that profile.
 * @param {any} ctx @param {{version: string, stateDirectory: string, requirements: {services: string[]}}} scenario
 */
export async function mountProfile(ctx, { version, stateDirectory, requirements }) {
  const directory = join(stateDirectory, 'profile')
  ctx.baseUrl = pathToFileURL(`${directory}/`).href
  for (const name of ['dshHomePath', 'dshPath']) if (homePaths[name]) ctx.provide(name, homePaths[name])
  if (appBoot) await provideLauncherServices(ctx)
  if (!appBoot?.readProfilePatches)
    return { getGroup: async () => ctx.loader.root, saveRows() {}, findEditedConfig() {}, removeEditedConfig() {} }

  // DSH would import it before the scenario's plugins are loaded.
  if (existsSync(join(homePaths.resolveDshHome(), 'settings.yaml')))
    reportUnsupported("DSH's import of `settings.yaml` from its home directory")

  const bundleDirectory = join(directory, 'node_modules', BUNDLE_NAME)
  /** @param {object[]} rows */
  const saveRows = (rows) => writeJson(join(bundleDirectory, 'cordis.patch.yml'), rows.length ? [{ insert: rows }] : [])
  saveRows([])
  writeJson(join(bundleDirectory, 'package.json'), {
    name: BUNDLE_NAME,
    dsh: { bundle: { patch: './cordis.patch.yml' } },
  })
  writeJson(join(directory, 'package.json'), {
    dependencies: { [BUNDLE_NAME]: '*' },
    dsh: { profile: { bundles: [BUNDLE_NAME] } },
  })
  const patchPath = join(directory, 'cordis.patch.yml')
  writeJson(join(directory, 'cordis.yml'), [])
  // After a restart it has the user's settings.
  if (!existsSync(patchPath)) writeJson(patchPath, [])
  /** @returns {any[]} */
  const readPatches = () => appBoot.loadOverlayPatches('dsh', patchPath)
  // A change of settings locks a file in DSH's home.
  if (requirements.services.some((name) => name === 'settings' || name === 'configEditor'))
    mkdirSync(homePaths.resolveDshHome(), { recursive: true })
  ctx.provide('profileContext', {
    name: 'web',
    ...(!/^0\.[23]\./.test(version) && { runtimeVersion: version }),
    dir: directory,
    patchPath,
    installAnchor: join(findDshPackage('@deepseek-ai/dsh') ?? directory, 'package.json'),
    startedBundles: [BUNDLE_NAME],
    cwd: process.cwd(),
    home: homePaths.resolveDshHome(),
    overlays: [],
    overlayPaths: [],
    telemetryDisabledEnv: '1',
  })

  async function mountGroup() {
    const entry = await appBoot.mountRootInclude(ctx, join(directory, 'cordis.yml'))
    // Its start reads the file, and would remove a row that was added before.
    await entry.fiber.await()
    return entry.subtree.root
  }
  /** @type {Promise<any> | undefined} */
  let group
  return {
    getGroup: () => (group ??= mountGroup()),
    saveRows,
    /** The config of a row with the user's settings, if there are any. @param {string} rowId */
    findEditedConfig: (rowId) => readPatches().findLast(({ id, config }) => id === rowId && config)?.config,
    /** @param {string} rowId */
    removeEditedConfig: (rowId) =>
      writeJson(
        patchPath,
        readPatches().filter(({ id }) => id !== rowId),
      ),
  }
}
