// Shared helpers of the services that are written in JavaScript.

/**
 * A plugin's `ctx`, or any other unvalidated value from a plugin.
 * @typedef {any} PluginValue
 */

/**
 * A service method's `this`. Its `ctx` is the context that the caller read the service from.
 * @typedef {{ ctx: PluginValue } & Record<string, PluginValue>} BoundService
 */

/**
 * @typedef {object} Native
 * @property {PluginValue} ctx The host's own context.
 * @property {Record<string, true | undefined>} features The flags of the active host.
 * @property {string} dshHome
 * @property {(ctx: PluginValue) => object | undefined} scopeOf
 * @property {(key: object | undefined) => (object | undefined)[]} scopeChain From the global layer to the nearest.
 * @property {(key: object | undefined) => boolean} hasJobTools Whether a complete DSH has its job controller in that scope.
 * @property {(ctx: PluginValue, kind: string, name: string, setup: () => () => unknown) => () => void} effect
 *   A registration that `ctx` owns, and that the leak check reports.
 * @property {(ctx: PluginValue, disposer: () => unknown) => void} onDispose Adds an effect attributed to the host.
 * @property {(event: string, ...args: unknown[]) => void} emitIsolated Emits, and records listener errors.
 * @property {(event: string, agent: PluginValue, payload: object) => void} emitAgentEvent Like `emitIsolated`, in the agent's scope.
 * @property {(event: string, listener: (...args: PluginValue[]) => void) => void} addHostListener Listens in every scope.
 * @property {(agent: PluginValue) => object} getScopeTarget The `this` of a dispatch in the agent's scope.
 * @property {() => PluginValue[]} listActiveEntries The loader entries of the scenario's active plugins.
 * @property {() => PluginValue[]} listEntries The loader entries of the scenario's loaded plugins.
 * @property {(ctx: PluginValue) => PluginValue} findOwnerEntry The loader entry of the plugin that `ctx` belongs to.
 * @property {() => import('./row-editor.js').RowEditor} getRowEditor
 * @property {() => string[]} listSessionIds Of every session of the run, live or not.
 * @property {(id: string) => import('./session-persistence.js').StoredSession | undefined} readStoredSession
 * @property {(document: object) => string} formatYaml
 * @property {(id: string) => PluginValue} findEntry The loader entry of one of the scenario's plugins.
 * @property {(session: PluginValue) => PluginValue[]} getEvents A session's events, on any host.
 * @property {(session: PluginValue, type: string) => PluginValue} findLatestEvent Its newest event of a type, if it has one.
 * @property {(during: string, error: unknown) => undefined} recordCaughtError Reports an error that DSH only logs.
 * @property {(api: string) => never} reportUnsupported
 * @property {(path: string) => string} canonicalizePath
 * @property {(name: string) => Record<string, Function> | undefined} getImportedLibrary A library that a plugin has loaded.
 * @property {() => Promise<void>} waitForIo Waits as one file operation would.
 * @property {() => string[]} listOpenedSessions The ids of the run's sessions, including the closed ones.
 * @property {(service: string) => string | undefined} readServiceState What the service last wrote, also before a restart.
 * @property {(service: string, text: string) => void} writeServiceState
 * @property {(file: string) => string | undefined} readHomeFile Reads a file under DSH's home.
 * @property {(file: string, text: string) => void} writeHomeFile
 * @property {(file: string) => Record<string, PluginValue>} readHomeYaml
 */

/** @typedef {ReturnType<typeof createHelpers>} Helpers */

/** Only errors of this class give a tool result its code. */
class HarnessError extends Error {}

