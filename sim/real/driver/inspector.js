// `run --inspect`: serves Node's inspector on loopback, and maps transpiled TypeScript to its source.
import inspector from 'node:inspector'
import { readFileSync } from 'node:fs'
import { pathToFileURL } from 'node:url'

const BASE64_DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'

/**
 * Blocks until a debugger attaches.
 * @param {number} port @param {(url: string) => void} onListening
 */
export function waitForDebugger(port, onListening) {
  inspector.open(port, '127.0.0.1')
  const url = inspector.url()
  // Node has written the cause to stderr, which dsh-sim reports.
  if (!url) process.exit(1)
  onListening(url)
  inspector.waitForDebugger()
}

/** Denies `node:inspector` in a process that has Node's permission for it. @param {import('./sandbox/index.js').Deny} deny */
export function guardInspector(deny) {
  const denyInspector = () => deny('the inspector')
  Object.assign(inspector, { open: denyInspector, close: denyInspector })
  Object.assign(inspector.Session.prototype, { connect: denyInspector, connectToMainThread: denyInspector })
}

/** Encodes `value` as a base 64 VLQ of a source map. @param {number} value */
function encodeVlq(value) {
  let [remainder, text] = [value < 0 ? (-value << 1) | 1 : value << 1, '']
  for (; remainder > 31; remainder >>>= 5) text += BASE64_DIGITS[(remainder & 31) | 32]
  return text + BASE64_DIGITS[remainder]
}

/** The comment with an inline source map. @param {string} file @param {number[]} lines The source line of each generated line. */
export function formatSourceMapComment(file, lines) {
  const mappings = lines.map((line, index) => `AA${encodeVlq(line - (lines[index - 1] ?? 1))}A`).join(';')
  const sources = [pathToFileURL(file).href]
  const map = { version: 3, sources, sourcesContent: [readFileSync(file, 'utf8')], names: [], mappings }
  return `\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(JSON.stringify(map)).toString('base64')}`
}
