// IP addresses, host names and listening ports of the simulated network.

/** The address of every host in the scenario's `http`. It is public, so that a guard against private addresses passes. */
const SCRIPTED_ADDRESS = '93.184.215.14'
const WILDCARD_ADDRESSES = ['::', '0.0.0.0']

/**
 * @param {{ parseAddress(text: string): Uint8Array | undefined, formatAddress(bytes: Uint8Array): string,
 *   hasReplyUnder(prefix: string): boolean }} native
 * @param {import('../../engine/types.js').Require} require
 */
export default ({ parseAddress, formatAddress, hasReplyUnder }, require) => {
  /** The servers that listen, by port. A port stays in the map after its servers have closed. @type {Map<number, Set<any>>} */
  const serversByPort = new Map()

  const { isIP } = require('node:net')
  const isLocalhost = (/** @type {string} */ host) => /(?:^|\.)localhost\.?$/i.test(host)
  const isLocal = (/** @type {string} */ host) =>
    isLocalhost(host) || [...WILDCARD_ADDRESSES, '::1'].includes(host) || (isIP(host) === 4 && host.startsWith('127.'))
  const formatHost = (/** @type {string} */ host) => (isIP(host) === 6 ? `[${host}]` : host.toLowerCase())

  /** Whether `http` has a URL on `host`, at `port` or else at any port. @param {string} host @param {number} [port] */
  function isScripted(host, port) {
    const hasReplyForScheme = (/** @type {string} */ scheme, /** @type {number} */ defaultPort) => {
      const urlPortSuffixes = port === undefined ? ['/', ':'] : [port === defaultPort ? '/' : `:${port}/`]
      return urlPortSuffixes.some((suffix) => hasReplyUnder(`${scheme}://${formatHost(host)}${suffix}`))
    }
    return host === SCRIPTED_ADDRESS || hasReplyForScheme('http', 80) || hasReplyForScheme('https', 443)
  }

  /** Returns the plugin's server that is bound to `host` and `port`, if any. @param {string} host @param {number} port */
  function findServer(host, port) {
    const matchesBoundAddress = (/** @type {string} */ bound) =>
      bound === host ||
      bound === '::' ||
      isLocalhost(host) ||
      (bound === '0.0.0.0' && isIP(host) === 4) ||
      host === '::' ||
      (host === '0.0.0.0' && isIP(bound) === 4)
    if (isLocal(host))
      return [...(serversByPort.get(port) ?? [])].find((server) => matchesBoundAddress(server.address().address))
  }

  /** Whether a connection goes to a plugin's server, or to a port that one has closed. @param {string} host @param {number} port */
  const isPluginPort = (host, port) =>
    isLocal(host) && serversByPort.has(port) && (Boolean(findServer(host, port)) || !isScripted(host, port))

  return {
    SCRIPTED_ADDRESS,
    serversByPort,
    findServer,
    formatAddress,
    formatHost,
    isIP,
    isLocal,
    isLocalhost,
    isPluginPort,
    isScripted,
    parseAddress,
  }
}
