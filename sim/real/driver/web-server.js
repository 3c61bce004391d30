// Sends requests to DSH's web server through in-memory sockets, and observes the plugins' routes.
import { Duplex } from 'node:stream'
import { findPluginCaller, getErrorAttribution } from './attribution.js'
import { recordCaughtError } from './caught-errors.js'
import { waitForEventLoopPhase, SCENARIO_PHASE } from './clock.js'
import { unwrapService } from './intercept.js'
import { record, reportUnsupported, sendMessage } from './report.js'
import { trackWait } from './waits.js'

/** @typedef {import('./attribution.js').Attribution} Attribution */

/** Stands for the page of DSH's front end, which a run does not mount. The model has the same text. */
const INDEX_PAGE = '<!doctype html><html><head></head><body></body></html>'
const ADDRESS = { address: '127.0.0.1', family: 'IPv4', port: 3080 }

/** @type {Attribution} The plugin whose handler ran last. DSH's error about a handler's result has no plugin frame. */
let lastAttribution = {}

/**
 * Wraps `handler`, so that its errors and waits are recorded.
 * @param {string} path @param {Attribution | undefined} attribution Absent for DSH's own routes.
 * @param {(...args: any[]) => unknown} handler
 */
const observeHandler =
  (path, attribution, handler) =>
  (/** @type {any[]} */ ...args) => {
    const description = `the route ${path === '/api' ? args[0].url.split('?')[0] : path}`
    lastAttribution = attribution ?? lastAttribution
    return trackWait(
      { description, attribution: attribution ?? {} },
      () => handler(...args),
      ({ isRejected, value }) =>
        isRejected && recordCaughtError(description, value, attribution ?? lastAttribution, 'handler'),
    )
  }

/** @param {Attribution} attribution @param {string} kind @param {unknown} path @param {unknown[]} methods */
function recordRoute(attribution, kind, path, methods = []) {
  lastAttribution = attribution
  record('route_added', { attribution, kind, path: String(path), methods: Array.from(methods, String) })
}

/** @type {Record<string, Record<string, import('./intercept.js').Interceptor>>} By service and method. */
export const routeInterceptors = {
  webServer: {
    register(proceed, [route]) {
      const attribution = findPluginCaller()
      const key = route.resource ? 'resource' : 'handler'
      const value = observeHandler(route.path, attribution, (...args) => route[key](...args))
      const dispose = proceed([Object.create(route, { [key]: { value, writable: true } })])
      if (attribution) recordRoute(attribution, route.kind === 'exact' ? 'exact' : 'prefix', route.path)
      return dispose
    },
    tapIndex(proceed) {
      const attribution = findPluginCaller()
      if (attribution) recordRoute(attribution, 'exact', '/', ['GET'])
      return proceed()
    },
  },
  // A plugin calls these two through `rpc.handle` and `fetch.register`, so the direct caller is DSH.
  connection: {
    register(proceed, args) {
      const [attribution, [, path, handler]] = [getErrorAttribution(new Error()), args]
      if (!attribution.plugin) return proceed()
      const dispose = proceed(args.with(2, observeHandler(path, attribution, handler)))
      record('registered', { attribution, kind: 'channel', name: path })
      recordRoute(attribution, 'rpc', path)
      return dispose
    },
    registerFetchRoute(proceed, [owner, route]) {
      const attribution = getErrorAttribution(new Error())
      if (!attribution.plugin) return proceed()
      const value = observeHandler(route.path, attribution, route.fetch)
      const dispose = proceed([owner, Object.create(route, { fetch: { value } })])
      record('registered', { attribution, kind: 'route', name: route.path })
      recordRoute(attribution, 'exact', route.path, route.methods)
      return dispose
    },
  },
}

/**
 * Takes the roles of DSH's front end, sign-in page and API gateway.
 * @param {any} ctx @param {string} sessionCookie
 */
