// node:readline, for reading a stream line by line. There is no terminal.

const OTHER_LINE_BREAKS = ['\r\n', '\r', '\u2028', '\u2029']

/** @param {unknown} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  const EventEmitter = require('node:events')
  const { StringDecoder } = require('node:string_decoder')
  const { unsupported } = require('sim:errors')

  class Interface extends EventEmitter {
    #decoder = new StringDecoder()
    /** @type {string[]} The chunks of the current, unterminated line. */
    #partialLineChunks = []
    #afterCarriageReturn = false
    /** @type {Record<string, (value: any) => void>} */
    #listeners = {
      data: (chunk) => this.#read(this.#decoder.write(chunk)),
      error: (error) => this.emit('error', error),
      end: () => {
        const last = this.#partialLineChunks.join('')
        if (last) this.emit('line', last)
        this.close()
      },
    }
    terminal = false
    closed = false

    /** @param {any} options @param {any} [output] */
    constructor(options, output) {
      super()
      const { input, signal } = options.input ? options : { input: options, signal: undefined }
      if (options.terminal) unsupported('readline on a terminal')
      this.input = input
      this.output = options.output ?? output
      for (const [event, listener] of Object.entries(this.#listeners)) input.on(event, listener)
      if (signal?.aborted) process.nextTick(() => this.close())
      else signal?.addEventListener('abort', () => this.close(), { once: true })
      input.resume()
    }

    /** @param {string} text */
    #read(text) {
      if (!text) return
      const newText = this.#afterCarriageReturn && text[0] === '\n' ? text.slice(1) : text
      // Plain searches are many times faster here than one regular expression.
      const lines = OTHER_LINE_BREAKS.reduce(
        (normalized, lineBreak) => normalized.replaceAll(lineBreak, '\n'),
        newText,
      ).split('\n')
      this.#afterCarriageReturn = text.endsWith('\r')
      const partialLine = /** @type {string} */ (lines.pop())
      if (lines.length > 0) lines[0] = this.#partialLineChunks.splice(0).join('') + lines[0]
      this.#partialLineChunks.push(partialLine)
      for (const line of lines) this.emit('line', line)
    }

    static {
      const names = 'clearLine getCursorPos getPrompt setPrompt write'
      require('sim:errors').markUnsupported(this.prototype, 'readline.Interface', names)
    }

    pause() {
      this.input.pause()
      this.emit('pause')
      return this
    }

    resume() {
      this.input.resume()
      this.emit('resume')
      return this
    }

    close() {
      if (this.closed) return
      this.pause()
      this.closed = true
      for (const [event, listener] of Object.entries(this.#listeners)) this.input.removeListener(event, listener)
      this.emit('close')
    }

    question() {
      unsupported('readline.question')
    }

    prompt() {
      unsupported('readline.prompt')
    }

    [Symbol.asyncIterator]() {
      const lines = new (require('sim:stream/readable'))({ objectMode: true, read() {} })
      this.on('line', (/** @type {string} */ line) => lines.push(line))
      this.on('error', (/** @type {Error} */ error) => lines.destroy(error))
      this.on('close', () => lines.push(null))
      return lines.iterator()
    }

    [Symbol.dispose]() {
      this.close()
    }
  }

  return {
    Interface,
    createInterface: (/** @type {any} */ options, /** @type {any} */ output) => new Interface(options, output),
  }
}
