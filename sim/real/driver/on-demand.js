// Mounts the shipped services and tools that a run needs beyond the rows of every run.
//
// `ctx.get` is synchronous and mounting is not. So the first use ends the run, and dsh-sim starts it again with the
// name in `requirements`: the plugin then finds the service running, as in a complete DSH.
import { Server } from 'node:http'
import { findCallingPlugin, listSnakeCaseStrings } from './attribution.js'
import { findServiceDeclarations, findServiceRow, findToolRow, hasBundles } from './bundles.js'
import { listToolRows } from './composition.js'
import { interceptMethod, unwrapService } from './intercept.js'
import { importDsh } from './modules.js'
import { reportUnsupported, sendMessage } from './report.js'
import { createEntry } from './rows.js'

const { Inject, symbols } = await importDsh('cordis')

/** @typedef {{services: string[], tools: string[]}} Requirements */

/** Services of a complete 0.1.0-rc.8 that a plugin commonly asks for, and that the pinned packages lack. */
const FULL_INSTALL_ONLY_SERVICES =
  'agentDefaultModel attachments connection permissionPresets sandbox sandboxPolicy sessionProjections sessionQuery webServer'.split(
    ' ',
  )

/** DSH's launcher builds this from the user's installed bundles. */
const LAUNCHER_ONLY_SERVICE = 'pluginPackages'

/** @param {Partial<Requirements>} requirements @returns {never} */
function restartWithRequirements(requirements) {
  sendMessage({ requires: requirements })
  return process.exit()
}

/** The services that `fiber` injects and cannot get. @param {any} fiber */
export const listMissingServices = (fiber) => Object.keys(fiber.inject).filter((name) => !fiber.ctx.get(name))

/** Whether it is certain that the installed version has no such service. @param {string} service */
export const isAbsentFromDsh = (service) => hasBundles && findServiceDeclarations(service).length === 0

/** @param {string} service @returns {never} */
export const reportUnsupportedService = (service) =>
  reportUnsupported(`the service ${service}${hasBundles ? '' : ', which needs a complete DSH: select one with --dsh'}`)

/** Runs `mount` while DSH's web server listens on no socket. @param {() => Promise<unknown>} mount */
async function mountWithoutSocket(mount) {
  if (Object.hasOwn(Server.prototype, 'listen')) return mount()
  Object.assign(Server.prototype, {
    /** @this {Server} @param {number} port @param {string} address @param {() => void} onListening */
    listen(port, address, onListening) {
      this.address = () => ({ address, family: 'IPv4', port })
      process.nextTick(onListening)
      return this
    },
  })
  await mount().finally(() => Reflect.deleteProperty(Server.prototype, 'listen'))
}

/**
 * @param {any} ctx
 * @param {{services: Record<string, number | null>, requirements: Requirements}} scenario
 */