/** @param {Native} native */
function createHelpers(native) {
  /** Tracks a registration that is not an effect in DSH, until the returned disposer is called.
   * @param {string} kind @param {string} name */
  const trackRegistration = (kind, name) => native.effect(native.ctx, kind, name, () => () => {})

  /** Named entries in the global layer and in scopes. @template T */
  class Layers {
    /** @type {Set<{ scope: object | undefined, name: string, value: T }>} */
    #entries = new Set()

    /** @param {string} kind @param {() => void} onChange */
    constructor(kind, onChange = () => {}) {
      this.kind = kind
      this.onChange = onChange
    }

    /** Whether the layer that `ctx` registers in has this name. @param {PluginValue} ctx @param {string} name */
    has(ctx, name) {
      const scope = native.scopeOf(ctx)
      return [...this.#entries].some((entry) => entry.scope === scope && entry.name === name)
    }

    /** @param {PluginValue} ctx @param {string} name @param {T} value @param {() => void} [onRemove] */
    add(ctx, name, value, onRemove) {
      const entry = { scope: native.scopeOf(ctx), name, value }
      return native.effect(ctx, this.kind, name, () => {
        this.#entries.add(entry)
        this.onChange()
        return () => {
          this.#entries.delete(entry)
          onRemove?.()
          this.onChange()
        }
      })
    }

    /** The values in each layer that `key` sees, the global one first. @param {object | undefined} key */
    getVisibleLayers(key) {
      const getScopeValues = (/** @type {object | undefined} */ scope) =>
        [...this.#entries].filter((entry) => entry.scope === scope).map((entry) => entry.value)
      return native.scopeChain(key).map(getScopeValues)
    }
  }

  /**
   * Makes errors of a library's class. The real prototype is used only if a plugin imported `library`.
   * @param {string} library @param {string} name @param {Function} [base]
   */
  function createErrorFactory(library, name, base = HarnessError) {
    return (/** @type {string} */ code, /** @type {string} */ message, extra = {}) => {
      const { prototype } = native.getImportedLibrary(`@deepseek-ai/${library}`)?.[name] ?? base
      return /** @type {Error} */ (
        Object.setPrototypeOf(Object.assign(new Error(message), { name, code }, extra), prototype)
      )
    }
  }

  /**
   * Like `createErrorFactory`, for errors that are instances of `Class` with no code on earlier hosts.
   * @param {string} library @param {string} name
   */
  function createCodedErrorFactory(library, name) {
    const createError = createErrorFactory(library, name)
    return (/** @type {string} */ code, /** @type {string} */ message, Class = Error) =>
      native.features.CodedErrors ? createError(code, message) : new Class(message)
  }

  /** Emits `agent/paused`, and returns a function that emits `agent/resumed`. @param {PluginValue} agent @param {AbortSignal} [signal] */
  function pauseAgent(agent, signal) {
    if (!native.features.AgentPauses || agent === undefined) return () => {}
    const id = crypto.randomUUID()
    native.emitAgentEvent('agent/paused', agent, { id })
    return () => native.emitAgentEvent('agent/resumed', agent, { id, ...(signal?.aborted && { cancelled: true }) })
  }

  /** @param {string} ns @param {number | undefined} expected @param {number} actual */
  function assertRevision(ns, expected, actual) {
    if (expected === undefined || expected === actual) return
    const message = `settings namespace "${ns}" changed since it was read (expected revision ${expected}, now ${actual})`
    throw createErrorFactory('dsh-settings', 'SettingsConflictError', Error)('SETTINGS_CONFLICT', message, {
      expected,
      actual,
    })
  }

  /** @param {unknown} error */
  const isHarnessError = (error) =>
    [HarnessError, native.getImportedLibrary('@deepseek-ai/dsh-llm')?.HarnessError].some(
      (Class) => Class && error instanceof Class,
    )

  const errors = { isHarnessError, createErrorFactory, createCodedErrorFactory, assertRevision }
  return { ...native, ...utilities, ...jobChecks, ...errors, trackRegistration, Layers, pauseAgent }
}

/** The checks that both APIs of `jobs` have. */
const jobChecks = {
  /** @param {PluginValue} spec */
  validateJobSpec({ kind, label, outputLimitBytes }) {
    utilities.assertThat(kind.length > 0, 'invalid job kind: expected a non-empty string')
    utilities.assertThat(label.length > 0, 'invalid job label: expected a non-empty string')
    utilities.assertThat(
      outputLimitBytes === undefined || (Number.isSafeInteger(outputLimitBytes) && outputLimitBytes > 0),
      `invalid outputLimitBytes: expected a positive safe integer, got ${JSON.stringify(outputLimitBytes)}`,
    )
  },

  missingControllerMessage:
    'background jobs unavailable: no job controller serves this agent (load @deepseek-ai/dsh-tool-jobs in its composition)',

  /** @param {number} timeoutMs */
  validateJobTimeout(timeoutMs) {
    utilities.assertThat(
      Number.isFinite(timeoutMs) && timeoutMs > 0,
      `invalid wait timeout: expected a positive number of milliseconds, got ${JSON.stringify(timeoutMs)}`,
    )
  },

  /** @param {number} limit */
  formatJobLimit: (limit) =>
    `background job limit reached for this owner (limit: ${limit}); ` +
    'use job_kill to stop an unneeded job, wait for it to finish, then retry',
}

const utilities = {
  /** @param {unknown} condition @param {string} message @param {ErrorConstructor} [Class] @returns {void} */
  assertThat(condition, message, Class = Error) {
    if (!condition) throw new Class(message)
  },

  /** DSH leaves out what is `undefined`. @template {object} T @param {T} object @returns {T} */
  omitUndefined(object) {
    return /** @type {T} */ (Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)))
  },

  /** @param {string} key */
  compareBy: (key) => (/** @type {PluginValue} */ a, /** @type {PluginValue} */ b) =>
    a[key] < b[key] ? -1 : +(a[key] > b[key]),

  /** @param {PluginValue} value @returns {value is Record<string, PluginValue>} */
  isPlainObject(value) {
    return (
      typeof value === 'object' && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value))
    )
  },

  /** @param {PluginValue} base @param {PluginValue} override @returns {PluginValue} */
  mergeDeep(base, override) {
    const { isPlainObject, mergeDeep } = utilities
    if (!isPlainObject(base) || !isPlainObject(override)) return override === undefined ? base : override
    const changes = Object.entries(override).map(([key, value]) => [key, mergeDeep(base[key], value)])
    return { ...base, ...Object.fromEntries(changes) }
  },

  /** Copies JSON data, and throws a `TypeError` for anything else.
   * @param {PluginValue} value @param {(found: string, path: string) => string} formatError @returns {PluginValue} */
  cloneJson(value, formatError, path = '$') {
    const { cloneJson, isPlainObject, omitUndefined } = utilities
    if (Array.isArray(value)) return value.map((item, index) => cloneJson(item, formatError, `${path}[${index}]`))
    if (isPlainObject(value)) {
      const entries = Object.entries(omitUndefined(value))
      return Object.fromEntries(entries.map(([key, item]) => [key, cloneJson(item, formatError, `${path}.${key}`)]))
    }
    if (value === null || Number.isFinite(value) || ['string', 'boolean'].includes(typeof value)) return value
    const names = { number: 'a non-finite number', undefined: 'undefined', object: `a ${value?.constructor?.name}` }
    throw new TypeError(formatError(/** @type {PluginValue} */ (names)[typeof value] ?? `a ${typeof value}`, path))
  },

  /** Settles as `promise` does, or as `aborted()` does if the signal comes first.
   * @template T @param {T} promise @param {AbortSignal | undefined} signal @param {() => Awaited<T>} aborted
   * @returns {Promise<Awaited<T>>} */
  raceWithAbort: (promise, signal, aborted) =>
    new Promise((resolve, reject) => {
      /** @param {(value: any) => void} settle */
      const withCleanup = (settle) => (/** @type {unknown} */ value) => {
        signal?.removeEventListener('abort', abort)
        settle(value)
      }
      const abort = withCleanup(() => {
        try {
          resolve(aborted())
        } catch (error) {
          reject(error)
        }
      })
      if (signal?.aborted) return abort(undefined)
      signal?.addEventListener('abort', abort)
      Promise.resolve(promise).then(withCleanup(resolve), withCleanup(reject))
    }),

  /** Runs jobs one at a time, whether or not earlier ones failed. */
  createSerialQueue() {
    /** @type {Promise<unknown>} */
    let last = Promise.resolve()
    return /** @template T @param {() => T} job */ (job) => {
      const result = last.then(job)
      last = result.catch(() => {})
      return result
    }
  },

  /** @param {PluginValue} fs @param {PluginValue} target @param {AbortSignal} [signal] */
  async *streamText(fs, target, signal) {
    yield* [await fs.readText(target, signal), '']
  },
}

export default createHelpers
