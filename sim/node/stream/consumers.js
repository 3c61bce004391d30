// node:stream/consumers: all of a stream at once.

/** @param {AsyncIterable<any>} stream */
async function buffer(stream) {
  const chunks = []
  for await (const chunk of stream) chunks.push(Buffer.from(chunk))
  return Buffer.concat(chunks)
}

/** @param {AsyncIterable<any>} stream */
const bytes = async (stream) => new Uint8Array(await buffer(stream))

/** @param {AsyncIterable<any>} stream */
const text = async (stream) => new TextDecoder().decode(await buffer(stream))

export default () => ({
  buffer,
  bytes,
  blob: async (/** @type {AsyncIterable<any>} */ stream) => new Blob([await bytes(stream)]),
  text,
  arrayBuffer: async (/** @type {AsyncIterable<any>} */ stream) => (await bytes(stream)).buffer,
  json: async (/** @type {AsyncIterable<any>} */ stream) => JSON.parse(await text(stream)),
})
