// The array-like methods of a Readable. Each takes its chunks one at a time.

/** @typedef {(chunk: any) => any} ChunkCallback */

/** The operators that return another stream. @type {Record<string, (source: AsyncIterable<any>, argument: any) => AsyncIterable<any>>} */
const STREAM_OPERATORS = {
  async *map(source, callback) {
    for await (const chunk of source) yield callback(chunk)
  },
  async *flatMap(source, callback) {
    for await (const chunk of source) yield* await callback(chunk)
  },
  async *filter(source, callback) {
    for await (const chunk of source) if (await callback(chunk)) yield chunk
  },
  async *drop(source, count) {
    for await (const chunk of source) if (count-- <= 0) yield chunk
  },
  async *take(source, count) {
    if (count <= 0) return
    for await (const chunk of source) {
      yield chunk
      if (--count <= 0) return
    }
  },
}

/** @type {Record<string, (source: AsyncIterable<any>, ...rest: any[]) => Promise<any>>} */
const TERMINAL_OPERATORS = {
  async toArray(source) {
    const chunks = []
    for await (const chunk of source) chunks.push(chunk)
    return chunks
  },
  async forEach(source, callback) {
    for await (const chunk of source) await callback(chunk)
  },
  async find(source, callback) {
    for await (const chunk of STREAM_OPERATORS.filter(source, callback)) return chunk
  },
  some: async (source, callback) => (await TERMINAL_OPERATORS.find(source, callback)) !== undefined,
  every: async (source, callback) =>
    !(await TERMINAL_OPERATORS.some(source, /** @type {ChunkCallback} */ (async (chunk) => !(await callback(chunk))))),
  async reduce(source, reducer, ...accumulator) {
    for await (const chunk of source)
      accumulator = [accumulator.length > 0 ? await reducer(accumulator[0], chunk) : chunk]
    if (accumulator.length === 0) throw new TypeError('Reduce of an empty stream requires an initial value')
    return accumulator[0]
  },
}

/** @param {unknown} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) =>
  /** @param {string} name @param {any} stream @param {any[]} args */
  (name, stream, args) => {
    if (TERMINAL_OPERATORS[name]) return TERMINAL_OPERATORS[name](stream, ...args)
    if (!STREAM_OPERATORS[name]) return require('sim:errors').unsupported(`stream.Readable.prototype.${name}`)
    return require('sim:stream/flow').from(STREAM_OPERATORS[name](stream, args[0]))
  }
