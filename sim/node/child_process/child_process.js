// node:child_process: its argument forms, ChildProcess, and the functions that collect output.

/** @typedef {(error: any, stdout: string | Buffer, stderr: string | Buffer) => void} ExecCallback */

/** @param {Record<'spawn' | 'spawnSync', (...args: any[]) => any>} native @param {import('../../engine/types.js').Require} require */
export default (native, require) => {
  const EventEmitter = require('node:events')
  const { aborted, coded, invalidType, unsupported } = require('sim:errors')

  /** Parses `(file[, args][, options][, callback])`. @param {unknown} file @param {any[]} rest */
  function parseArguments(file, rest, name = 'file') {
    if (typeof file !== 'string') throw invalidType(name, 'of type string', file)
    if (file === '')
      throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', `The argument '${name}' cannot be empty. Received ''`)
    if (rest[0] != null && Object(rest[0]) !== rest[0]) throw invalidType('args', 'of type object', rest[0])
    /** @type {unknown[]} */
    const args = Array.isArray(rest[0]) ? rest[0] : []
    if ([file, ...args].some((argument) => typeof argument === 'string' && argument.includes('\0'))) {
      throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', "The argument 'args' must be a string without null bytes")
    }
    const options = { ...rest.find((item) => item && typeof item === 'object' && !Array.isArray(item)) }
    if (Array.isArray(rest[0]) && rest[1] != null && Object(rest[1]) !== rest[1])
      throw invalidType('options', 'of type object', rest[1])
    validateOptions(options)
    return { file, args, options, callback: rest.find((item) => typeof item === 'function') }
  }

  /** @param {Record<string, any>} options */
  function validateOptions({ timeout, maxBuffer, shell, signal, env, ...options }) {
    const getValidators = () => require('sim:validate')
    if (timeout != null) getValidators().validateInteger('timeout', timeout)
    if (maxBuffer != null) getValidators().validateNumber('options.maxBuffer', maxBuffer)
    if (signal !== undefined) getValidators().validateSignal('options.signal', signal)
    if (shell != null && typeof shell !== 'boolean' && typeof shell !== 'string')
      throw invalidType('options.shell', 'one of type boolean or string', shell)
    for (const name of ['detached', 'windowsHide', 'windowsVerbatimArguments'])
      if (options[name] != null && typeof options[name] !== 'boolean')
        throw invalidType(`options.${name}`, 'of type boolean', options[name])
    if (
      env !== process.env &&
      Object.values(env ?? {}).some((value) => typeof value === 'string' && value.includes('\0'))
    )
      throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', "The property 'options.env' must be a string without null bytes")
  }

  /** Returns three modes, each `pipe`, `ignore`, `inherit` or a file descriptor. @param {any} stdio */
  function normalizeStdio(stdio) {
    const stdioModes = Array.isArray(stdio) ? stdio : [stdio, stdio, stdio]
    if (stdioModes.slice(3).some((mode) => mode != null && mode !== 'ignore'))
      unsupported('child_process with IPC or extra pipes')
    return [0, 1, 2].map((fd) => {
      const mode = stdioModes[fd] === 'overlapped' ? 'pipe' : (stdioModes[fd]?.fd ?? stdioModes[fd] ?? 'pipe')
      if (['pipe', 'ignore', 'inherit'].includes(mode) || (typeof mode === 'number' && (fd > 0 || mode === 0)))
        return mode
      if (typeof mode !== 'string' || mode === 'ipc')
        return unsupported('child_process with a stream, a file or IPC as stdio')
      throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', `The argument 'stdio' is invalid. Received '${mode}'`)
    })
  }

  class ChildProcess extends EventEmitter {
    #handle
    connected = false
    killed = false
    timedOut = false
    /** @type {number | null} */
    exitCode = null
    /** @type {string | null} */
    signalCode = null

    /** @param {ReturnType<typeof parseArguments>} launch */
    constructor({ file, args, options }) {
      super()
      const { signal, timeout, killSignal } = options
      const abort = () => this.kill(killSignal) && this.emit('error', aborted(signal.reason))
      /** @param {number | null} code @param {string | null} signalName @param {Error} [error] */
      const onExit = (code, signalName, error) => {
        Object.assign(this, { exitCode: code, signalCode: signalName })
        clearTimeout(timer)
        signal?.removeEventListener('abort', abort)
        this.stdio[0]?.destroy()
        if (error) this.emit('error', error)
        else this.emit('exit', code, signalName)
      }
      const onClose = () => this.emit('close', this.exitCode, this.signalCode)
      this.#handle = native.spawn(file, args, options, normalizeStdio(options.stdio), onExit, onClose)
      const { pid, argv, streams } = this.#handle
      const stdio = streams.map((/** @type {unknown} */ stream) => stream ?? null)
      Object.assign(this, {
        pid,
        spawnfile: argv[0],
        spawnargs: argv,
        stdin: stdio[0],
        stdout: stdio[1],
        stderr: stdio[2],
      })
      /** @type {any[]} */
      this.stdio = stdio
      const timer = timeout > 0 ? setTimeout(() => (this.timedOut = this.kill(killSignal)), timeout) : undefined
      if (pid) process.nextTick(() => this.emit('spawn'))
      if (signal?.aborted) process.nextTick(abort)
      else signal?.addEventListener('abort', abort, { once: true })
    }

    /** @param {string | symbol} event @param {(...args: any[]) => void} listener */
    on(event, listener) {
      if (event === 'exit' || event === 'close') this.#handle.markAwaited()
      return super.on(event, listener)
    }

    /** @param {string | number} [signal] */
    kill(signal) {
      const wasSignalSent = this.#handle.kill(signal)
      this.killed ||= wasSignalSent
      return wasSignalSent
    }

    ref() {}

    unref() {}

    [Symbol.dispose]() {
      this.kill()
    }
  }

  /** @param {Buffer} bytes @param {any} encoding */
  const decodeOutput = (bytes, encoding) => (bytes && Buffer.isEncoding(encoding) ? bytes.toString(encoding) : bytes)

  /** @param {ReturnType<typeof parseArguments>} launch */
  function spawnAndCollect({ file, args, options, callback }) {
    const { timeout, stdio: _, maxBuffer = 1024 * 1024, encoding = 'utf8', ...rest } = options
    const child = new ChildProcess({ file, args, options: rest, callback })
    const commandLine = [file, ...args].join(' ')
    /** @type {any} */
    let failure
    function stop() {
      for (const stream of child.stdio.slice(1)) stream.destroy()
      return child.kill(options.killSignal)
    }
    const outputs = ['stdout', 'stderr'].map((name, index) => {
      const stream = child.stdio[index + 1]
      /** @type {Buffer[]} */
      const chunks = []
      let remainingBytes = maxBuffer ?? Infinity
      const isText = Buffer.isEncoding(encoding)
      if (isText) stream.setEncoding(encoding)
      stream.on('data', (/** @type {any} */ chunk) => {
        chunks.push(chunk.slice(0, Math.max(remainingBytes, 0)))
        remainingBytes -= Buffer.byteLength(chunk, isText ? encoding : undefined)
        if (remainingBytes >= 0) return
        failure ??= coded(RangeError, 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER', `${name} maxBuffer length exceeded`)
        stop()
      })
      return () => (isText ? chunks.join('') : Buffer.concat(chunks))
    })
    const timer = timeout > 0 ? setTimeout(() => (child.timedOut = stop()), timeout) : undefined
    /** @param {number | null} code @param {string | null} signal */
    function finish(code, signal) {
      clearTimeout(timer)
      child.removeListener('close', finish)
      const [stdout, stderr] = outputs.map((output) => output())
      if (!failure && code !== 0) {
        failure = Object.assign(new Error(`Command failed: ${commandLine}\n${stderr}`), {
          code,
          killed: child.killed,
          signal,
        })
      }
      callback?.(
        failure ? Object.assign(failure, { cmd: commandLine, timedOut: child.timedOut }) : null,
        stdout,
        stderr,
      )
    }
    child.on('close', finish)
    child.once('error', (/** @type {unknown} */ error) => {
      failure = error
      finish(null, null)
    })
    return child
  }

  /** Adds to `start` the custom implementation that `util.promisify` uses. @param {(file: unknown, ...rest: any[]) => unknown} start */
  function addPromisifyHook(start) {
    /** @param {unknown} file @param {any[]} rest */
    function promisified(file, ...rest) {
      const { promise, resolve, reject } = Promise.withResolvers()
      /** @type {ExecCallback} */
      const settle = (error, stdout, stderr) =>
        error ? reject(Object.assign(error, { stdout, stderr })) : resolve({ stdout, stderr })
      return Object.assign(promise, { child: start(file, ...rest, settle) })
    }
    return Object.assign(start, { [Symbol.for('nodejs.util.promisify.custom')]: promisified })
  }

  /** @param {unknown} command @param {any[]} rest */
  function parseShellArguments(command, rest) {
    const launch = parseArguments(command, [[], ...rest], 'command')
    return { ...launch, options: { ...launch.options, shell: true } }
  }

  /** @param {ReturnType<typeof parseArguments>} launch */
  function runSync({ file, args, options }) {
    const result = native.spawnSync(file, args, options, normalizeStdio(options.stdio))
    const output = result.output?.map((/** @type {Buffer} */ bytes) => decodeOutput(bytes, options.encoding)) ?? null
    return {
      error: result.error,
      status: null,
      signal: null,
      pid: 0,
      ...result,
      output,
      stdout: output?.[1],
      stderr: output?.[2],
    }
  }

  /** @param {ReturnType<typeof parseArguments>} launch */
  function runSyncForOutput(launch) {
    const { error, ...result } = runSync(launch)
    if (!error && result.status === 0) return result.stdout
    const message = `Command failed: ${[launch.file, ...launch.args].join(' ')}${result.stderr?.length ? `\n${result.stderr}` : ''}`
    throw Object.assign(error ?? new Error(message), result)
  }

  /** @type {Record<string, (file: unknown, ...rest: any[]) => unknown>} */
  const functions = {
    spawn: (file, ...rest) => new ChildProcess(parseArguments(file, rest)),
    execFile: addPromisifyHook((file, ...rest) => spawnAndCollect(parseArguments(file, rest))),
    exec: addPromisifyHook((command, ...rest) => spawnAndCollect(parseShellArguments(command, rest))),
    spawnSync: (file, ...rest) => runSync(parseArguments(file, rest)),
    execFileSync: (file, ...rest) => runSyncForOutput(parseArguments(file, rest)),
    execSync: (command, ...rest) => runSyncForOutput(parseShellArguments(command, rest)),
  }
  return { ChildProcess, ...functions }
}
