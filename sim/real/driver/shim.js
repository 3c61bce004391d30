// The driver's side of a scripted program: a real process whose script runs on the virtual clock. See shim.rs.
import { now, schedule, realTimers } from './clock.js'
import { wrapFunction } from './intercept.js'
import { record, reportUnsupported } from './report.js'
import { readLine, writeLine } from './protocol.js'

/** Records the first message of a shim. @param {number} process @param {any} startMessage */
export function recordProcessStart(process, startMessage) {
  if (startMessage.unsupported) reportUnsupported(startMessage.unsupported)
  record('spawned', { process, ...startMessage.started })
  return startMessage.started
}

export class Shim {
  isFrozen = false
  /** Whether the script has ended or the process was killed, so that an `exit` event will follow. */
  isExiting = false
  /** Whether the plugin has subscribed to the exit. */
  isExitAwaited = false
  startTime = now()
  #outputLengths = [0, 0]
  /** @type {number | null} */
  #due = null
  #cancel = () => {}
  /** @type {(() => void) | undefined} Set from the real exit until Node is told of it. */
  #deliverExit
  #child
  #control
  #processNumber

  /** @param {any} child @param {any} control A socket to it. @param {number} processNumber @param {import('./attribution.js').Attribution} attribution */
  constructor(child, control, processNumber, attribution) {
    control._handle.readStop()
    control._handle.setBlocking(true)
    this.#child = child
    this.#control = control
    this.#processNumber = processNumber
    this.attribution = attribution
    /** @type {{program: string, cwd: string}} */
    this.invocation = recordProcessStart(processNumber, readLine(control._handle.fd))
    this.#setReferenced(false)
    child.ref = child.unref = () => {}
    child._handle.kill = wrapFunction(child._handle.kill, (proceed) => (this.scheduleExitEvent(), proceed()))
    const { promise, resolve } = Promise.withResolvers()
    /** Resolves at the real exit, before the `exit` event. */
    this.exited = promise
    const { onexit } = child._handle
    child._handle.onexit = (/** @type {number} */ code, /** @type {string} */ signal) => {
      this.#cancel()
      control.destroy()
      this.recordExit(signal ? null : code, signal || null)
      this.#deliverExit = () => onexit(code, signal)
      this.scheduleExitEvent()
      resolve(undefined)
    }
    this.#sendTick(false)
  }

  get pid() {
    return this.#child.pid
  }

  /**
   * Call it whenever the process may be about to exit. As in the model, the `exit` event then follows the timers and the
   * I/O that are due already. Otherwise it would race with the disk.
   */
  scheduleExitEvent() {
    schedule(0, () => {
      const deliverExit = this.#deliverExit
      this.#deliverExit = undefined
      deliverExit?.()
    })
  }

  /** @param {number | null} code @param {string | null} signal */
  recordExit(code, signal) {
    record('exited', { process: this.#processNumber, code, signal })
  }

  /** Whether the standard input has received data, and is not closed. */
  hasOpenInput() {
    const { stdin } = this.#child
    return Boolean(stdin?.bytesWritten && !stdin.writableEnded)
  }

  /** Sets whether the process keeps the event loop alive. @param {boolean} isReferenced */
  #setReferenced(isReferenced) {
    for (const handle of [this.#child, ...this.#child.stdio].map((owner) => owner?._handle))
      handle?.[isReferenced ? 'ref' : 'unref']()
  }

  /** Sends a tick with the time and the input length, and handles the response. @param {boolean} shouldExecute Whether to execute the effect that is due. */
  #sendTick(shouldExecute) {
    const { stdin } = this.#child
    const isInputClosed = !stdin || stdin.writableEnded || stdin.destroyed
    let response
    try {
      const { fd } = this.#control._handle
      writeLine(fd, {
        now: now() - this.startTime,
        inputLength: stdin?.bytesWritten ?? 0,
        isInputClosed,
        isFrozen: this.isFrozen,
        shouldExecute,
      })
      response = readLine(fd)
    } catch (/** @type {any} */ error) {
      if (error.code !== 'EPIPE' && error.code !== 'ECONNRESET') throw error
    }
    if (response?.unsupported) reportUnsupported(response.unsupported)
    if (!response || response.progress.isExiting) {
      this.isExiting = true
      return this.#setReferenced(true)
    }
    const { outputLengths, due } = response.progress
    if (String(outputLengths) !== String(this.#outputLengths))
      record('input_received', { process: this.#processNumber })
    this.#outputLengths = outputLengths
    if (due === this.#due && !shouldExecute) return
    this.#cancel()
    this.#due = due
    if (due !== null) this.#cancel = schedule(Math.max(0, this.startTime + due - now()), () => this.#sendTick(true))
  }

  /** Returns whether all input and output has been delivered. If not, keeps the event loop alive. */
  synchronize() {
    const streams = [this.#child.stdout, this.#child.stderr]
    if (streams.some((stream, index) => stream?._handle?.reading && stream.bytesRead < this.#outputLengths[index])) {
      realTimers.setTimeout(() => {}, 1)
      return false
    }
    if (!this.isExiting) this.#sendTick(false)
    return !this.isExiting
  }

  freeze() {
    this.isFrozen = true
    if (!this.isExiting) this.#sendTick(false)
  }

  kill() {
    this.#child.kill('SIGKILL')
    this.isExiting = true
    this.#setReferenced(true)
  }
}