export function createServiceMounter(ctx, { services, requirements }) {
  /** @type {Set<string>} The services whose row is mounted, is scheduled, or does not exist. */
  const attemptedServices = new Set()

  /** Mounts `row` and the services that it injects. @param {import('./bundles.js').Row} row */
  const mountRow = async (row) => mountDependencies((await createEntry(ctx.loader.root, row)).fiber)

  /** Mounts the services that `rows` inject, and not the rows. @param {import('./bundles.js').Row[]} rows */
  async function mountInjected(rows) {
    for (const { name } of rows) {
      const { inject } = ctx.loader.unwrapExports(await import(name))
      for (const service of Object.keys(Inject.resolve(inject))) await mountService(service)
    }
  }

  /** Mounts the row that provides `service`, if there is one, and what it injects. @param {string} service */
  async function mountService(service) {
    if (!hasBundles || ctx.get(service) || attemptedServices.has(service) || services[service] === null) return
    attemptedServices.add(service)
    if (service === LAUNCHER_ONLY_SERVICE) reportUnsupportedService(service)
    const row = findServiceRow(service)
    if (!row) return
    if (service === 'permissionPresets') await declareSandboxMode()
    // A run is not confined, so the policy gets no prompt to describe itself in.
    if (service === 'sandboxPolicy') row.isolate = { systemPrompt: true }
    // On 0.1 the row reads its trusted hosts from the web app, which would open a browser.
    if (row.id === 'connection') Object.assign(row, { inject: undefined, config: {} })
    await mountWithoutSocket(() => mountRow(row)).catch((error) =>
      reportUnsupported(`the service ${service}: ${error.message}`),
    )
    if (!ctx.get(service)) reportUnsupportedService(service)
  }

  /** `permissionPresets` does not start with a shell that reports no sandbox mode. */
  async function declareSandboxMode() {
    await mountService('sandboxPolicy')
    Object.defineProperty(ctx.shell[symbols.original], 'sandboxMode', { value: ctx.sandboxPolicy.defaultMode })
  }

  /** @param {any} fiber Absent for a row that its bundle disables. */
  async function mountDependencies(fiber) {
    if (!fiber) return
    for (const service of listMissingServices(fiber)) await mountService(service)
    await fiber.await()
  }

  /** Restarts or stops the run if a plugin would miss one of `names` only because it is not mounted. @param {string[]} names */
  function requireServices(names) {
    const missing = names.filter((name) => !ctx.get(name) && services[name] !== null && !attemptedServices.has(name))
    if (!hasBundles && missing.includes('sessionPersistence'))
      restartWithRequirements({ services: ['sessionPersistence'] })
    if (!hasBundles)
      return missing.filter((name) => FULL_INSTALL_ONLY_SERVICES.includes(name)).forEach(reportUnsupportedService)
    const declared = missing.filter((name) => !requirements.services.includes(name) && !isAbsentFromDsh(name))
    if (declared.length > 0) restartWithRequirements({ services: declared })
  }

  /** Restarts the run if `name` is a shipped tool that is not mounted. @param {string} name */
  function requireTool(name) {
    const row = hasBundles && !requirements.tools.includes(name) && findToolRow(name)
    // The row of a built-in tool is always mounted, but a preset or a restriction may hide the tool.
    if (row && !listToolRows('standard').some((mounted) => mounted.name === row.name))
      restartWithRequirements({ tools: [name] })
  }

  /** Mounts the shipped tools that a plugin looks up, or may look for in a list. See `check_omitted_tools_unused` in sim/model/tools. */
  function interceptToolLookups() {
    const tools = unwrapService(ctx.tools)
    for (const method of ['get', 'getRegistration']) {
      interceptMethod(tools, method, (proceed, [name]) => {
        const tool = proceed()
        if (!tool && typeof name === 'string' && findCallingPlugin()) requireTool(name)
        return tool
      })
    }
    /** @type {Set<string>} */
    const checkedPlugins = new Set()
    for (const method of ['getAll', 'schemas']) {
      interceptMethod(tools, method, (proceed) => {
        const plugin = hasBundles && findCallingPlugin()
        if (plugin && !checkedPlugins.has(plugin)) {
          checkedPlugins.add(plugin)
          for (const name of new Set(listSnakeCaseStrings(plugin))) requireTool(name)
        }
        return proceed()
      })
    }
  }

  function interceptLookups() {
    interceptToolLookups()
    const reflect = ctx.reflect[symbols.original]
    const { get } = reflect
    let isCheckingServiceLookup = false
    reflect.get = function (/** @type {string} */ service, /** @type {unknown[]} */ ...rest) {
      const value = get.call(this, service, ...rest)
      if (value !== undefined || isCheckingServiceLookup || !findCallingPlugin()) return value
      isCheckingServiceLookup = true
      requireServices([service])
      isCheckingServiceLookup = false
      return value
    }
    ctx.on('internal/plugin', (/** @type {any} */ fiber) => {
      const names = Object.keys(fiber.inject)
      if (fiber.uid && names.length > 0 && findCallingPlugin()) requireServices(names)
    })
  }

  const reserve = (/** @type {string} */ service) => void attemptedServices.add(service)
  return {
    reserve,
    mountRow,
    mountInjected,
    mountService,
    mountDependencies,
    requireServices,
    requireTool,
    interceptLookups,
  }
}
