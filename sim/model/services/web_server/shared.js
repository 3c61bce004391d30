// What `webServer` and `connection` share: the admission of a request, and the peer that it comes from.

/** @import { PluginValue, Helpers } from '../helpers.js' */

/**
 * @typedef {object} Native
 * @property {Helpers} helpers
 * @property {string} sessionCookie The cookie of the signed-in browser.
 * @property {(kind: 'exact' | 'prefix' | 'rpc', path: string, methods: string[]) => (handle: () => unknown) => Promise<PluginValue>} recordRoute
 *   Returns a function that runs `handle` on behalf of the registering plugin.
 * @property {(path: string, error: unknown) => void} recordRouteError
 * @property {(event: string, listener: (...args: PluginValue[]) => unknown) => void} addStartupListener
 */

/** @typedef {ReturnType<typeof createWebHelpers>} WebHelpers */

const LOOPBACK_HOSTNAME = /^(?:localhost|\[::1\]|127(?:\.\d+){3})$/

/** @param {PluginValue} request @param {string} name @returns {string | undefined} */
const getHeader = ({ headers }, name) => (headers instanceof Headers ? headers.get(name) : headers[name]) ?? undefined

/** Whether `request` is addressed to this machine, and comes from no other origin. @param {PluginValue} request */
function isTrusted(request) {
  const [address, origin] = [URL.parse(`http://${getHeader(request, 'host')}`), getHeader(request, 'origin')]
  return (
    LOOPBACK_HOSTNAME.test(address?.hostname ?? '') &&
    getHeader(request, 'sec-fetch-site') !== 'cross-site' &&
    (origin === undefined || URL.parse(origin)?.host === address?.host)
  )
}

/** Returns a signal that aborts if the client disconnects before `response` ends. @param {PluginValue} response */
function createDisconnectSignal(response) {
  const controller = new AbortController()
  response.once('close', () => response.writableEnded || controller.abort())
  return controller.signal
}

/** @param {Native} native */
function createWebHelpers(native) {
  const { helpers } = native
  /** @type {Set<{ provider: PluginValue }>} The plugins' authentication providers. */
  const providers = new Set()
  /** @type {object | undefined} */
  let browserPeer

  const getBrowserPeer = () =>
    (browserPeer ??= Object.defineProperties(
      {
        id: crypto.randomUUID(),
        principal: { kind: 'owner' },
        interactions: 'answer',
        signal: new AbortController().signal,
      },
      {
        ctx: { get: () => helpers.reportUnsupported('the `ctx` of a peer') },
        dispose: { value: () => helpers.reportUnsupported('the disposal of a peer') },
      },
    ))

  /** @param {PluginValue} request @returns {{ peer?: PluginValue, rejection?: number }} */
  function authenticate(request) {
    if (getHeader(request, 'cookie')?.includes(native.sessionCookie)) return { peer: getBrowserPeer() }
    let rejection = 401
    for (const { provider } of providers) {
      try {
        const peer = provider.authenticate(request)
        if (peer !== undefined) return { peer }
      } catch (error) {
        helpers.recordCaughtError('an authentication provider', error)
        rejection = 503
      }
    }
    return { rejection }
  }

  /** @param {PluginValue} request @returns {ReturnType<typeof authenticate>} */
  function admit(request) {
    if (!isTrusted(request)) return { rejection: 403 }
    return helpers.features.ConnectionPeers ? authenticate(request) : {}
  }

  /** @param {PluginValue} response @param {number} status */
  function rejectRequest(response, status) {
    response.writeHead(status, helpers.features.RouteAuthorization && { 'Cache-Control': 'no-store' })
    response.end({ 401: 'unauthorized', 503: 'authentication unavailable' }[status] ?? 'forbidden')
  }

  /** The service `connection.authentication`. */
  const authentication = {
    authenticate,
    /** @this {import('../helpers.js').BoundService} @param {PluginValue} provider */
    register(provider) {
      const entry = { provider }
      return helpers.effect(this.ctx, 'provider', 'authentication', () => {
        providers.add(entry)
        return () => providers.delete(entry)
      })
    },
  }

  return { ...native, authentication, getBrowserPeer, isTrusted, admit, rejectRequest, createDisconnectSignal }
}

export default createWebHelpers
