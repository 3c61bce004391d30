// Observes plugins' listeners: their first call, what they wait for, what they throw, and whether they call `next()`.
import { findPluginCaller } from './attribution.js'
import { recordCaughtError } from './caught-errors.js'
import { interceptMethod, observeCall, unwrapService, wrapFunction } from './intercept.js'
import { isRemovedEvent } from './removed.js'
import { record, recordObservation } from './report.js'
import { watchListenerAbort } from './tool-bodies.js'
import { trackWait } from './waits.js'

/** The waterfalls for which `undefined` is not a valid result. */
const EVENTS_THAT_REQUIRE_RESULT = new Set([
  'agent/pre-step',
  'agent/request',
  'approval/request',
  'llm/stream',
  'system-prompt/assemble',
  'tools/execute',
  'tools/post-execute',
  'tools/pre-execute',
])
const TOOL_STAGE_EVENT_PATTERN = /^tools\/(pre-|post-)?execute$/
/** The other events whose listeners get the turn's signal and block the turn. */
const TURN_EVENT_PATTERN = /^agent\/(pre-step|request|request-error|turn-stopping)$|^system-prompt\/assemble$/
/** The events whose listeners process an HTTP request. */
const REQUEST_EVENT_PATTERN = /^(connection\/request|webserver\/(authorize|request))$/
/** The notifications whose emitter fails if a listener throws synchronously. */
const ERROR_PROPAGATING_EVENT_PATTERN = /^(agent|session)\/created$|\/change$/

/**
 * @param {any} ctx
 * @param {(exec: any, attribution: import('./attribution.js').Attribution) => () => void} enterToolStage Called when a plugin's listener gets
 * a tool call. The function that it returns is called when the listener has settled.
 */
export function observeListeners(ctx, enterToolStage) {
  /** @type {Map<unknown, string>} The mode of the latest dispatch of each event. */
  const dispatchModes = new Map()
  ctx.on('internal/dispatch', (/** @type {string} */ mode, /** @type {unknown} */ event) => {
    dispatchModes.set(event, mode)
  })

  /** @param {string} event @param {import('./attribution.js').Attribution} attribution @returns {import('./intercept.js').Interceptor} */
  function createInterceptor(event, attribution) {
    const description = `a listener for "${event}"`
    let wasCalled = false
    return (proceed, args) => {
      if (!wasCalled) record('listener_called', { event })
      wasCalled = true
      const mode = dispatchModes.get(event)
      if (mode === 'emit') {
        return observeCall(
          proceed,
          ({ isRejected, value, isHandled = !ERROR_PROPAGATING_EVENT_PATTERN.test(event) }) => {
            if (isRejected && isHandled) recordCaughtError(description, value, attribution)
          },
        )
      }
      let hasCalledNext = false
      if (mode === 'waterfall' && typeof args.at(-1) === 'function') {
        const next = wrapFunction(args.at(-1), (callNext) => {
          hasCalledNext = true
          return callNext()
        })
        args = args.with(-1, next)
      }
      const exec = TOOL_STAGE_EVENT_PATTERN.test(event) ? args[0] : undefined
      const leaveToolStage = exec && enterToolStage(exec, attribution)
      const stopWatching = TURN_EVENT_PATTERN.test(event) ? watchListenerAbort(event, args, attribution) : undefined
      return trackWait(
        { description, attribution, exec },
        () => proceed(args),
        ({ isRejected, value }) => {
          leaveToolStage?.()
          stopWatching?.()
          if (isRejected) {
            // A listener of `fs/*` rejects a write by throwing an error of another class.
            const isFsListenerBug = event.startsWith('fs/') && /^(Type|Reference|Range|Syntax)Error$/.test(value?.name)
            if (REQUEST_EVENT_PATTERN.test(event)) recordCaughtError(description, value, attribution, 'handler')
            if (exec || isFsListenerBug || event === 'approval/request')
              recordCaughtError(description, value, attribution)
          } else if (value == null && !hasCalledNext && EVENTS_THAT_REQUIRE_RESULT.has(event)) {
            recordObservation('next_not_called', { event }, attribution)
          }
        },
      )
    }
  }

  interceptMethod(unwrapService(ctx.events), 'on', (proceed, args) => {
    const [event, listener] = args
    const isObservable = typeof event === 'string' && !event.startsWith('internal/') && typeof listener === 'function'
    const attribution = isObservable && findPluginCaller()
    if (!attribution) return proceed()
    if (isRemovedEvent(event)) recordObservation('removed_read', { member: `the event ${event}` }, attribution)
    if (event === 'dispose' || event === 'ready') {
      recordObservation('note', { text: `it listens for "${event}", which DSH never emits` }, attribution)
    }
    return proceed(args.with(1, wrapFunction(listener, createInterceptor(event, attribution))))
  })
}
