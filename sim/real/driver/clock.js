// Replaces Node's timers and `Date` with a virtual clock. On the wall clock, machine load would reorder a run's events.
import { AsyncResource } from 'node:async_hooks'
import timers from 'node:timers'
import promises from 'node:timers/promises'
import { promisify } from 'node:util'

/** The phases, which order the entries that are due at the same time. See `Phase` in sim/world/clock.rs. */
export const [DRAINED_PHASE, TIMER_PHASE, IO_PHASE, IMMEDIATE_PHASE, SCENARIO_PHASE] = [0, 1, 2, 3, 4]
const MAX_DELAY_MS = 2 ** 31 - 1

/** @typedef {{due: number, phase: number, callback: () => void, timer?: Timeout}} Entry */

/** @type {Set<Entry>} In creation order. */
const entries = new Set()
let time = 0
let epoch = 0
let timerCount = 0

export const realTimers = { ...timers }
export const now = () => time

/** @param {number} unixMillis The date at time 0. */
export function resetClock(unixMillis) {
  entries.clear()
  time = 0
  epoch = unixMillis
}

/** Advances the clock by `millis` without firing any entry. @param {number} millis */
export function advanceTime(millis) {
  time += millis
}

/** Schedules `callback` after `delay`. Returns a function that cancels it. @param {number} delay @param {() => void} callback @param {Timeout} [timer] */
export function schedule(delay, callback, phase = IO_PHASE, timer) {
  const entry = { due: time + delay, phase, callback, timer }
  entries.add(entry)
  return () => void entries.delete(entry)
}

/** Resolves after `delay`, or as soon as the signal is aborted. @param {number} delay @param {AbortSignal} [signal] */
export const waitOrAbort = (delay, signal) =>
  new Promise((resolve) => {
    const finish = () => {
      cancel()
      signal?.removeEventListener('abort', finish)
      resolve(undefined)
    }
    const cancel = schedule(delay, finish)
    if (signal?.aborted) finish()
    else signal?.addEventListener('abort', finish)
  })

/** @param {number} delay @param {number} phase @returns {Promise<void>} */
export const waitForEventLoopPhase = (delay, phase) => new Promise((resolve) => schedule(delay, resolve, phase))

export function peekNextScheduledCallback() {
  let earliest
  for (const entry of entries)
    if (!earliest || (entry.due - earliest.due || entry.phase - earliest.phase) < 0) earliest = entry
  return earliest
}

/** @param {Entry} entry @param {(entry: Entry) => void} onDue Called first, at the entry's time. */
export function runScheduledCallback(entry, onDue) {
  entries.delete(entry)
  time = Math.max(time, entry.due)
  onDue(entry)
  entry.callback()
}

export const listPendingTimers = () => [...entries].sort((a, b) => a.due - b.due).flatMap(({ timer }) => timer ?? [])

class Timeout {
  #id = ++timerCount
  #isReferenced = true
  #isCleared = false
  #cancel = () => {}
  #callback
  origin = new Error()
  startTime = time

  /** @param {Function} callback @param {unknown} delay @param {unknown[]} args @param {boolean} repeats */
  constructor(callback, delay, args, repeats) {
    // Throws Node's own error for a `callback` that is not a function.
    if (typeof callback !== 'function') realTimers.setTimeout(callback)
    this.#callback = AsyncResource.bind(() => callback.apply(this, args))
    this.delay = Number(delay) >= 1 && Number(delay) <= MAX_DELAY_MS ? Math.trunc(Number(delay)) : 1
    this.repeats = repeats
    this.refresh()
  }

  refresh() {
    this.#cancel()
    if (!this.#isCleared) this.#cancel = schedule(this.delay, () => this.#onTimeout(), TIMER_PHASE, this)
    return this
  }

  #onTimeout() {
    this.#callback()
    if (this.repeats) this.refresh()
  }

  /** Fires the timer now, and cancels its schedule. A timeout can still be refreshed. */
  fireOnce() {
    if (this.#isCleared) return
    if (this.repeats) this.close()
    else this.#cancel()
    this.#callback()
  }

  close() {
    this.#isCleared = true
    this.#cancel()
    return this
  }

  ref() {
    this.#isReferenced = true
    return this
  }

  unref() {
    this.#isReferenced = false
    return this
  }

  hasRef = () => this.#isReferenced;
  [Symbol.toPrimitive] = () => this.#id;
  [Symbol.dispose] = () => void this.close()
}

/** @param {unknown} timer */
function clearTimer(timer) {
  if (timer instanceof Timeout) timer.close()
  else
    listPendingTimers()
      .find((pending) => Number(pending) === Number(timer))
      ?.close()
}

/** @param {boolean} repeats @returns {(callback: Function, delay?: unknown, ...args: unknown[]) => Timeout} */
const createTimerFunction =
  (repeats) =>
  (callback, delay, ...args) =>
    new Timeout(callback, delay, args, repeats)

/** @param {number} [delay] @param {unknown} [value] @param {{signal?: AbortSignal, ref?: boolean}} options */
const sleep = (delay, value, { signal, ref = true } = {}) =>
  new Promise((resolve) => {
    const finish = () => {
      timer.close()
      signal?.removeEventListener('abort', finish)
      // Node's own error for an aborted wait.
      resolve(signal?.aborted ? promises.setImmediate(value, { signal }) : value)
    }
    const timer = new Timeout(finish, delay, [], false)
    if (!ref) timer.unref()
    if (signal?.aborted) finish()
    else signal?.addEventListener('abort', finish)
  })

/** Replaces Node's timer functions and time sources. */
export function installVirtualClock() {
  const setTimeout = Object.assign(createTimerFunction(false), { [promisify.custom]: sleep })
  const replacements = {
    setTimeout,
    setInterval: createTimerFunction(true),
    clearTimeout: clearTimer,
    clearInterval: clearTimer,
  }
  Object.assign(timers, replacements)
  Object.assign(globalThis, replacements)
  Object.assign(promises, {
    setTimeout: sleep,
    /** @param {Parameters<typeof sleep>} args */
    async *setInterval(...args) {
      for (;;) yield sleep(...args)
    },
  })
  promises.scheduler.wait = async (delay, options) => void (await sleep(delay, undefined, options))
  AbortSignal.timeout = (delay) => {
    const controller = new AbortController()
    const reason = new DOMException('The operation was aborted due to timeout', 'TimeoutError')
    setTimeout(() => controller.abort(reason), delay).unref()
    return controller.signal
  }
  Date.now = () => epoch + time
  globalThis.Date = new Proxy(Date, {
    construct: (target, args, subclass) => Reflect.construct(target, args.length ? args : [Date.now()], subclass),
  })
  performance.now = now
  process.hrtime.bigint = () => BigInt(time) * 1_000_000n
}
