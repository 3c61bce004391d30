// Boots the real DSH from its own packages, through its own loader.
import { findCallingPlugin } from './attribution.js'
import { hasBundles } from './bundles.js'
import { CallLog } from './calls.js'
import { now, waitOrAbort } from './clock.js'
import { getTimerServiceName, listHostRows } from './composition.js'
import { scheduleDirectoryChecks } from './directory.js'
import { wrapWithVirtualCompletion } from './files.js'
import { wrapFunction } from './intercept.js'
import { allowBuiltInJobs, attachJobController } from './job-controller.js'
import { applyLatencies } from './latency.js'
import { importDsh } from './modules.js'
import { createServiceMounter } from './on-demand.js'
import { listScenarioToolRows, mountPresets } from './presets.js'
import { mountProfile } from './profile.js'
import { record, reportUnsupported } from './report.js'
import { createEntry, mountLoader } from './rows.js'
import { completeWebHost } from './web-server.js'

const { Context, symbols } = await importDsh('cordis')

/** The services that the agent loop and the built-in tools do not need, so a scenario may delay or remove them. */
const OPTIONAL_SERVICES =
  'approval commands credentials jobs settings skills spillStore std:timer storageDomain timer userQuestions web workingDirectory'.split(
    ' ',
  )

/** The methods that the driver calls, by service. */
const REQUIRED_METHODS = {
  agents: ['create'],
  agentLoop: [],
  agentPresets: ['mount'],
  llm: ['registerAdapter'],
  subprocess: ['resolveExecutable'],
  tools: ['get', 'register'],
}

/** @param {any} ctx @param {string} version */
function checkRequiredApi(ctx, version) {
  for (const [name, methods] of Object.entries(REQUIRED_METHODS)) {
    const service = ctx.get(name) ?? reportUnsupported(`DSH ${version}, on which the service ${name} did not start`)
    const missing = methods.find((method) => typeof service[method] !== 'function')
    if (missing) reportUnsupported(`DSH ${version}, which has no ${name}.${missing}`)
  }
}

/** @param {string} service @returns {never} */
function reportUnsupportedServiceOverride(service) {
  record('service_required', { service })
  return reportUnsupported(`a DSH whose ${service} service is absent, or late for a plugin that injects it`)
}

/**
 * Makes a plugin's `ctx.get` return `undefined` for services that are running already.
 * @param {any} ctx @param {Map<string, number>} hiddenUntil
 */
function hideServices(ctx, hiddenUntil) {
  const isHidden = (/** @type {string} */ service) => now() < (hiddenUntil.get(service) ?? 0)
  const reflect = ctx.reflect[symbols.original]
  reflect.get = wrapFunction(reflect.get, (proceed, [service]) => {
    const value = proceed()
    return isHidden(service) && findCallingPlugin() ? undefined : value
  })
  ctx.on('internal/plugin', (/** @type {any} */ fiber) => {
    const service = fiber.uid && Object.keys(fiber.inject).find(isHidden)
    if (service && (findCallingPlugin() || fiber.entry?.options.name.startsWith('file:')))
      reportUnsupportedServiceOverride(service)
  })
}

/** @param {any} scenario @param {(ctx: any, callLog: CallLog) => void} observeDsh Called first, so that its listeners run first. */
export async function bootDsh(scenario, observeDsh) {
  const { version, services, requirements } = scenario
  if (!hasBundles && !version.startsWith('0.1.'))
    reportUnsupported(`DSH ${version} without the package @deepseek-ai/dsh-base`)
  // A scenario runs on several versions, so either name of the timer service selects it.
  for (const name of ['timer', 'std:timer'].filter((name) => name in services)) {
    services[getTimerServiceName(version)] = services[name]
  }
  const ctx = new Context()
  const callLog = new CallLog()
  observeDsh(ctx, callLog)
  const takeLatency = applyLatencies(ctx, scenario.latency)
  scheduleDirectoryChecks(ctx)
  const profile = await mountProfile(ctx, scenario)
  const { loaderFiber } = await mountLoader(ctx)

  const mounter = createServiceMounter(ctx, scenario)
  /** @type {Map<string, Promise<unknown>>} The services that have not started yet. */
  const lateServices = new Map()
  /** @param {string} service @param {() => Promise<unknown>} mount Called when the scenario makes `service` available. */
  async function mountWhenAvailable(service, mount) {
    const delay = services[service]
    if (delay === undefined) await mount()
    else if (delay !== null) {
      const mountPromise = waitOrAbort(delay).then(mount)
      lateServices.set(
        service,
        mountPromise.then(() => lateServices.delete(service)),
      )
    }
  }

  /** @type {any[]} */
  const fibers = []
  /** @type {Map<string, number>} The late services that DSH needs at once, and when plugins may see them. */
  const hiddenUntil = new Map()
  for (const { row, service = '' } of listHostRows(scenario)) {
    mounter.reserve(service)
    const mount = async () => fibers.push((await createEntry(ctx.loader.root, row)).fiber)
    if (service in services && !OPTIONAL_SERVICES.includes(service)) {
      if (services[service] === null) reportUnsupportedServiceOverride(service)
      hiddenUntil.set(service, now() + Number(services[service]))
      await mount()
    } else {
      await mountWhenAvailable(service, mount)
    }
  }
  // A version that the driver does not know may need more services.
  for (const fiber of [...fibers]) await mounter.mountDependencies(fiber)
  if (scenario.layout === 'global')
    for (const row of listScenarioToolRows(scenario, 'standard')) await mounter.mountRow(row)
  const presets = await mountPresets(ctx, scenario, mounter.mountRow, mounter.mountInjected)
  for (const service of requirements.services) await mountWhenAvailable(service, () => mounter.mountService(service))
  if (ctx.get('webServer') || ctx.get('connection'))
    for (const service of ['webServer', 'connection'].filter((name) => !(name in services)))
      await mounter.mountService(service)
  completeWebHost(ctx, scenario.sessionCookie)
  checkRequiredApi(ctx, version)
  if (scenario.layout === 'global') attachJobController(ctx)
  allowBuiltInJobs(ctx)

  const subprocess = ctx.subprocess[symbols.original]
  subprocess.resolveExecutable = wrapWithVirtualCompletion(subprocess.resolveExecutable)
  mounter.interceptLookups()
  if (hiddenUntil.size > 0) hideServices(ctx, hiddenUntil)
  const { requireServices, requireTool } = mounter
  return {
    ctx,
    loaderFiber,
    version,
    callLog,
    presets,
    profile,
    lateServices,
    takeLatency,
    requireServices,
    requireTool,
  }
}

/** @typedef {Awaited<ReturnType<typeof bootDsh>>} Dsh */
