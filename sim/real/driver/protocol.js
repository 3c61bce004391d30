// Reads and writes JSON lines. Both block, so that no JavaScript runs while dsh-sim selects the next step.
import { Console } from 'node:console'
import { readSync, writeSync } from 'node:fs'
import { Readable, Writable } from 'node:stream'

/** @param {number} fd @param {unknown} message */
export function writeLine(fd, message) {
  const line = Buffer.from(
    JSON.stringify(message, (_, value) => (typeof value === 'string' ? value.toWellFormed() : value)) + '\n',
  )
  for (let written = 0; written < line.length;) written += writeSync(fd, line, written)
}

const readBuffer = Buffer.alloc(1 << 16)

/** The peer sends one line at a time. Returns `undefined` at the end of the stream. @param {number} fd */
export function readLine(fd) {
  const chunks = []
  for (let size; (size = readSync(fd, readBuffer)) > 0;) {
    chunks.push(Buffer.from(readBuffer.subarray(0, size)))
    if (readBuffer[size - 1] === 10) return JSON.parse(Buffer.concat(chunks).toString())
  }
}

/** Replaces the standard streams with null streams, since the protocol uses the real ones. */
export function reserveStandardStreams() {
  const createNullStream = () => new Writable({ write: (_chunk, _encoding, done) => done() })
  const streams = { stdin: Readable.from([]), stdout: createNullStream(), stderr: createNullStream() }
  for (const [name, value] of Object.entries(streams)) Object.defineProperty(process, name, { value })
  globalThis.console = new Console(streams.stdout)
}
