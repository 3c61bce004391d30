// The rarely used members of `process`.

/**
 * @param {Record<'info' | 'warn' | 'error', (text: string) => void>} log
 * @param {import('../engine/types.js').Require} require
 */
export default (log, require) => {
  const readNanoseconds = () => BigInt(require('sim:clock').elapsed()) * 1_000_000n

  /** @param {number[]} since */
  function hrtime([seconds, rest] = [0, 0]) {
    const duration = readNanoseconds() - BigInt(seconds) * 1_000_000_000n - BigInt(rest)
    return [Number(duration / 1_000_000_000n), Number(duration % 1_000_000_000n)]
  }
  hrtime.bigint = readNanoseconds

  /** @param {number} fd @param {(text: string) => void} print */
  function createOutputStream(fd, print) {
    const stream = Object.assign(new (require('node:events'))(), {
      fd,
      writable: true,
      /** @param {string | Uint8Array} chunk @param {unknown[]} rest */
      write(chunk, ...rest) {
        print((typeof chunk === 'string' ? chunk : new TextDecoder().decode(chunk)).replace(/\n$/, ''))
        const done = rest.at(-1)
        if (typeof done === 'function') process.nextTick(done)
        return true
      },
    })
    const name = fd === 1 ? 'process.stdout' : 'process.stderr'
    require('sim:errors').markUnsupported(stream, name, 'cork destroy end pipe setDefaultEncoding setEncoding uncork')
    return stream
  }

  const MIB = 2 ** 20
  const memoryUsage = () => ({ rss: 64 * MIB, heapTotal: 32 * MIB, heapUsed: 16 * MIB, external: MIB, arrayBuffers: 0 })
  memoryUsage.rss = () => memoryUsage().rss

  return {
    hrtime,
    memoryUsage,
    stdout: createOutputStream(1, log.info),
    stderr: createOutputStream(2, log.error),
    features: { inspector: true, require_module: true, typescript: 'strip' },
    /** @param {number} [mask] */
    umask: (mask) => (mask === undefined ? 0o022 : require('sim:errors').unsupported('process.umask(mask)')),
    /** @param {string | Error} warning @param {string | { type?: string }} [kind] */
    emitWarning(warning, kind) {
      const type = (typeof kind === 'string' ? kind : kind?.type) ?? 'Warning'
      log.warn(typeof warning === 'string' ? `${type}: ${warning}` : `${warning}`)
    },
  }
}