export function completeWebHost(ctx, sessionCookie) {
  const [server, connection] = [ctx.get('webServer'), ctx.get('connection')]
  if (!server || !connection) return
  const isSignedIn = (/** @type {any} */ { headers }) =>
    Boolean((headers instanceof Headers ? headers.get('cookie') : headers.cookie)?.includes(sessionCookie))
  const { authentication, browserAuth, browserPeer } = unwrapService(connection)
  authentication?.register({
    authenticate: (/** @type {any} */ request) => (isSignedIn(request) ? browserPeer : undefined),
  })
  if (browserAuth) browserAuth.isAuthenticated = isSignedIn
  if (!ctx.get('typertGateway')) connection.rpc.intercept('/api', () => false, undefined, {})
  if (unwrapService(server).fallback) return

  const handler = observeHandler('/', undefined, ({ method, url }, response, peer) => {
    if (method !== 'GET' && method !== 'HEAD') return response.writeHead(405).end()
    if (url.split('?')[0] !== '/') return response.writeHead(404).end()
    const page = server[unwrapService(server).renderIndex ? 'renderIndex' : 'applyIndexTaps'](INDEX_PAGE, peer)
    response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(page)
  })
  const auth = (/** @type {any} */ { url }) => (url.pathname === '/' ? 'required' : 'anonymous')
  server.registerFallback(authentication ? { handler, auth } : handler)
}

/** @param {(chunk: Buffer) => void} receive */
function createSocket(receive) {
  const socket = new Duplex({
    read() {},
    write: (chunk, _, done) => (receive(chunk), done()),
    final: (done) => (done(), socket.destroy()),
  })
  for (const name of ['ref', 'setKeepAlive', 'setNoDelay', 'setTimeout', 'unref'])
    Reflect.set(socket, name, () => socket)
  return Object.assign(socket, {
    remoteAddress: ADDRESS.address,
    remoteFamily: ADDRESS.family,
    remotePort: 50000,
    localAddress: ADDRESS.address,
    localPort: ADDRESS.port,
    address: () => ({ ...ADDRESS }),
  })
}

/**
 * Executes a `request` step, and sends dsh-sim the bytes of the response.
 * @param {import('./dsh.js').Dsh} dsh
 * @param {{commandId: number, streamTimeout: number, request: {method: string, target: string, headers: string[][], body: string, timeout: number | null}}} params
 */
export async function sendRequest({ ctx, requireServices }, { commandId, streamTimeout, request }) {
  requireServices(['webServer'])
  const service = unwrapService(ctx.get('webServer'))
  /** @type {Buffer[]} */
  const received = []
  if (service) {
    const server = service.server ?? reportUnsupported("a request to a plugin's own `webServer`")
    const { method, target, headers, body, timeout } = request
    const [started, ended] = [Promise.withResolvers(), Promise.withResolvers()]
    const socket = createSocket((chunk) => chunk.length > 0 && started.resolve(received.push(chunk)))
    /** @param {import('node:http').IncomingMessage} incoming @param {import('node:http').ServerResponse} response */
    const watchResponse = (incoming, response) =>
      /** @type {unknown} */ (incoming.socket) === socket && response.once('finish', ended.resolve)
    server.prependListener('request', watchResponse).emit('connection', socket)
    socket.once('close', ended.resolve)
    socket.push([`${method} ${target} HTTP/1.1`, ...headers.map((header) => header.join(': ')), '', body].join('\r\n'))
    const responseTimeout =
      timeout === null
        ? started.promise.then(() => waitForEventLoopPhase(streamTimeout, SCENARIO_PHASE))
        : waitForEventLoopPhase(timeout, SCENARIO_PHASE)
    await Promise.race([ended.promise, responseTimeout])
    // The response's own callbacks run before the client can react to it.
    await waitForEventLoopPhase(0, SCENARIO_PHASE)
    server.off('request', watchResponse)
    socket.destroy()
    await waitForEventLoopPhase(0, SCENARIO_PHASE)
  }
  sendMessage({ responseBytes: { id: commandId, base64: Buffer.concat(received).toString('base64') } })
}
