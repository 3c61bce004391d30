// `sessionProjections`: values that plugins fold out of a session's log.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */

/**
 * @typedef {object} Fold The state of one projection for one session.
 * @property {unknown} state
 * @property {number} nextSeq
 * @property {{ error: unknown }} [failure] Set if `apply` threw, which freezes the fold.
 * @property {{ state: unknown }} [published] The state at the last notification.
 * @property {unknown} [view] The view at the last notification.
 */
/** @typedef {{ definition: PluginValue, wire: PluginValue, referenceCount: number, folds: WeakMap<object, Fold> }} Projection */

/** @param {Helpers} helpers */
export default (helpers) => {
  const { assertThat, features } = helpers
  const createStateError = helpers.createErrorFactory('dsh-llm', 'HarnessError')
  /** @type {Map<string, Projection>} */
  const projections = new Map()
  /** The keys that plugins have ever registered. Any other key may be that of one of DSH's own projections. */
  const pluginKeys = new Set()
  /** @type {Set<Function>[]} */
  const [listeners, eventListeners] = [new Set(), new Set()]
  const computeProjectionView = (/** @type {Projection} */ { wire }, /** @type {unknown} */ state) =>
    wire.viewSchema.parse(wire.view(state))
  const isInSummary = (/** @type {PluginValue} */ wire) => wire && wire.summary !== false

  /** @param {Projection} projection @param {Fold} fold @param {PluginValue} event */
  function applyEvent({ definition }, fold, event) {
    if (fold.failure) return
    try {
      Object.assign(fold, { state: definition.apply(fold.state, event), nextSeq: event.seq + 1 })
    } catch (error) {
      if (!features.FrozenProjections) throw error
      fold.failure = { error }
    }
  }

  /** Returns the fold after the events before `endSeq`. @param {Projection} projection @param {PluginValue} session */
  function getFoldedState(projection, session, endSeq = session.seq) {
    const { definition, folds } = projection
    const initArguments = features.ReworkedServices ? [session.header, session.inheritedEventCount] : []
    /** @type {Fold} */
    const fold = folds.get(session) ?? { state: definition.init(...initArguments), nextSeq: 0 }
    if (fold.nextSeq < endSeq && !fold.failure) {
      for (const event of helpers.getEvents(session).slice(fold.nextSeq, endSeq)) applyEvent(projection, fold, event)
    }
    folds.set(session, fold)
    return fold
  }

  /** @param {Projection} projection @param {PluginValue} session */
  function readState(projection, session) {
    const { state, failure } = getFoldedState(projection, session)
    if (failure) throw failure.error
    return state
  }

  /** Applies `event`, and returns the new value if listeners must be notified. @param {Projection} projection @param {PluginValue} session @param {PluginValue} event */
  function advanceProjection(projection, session, event) {
    const fold = getFoldedState(projection, session, event.seq)
    const previous = features.FrozenProjections ? fold.published : { state: fold.state }
    if (fold.nextSeq === event.seq && !fold.failure) {
      applyEvent(projection, fold, event)
      const { failure } = /** @type {Fold} */ (fold)
      if (failure) helpers.recordCaughtError(`the projection "${projection.definition.key}"`, failure.error)
    }
    fold.published = { state: fold.state }
    if (fold.failure || !projection.wire || (previous && Object.is(previous.state, fold.state))) return undefined
    const [previousView, hasListeners] = [fold.view, listeners.size + eventListeners.size > 0]
    fold.view = hasListeners ? projection.wire.view(fold.state) : undefined
    if (!hasListeners || (features.ReworkedServices && Object.is(previousView, fold.view))) return undefined
    return { key: projection.definition.key, val: projection.wire.viewSchema.parse(fold.view) }
  }

  helpers.addHostListener('session/created', (session) => {
    if (!features.ReworkedServices || session.seq !== 0) return
    for (const projection of projections.values()) getFoldedState(projection, session)
  })

  helpers.addHostListener('session/event', (session, event) => {
    const changes = []
    for (const projection of projections.values()) {
      const change = advanceProjection(projection, session, event)
      if (!change) continue
      changes.push(change)
      for (const listener of listeners) listener(session, change.key, change.val, event.seq)
    }
    if (changes.length > 0) for (const listener of eventListeners) listener(session, changes, event.seq)
  })

  /** Throws unless `definition` can share the registration of `existing`. @param {Projection} existing @param {PluginValue} definition */
  function assertCompatibleProjection(existing, { key, stateVersion, wire }) {
    const formatConflict = (/** @type {string} */ kind, /** @type {string} */ first, /** @type {string} */ second) =>
      `session ${kind} key ${JSON.stringify(key)} is already registered ${first}; refusing to share it with ${second}`
    const [firstVersion, firstSummary] = [existing.definition.stateVersion, isInSummary(existing.wire)]
    const versions = /** @type {const} */ ([`at stateVersion ${firstVersion}`, `stateVersion ${stateVersion}`])
    assertThat(features.FrozenProjections || firstVersion === stateVersion, formatConflict('projection', ...versions))
    assertThat(
      !features.ProjectionHandles || firstSummary === isInSummary(wire),
      formatConflict('projection', `with summary=${firstSummary}`, `summary=${isInSummary(wire)}`),
    )
    if (firstVersion !== stateVersion)
      throw createStateError('SESSION_STATE_VERSION_CONFLICT', formatConflict('state', ...versions))
  }

  /** @param {PluginValue} ctx @param {PluginValue} definition */
  function addProjection(ctx, definition) {
    const { key, stateVersion } = definition
    assertThat(
      Number.isSafeInteger(stateVersion) && stateVersion >= 0,
      `session projection ${JSON.stringify(key)} stateVersion must be a non-negative integer, got ${stateVersion}`,
    )
    const wire = features.ReworkedServices
      ? definition.wire
      : { viewSchema: definition.schema, view: (/** @type {unknown} */ state) => definition.view(state) }
    const projection = projections.get(key) ?? { definition, wire, referenceCount: 0, folds: new WeakMap() }
    assertCompatibleProjection(projection, definition)
    const dispose = helpers.effect(ctx, 'session projection', key, () => {
      projections.set(key, projection)
      pluginKeys.add(key)
      projection.referenceCount++
      return () => void (--projection.referenceCount === 0 && projections.delete(key))
    })
    return { projection, dispose }
  }

  /** Returns a disposer that is also a promise of a handle. @param {PluginValue} ctx @param {PluginValue} definition */
  function registerWithHandle(ctx, definition) {
    let [dispose, isAwaited] = [() => {}, false]
    const ready = (async () => {
      const registration = addProjection(ctx, definition)
      dispose = registration.dispose
      await undefined
      const stateOf = (/** @type {PluginValue} */ session) => readState(registration.projection, session)
      const createStateReader = (/** @type {PluginValue} */ session) => () => stateOf(session)
      return { dispose: async () => void dispose(), stateOf, readerFor: createStateReader }
    })()
    ready.catch((error) =>
      setImmediate(() => isAwaited || helpers.recordCaughtError('a registration of a projection', error)),
    )
    /** @param {'then' | 'catch' | 'finally'} method */
    const createForwardingListener =
      (method) =>
      (/** @type {PluginValue[]} */ ...args) => ((isAwaited = true), Reflect.apply(ready[method], ready, args))
    return Object.assign(dispose, {
      then: createForwardingListener('then'),
      catch: createForwardingListener('catch'),
      finally: createForwardingListener('finally'),
    })
  }

  /** @param {string} key */
  function assertPluginKey(key) {
    if (!pluginKeys.has(key)) helpers.reportUnsupported(`the session projection "${key}", which no plugin registered`)
  }

  /** @param {PluginValue} session @param {Iterable<string>} [keys] */
  function getProjections(session, keys) {
    const selectedKeys = keys && features.ReworkedServices ? new Set(keys) : undefined
    selectedKeys?.forEach(assertPluginKey)
    /** @type {Record<string, unknown>[]} */
    const [values, meta] = [{}, {}]
    let firstFailure
    for (const [key, projection] of projections) {
      if (selectedKeys?.has(key) === false) continue
      const { state, nextSeq, failure } = getFoldedState(projection, session)
      const { stateVersion } = projection.definition
      meta[key] = { seq: nextSeq - 1, stateVersion, registered: true, error: failure !== undefined }
      if (!projection.wire) continue
      firstFailure ??= failure
      values[key] = computeProjectionView(projection, state)
    }
    return { asOfSeq: session.seq - 1, values, ...(features.FrozenProjections && { meta }), ...firstFailure }
  }

  /** @param {PluginValue} ctx @param {Set<Function>} table @param {string} name @param {Function} listener */
  const addListener = (ctx, table, name, listener) =>
    helpers.effect(ctx, 'projection listener', name, () => (table.add(listener), () => void table.delete(listener)))

  return {
    getProjections,
    snapshot: getProjections,

    /** @this {BoundService} @param {PluginValue} definition */
    register(definition) {
      return features.ProjectionHandles
        ? registerWithHandle(this.ctx, definition)
        : addProjection(this.ctx, definition).dispose
    },

    /** @param {PluginValue} session @param {string} key */
    stateOf(session, key) {
      assertPluginKey(key)
      const projection = projections.get(key)
      return projection && readState(projection, session)
    },

    /** @this {BoundService} @param {Function} listener */
    onChanged(listener) {
      return addListener(this.ctx, listeners, 'onChanged', listener)
    },

    /** @this {BoundService} @param {Function} listener */
    onEventChanged(listener) {
      return addListener(this.ctx, eventListeners, 'onEventChanged', listener)
    },
  }
}
