// `connection`: RPC channels, and Fetch routes under `/api`.

/** @import { PluginValue } from '../helpers.js' */
/** @import { WebHelpers } from './shared.js' */

/** @typedef {(request: Request, peer: PluginValue) => Promise<Response> | Response} FetchHandler */

const RPC_CHANNEL_PATTERN = /^\/[\w.~-]+$/
const ENDPOINT_SEGMENT_PATTERN = /^(?!\.\.?$)[\w$.-]+$/

/** Returns the part of `path` after `channel`, if it is a valid endpoint. @param {string} channel @param {string} path */
function parseEndpoint(channel, path) {
  const endpoint = path.startsWith(`${channel}/`) ? path.slice(channel.length + 1) : ''
  return endpoint.split('/').every((segment) => ENDPOINT_SEGMENT_PATTERN.test(segment)) ? endpoint : undefined
}

const createNotFoundResponse = () => new Response('not found', { status: 404 })

/** @param {WebHelpers} web */
export default (web) => {
  const { helpers } = web
  const { features, assertThat } = helpers
  /** @type {Map<string, { methods: Set<string>, requestBody: string, fetch: FetchHandler }>} By path. */
  const fetchRoutes = new Map()
  /** Cordis resolves `connection.authentication` as this service, so the caller has to inject it. */
  const authenticationName = `connection${features.ServiceNamespaces ? ':' : '.'}authentication`

  /**
   * Converts a Node request to a Fetch `Request`, and writes the `Response` of `handle`.
   * @param {PluginValue} request @param {PluginValue} response @param {(request: Request) => ReturnType<FetchHandler>} handle
   * @param {string} requestBody
   */
  async function serveFetchHandler(request, response, handle, requestBody) {
    const { method, headers } = request
    const signal = web.createDisconnectSignal(response)
    const chunks = await Array.fromAsync(request)
    const isStreamed = features.RouteAuthorization
      ? requestBody === 'streaming' && method !== 'GET' && method !== 'HEAD'
      : requestBody !== 'buffered'
    const body = isStreamed || (requestBody === 'buffered' && chunks.length > 0) ? Buffer.concat(chunks) : undefined
    const url = new URL(request.url, 'http://dsh.internal')
    const result = await handle(new Request(url, { method, headers, body, signal }))
    response.writeHead(result.status, Object.fromEntries(result.headers.entries()))
    if (result.body !== null) for await (const chunk of result.body) response.write(chunk)
    response.end()
  }

  /**
   * Creates the Node handler of a channel. Before `RouteAuthorization`, it admits the request itself.
   * @param {(request: PluginValue, response: PluginValue, peer: PluginValue) => unknown} serve
   */
  const withAdmission =
    (serve) =>
    async (/** @type {PluginValue[]} */ ...[request, response, admittedPeer]) => {
      const { peer, rejection } = features.RouteAuthorization
        ? { peer: admittedPeer, rejection: 0 }
        : web.admit(request)
      await (rejection ? web.rejectRequest(response, rejection) : serve(request, response, peer))
    }

  /** @param {string} channel @param {Request} request @param {(endpoint: string, payload: unknown) => PluginValue} handle */
  async function serveRpc(channel, request, handle) {
    const endpoint = parseEndpoint(channel, new URL(request.url).pathname)
    if (request.method !== 'POST' || endpoint === undefined) return createNotFoundResponse()
    if (!/^\s*application\/json\s*(?:;|$)/i.test(request.headers.get('content-type') ?? ''))
      return new Response('content type must be application/json', { status: 415 })
    /** @type {PluginValue} */
    const message = await request.json().catch(() => {})
    if (message === undefined) return new Response('body is not JSON', { status: 400 })
    const { type, rpcId, method, payload } = message ?? {}
    if (type !== 'client-request' || typeof rpcId !== 'string' || typeof method !== 'string' || payload === undefined)
      helpers.reportUnsupported('an RPC request whose body is not {type: client-request, rpcId, method, payload}')
    const respond = (/** @type {unknown} */ result) => Response.json({ type: 'server-response', rpcId, result })
    if (method !== endpoint) {
      const code = features.ConnectionPeers ? 'gateway/bad-request' : 'bad-request'
      const text = `method ${JSON.stringify(method)} does not match endpoint ${JSON.stringify(endpoint)}`
      return respond({ ok: false, error: { code, message: text, details: { issues: [] } } })
    }
    try {
      const result = await handle(endpoint, payload)
      if (!features.ConnectionPeers || !result.ok) return respond(result)
      const { attachments, ...success } = result
      if (attachments?.length > 0) helpers.reportUnsupported('an RPC result with attachments')
      return respond(success)
    } catch (error) {
      web.recordRouteError(channel, error)
      return new Response(`handler failure: ${String(error)}`, { status: 500 })
    }
  }

  /** @param {PluginValue} ctx @param {string} channel @param {Function} handler @param {PluginValue} options */
  function addChannel(ctx, channel, handler, options) {
    const isValid = RPC_CHANNEL_PATTERN.test(channel) && channel !== '/api'
    assertThat(isValid, `connection: invalid or reserved RPC channel ${JSON.stringify(channel)}`)
    assertThat(
      features.ConnectionPeers || options != null,
      `Cannot read properties of ${options} (reading 'authority')`,
      TypeError,
    )
    return helpers.effect(ctx, 'channel', channel, () => {
      assertThat(!features.UnavailableChannels, 'cannot get property "webServer" without inject')
      const server = helpers.ctx.get('webServer')
      assertThat(server, 'connection: RPC channels require a WebServer')
      const serve = withAdmission((nodeRequest, response, peer) => {
        /** @param {Request} request */
        const handle = (request) =>
          serveRpc(channel, request, (endpoint, payload) =>
            runHandler(() => handler(endpoint, payload, request.signal, ...(peer ? [peer] : []))),
          )
        return serveFetchHandler(nodeRequest, response, handle, 'buffered')
      })
      const remove = server._addHostRoute({ kind: 'prefix', path: channel, handler: serve })
      const runHandler = web.recordRoute('rpc', channel, [])
      return remove
    })
  }

  /** @param {PluginValue} ctx @param {PluginValue} route */
  function addFetchRoute(ctx, { path, methods, requestBody, fetch }) {
    const quotedPath = JSON.stringify(path)
    assertThat(parseEndpoint('/api', path) !== undefined, `connection: invalid exact Fetch route ${quotedPath}`)
    assertThat(methods.length > 0, `connection: exact Fetch route ${quotedPath} declares no methods`)
    assertThat(new Set(methods).size === methods.length, `connection: exact Fetch route ${quotedPath} repeats a method`)
    return helpers.effect(ctx, 'route', path, () => {
      assertThat(!fetchRoutes.has(path), `connection: exact Fetch route ${quotedPath} is already registered`)
      const runHandler = web.recordRoute('exact', path, methods)
      fetchRoutes.set(path, {
        methods: new Set(methods),
        requestBody,
        fetch: (request) => runHandler(() => fetch(request)),
      })
      return () => fetchRoutes.delete(path)
    })
  }

  /** DSH's own gateway already intercepts the only shared channel. @param {string} channel */
  function rejectInterceptor(channel) {
    assertThat(channel === '/api', `connection: invalid shared RPC channel ${JSON.stringify(channel)}`)
    throw new Error('connection: shared RPC channel "/api" already has an interceptor')
  }

  /** @param {PluginValue} request @param {PluginValue} response */
  function serveApi(request, response) {
    const route = fetchRoutes.get(new URL(request.url, 'http://x').pathname)
    return route?.methods.has(request.method)
      ? serveFetchHandler(request, response, /** @type {PluginValue} */ (route.fetch), route.requestBody)
      : serveFetchHandler(request, response, createNotFoundResponse, 'buffered')
  }

  return {
    trustedHosts: [],
    allowsRemoteAuthorities: false,
    isTrusted: web.isTrusted,
    isTrustedRequest: web.isTrusted,
    requestRejection: (/** @type {PluginValue} */ request) => web.admit(request).rejection,

    get browserPeer() {
      return web.getBrowserPeer()
    },

    get rpc() {
      const { ctx } = /** @type {PluginValue} */ (this)
      return { handle: addChannel.bind(undefined, ctx), intercept: rejectInterceptor }
    },

    get fetch() {
      return { register: addFetchRoute.bind(undefined, /** @type {PluginValue} */ (this).ctx) }
    },

    get authentication() {
      return /** @type {PluginValue} */ (this).ctx[authenticationName]
    },

    /** @this {PluginValue} @param {PluginValue} request */
    admit(request) {
      const usesAuthenticationService = features.RouteAuthorization && web.isTrusted(request)
      return usesAuthenticationService ? this.authentication.authenticate(request) : web.admit(request)
    },

    /** @param {string} baseUrl */
    authenticatedUrl(baseUrl) {
      const url = new URL(baseUrl)
      url.searchParams.set('token', 'dsh-sim'.padEnd(43, '0'))
      return url.href
    },

    _serveApi: withAdmission((request, response) =>
      features.ConnectionPeers
        ? helpers.ctx.waterfall('connection/request', request, response, () => serveApi(request, response))
        : serveApi(request, response),
    ),
  }
}
