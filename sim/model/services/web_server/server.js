// `webServer`: the table of routes, and the dispatch of a request. Nothing here is an effect: a plugin that drops the
// disposer leaves its route.

/** @import { PluginValue } from '../helpers.js' */
/** @import { WebHelpers } from './shared.js' */

/** Stands for the page of DSH's front end. The real backend has the same text. */
const INDEX_PAGE = '<!doctype html><html><head></head><body></body></html>'
const BOOT_READY_SCRIPT_TAG = '<script>(globalThis.__DSH_BOOT_READY__ ??= Promise.withResolvers()).resolve()</script>'

/** @param {unknown} value */
const toScriptLiteral = (value) => JSON.stringify(value)?.replaceAll('<', '\\u003c')

/** @type {Record<string, string>} */
const HTML_ENTITIES = { '&': '&amp;', '"': '&quot;', '<': '&lt;', '>': '&gt;' }
/** @param {string} text */
const escapeAttribute = (text) => text.replaceAll(/[&"<>]/g, (character) => HTML_ENTITIES[character])

/** @type {Record<string, (row: PluginValue) => [placement: string, markup: string]>} By the `kind` of an injection. */
const INJECTION_RENDERERS = {
  global: (row) => [
    'head',
    `<script>globalThis[${toScriptLiteral(row.name)}] = ${toScriptLiteral(row.value)}</script>`,
  ],
  script: (row) => [row.placement, `<script>${row.text}</script>`],
  'script-src': (row) => [row.placement, `<script src="${escapeAttribute(row.src)}"></script>`],
  'script-preload': (row) => ['head', `<link rel="preload" as="script" href="${escapeAttribute(row.src)}">`],
  style: (row) => ['head', `<style>${row.text}</style>`],
  html: (row) => [row.placement, row.html],
}

/** @param {string} html @param {PluginValue[]} rows */
function insertInjections(html, rows) {
  let [head, body] = ['', '']
  for (const row of rows) {
    const render = INJECTION_RENDERERS[row.kind]
    if (!render) throw new Error(`webserver: unknown index injection row ${JSON.stringify(row)}`)
    const [placement, markup] = render(row)
    if (placement === 'head') head += markup
    else body += markup
  }
  const [headTag, bodyTag] = [/<head(?:\s[^>]*)?>/i, /<body(?:\s[^>]*)?>/i]
  const page = headTag.test(html) ? html.replace(headTag, (tag) => tag + head) : head + html
  return page.replace(bodyTag.test(page) ? bodyTag : /$/, (tag) => tag + body + BOOT_READY_SCRIPT_TAG)
}

/** @param {WebHelpers} web */
export default (web) => {
  const { helpers } = web
  const { ctx, features } = helpers
  const [exact, prefixes, upgrades] = [new Map(), new Map(), new Map()]
  /** @type {Map<object, ReturnType<WebHelpers['recordRoute']>>} By a plugin's route. */
  const handlerRunners = new Map()
  /** @type {Set<{ transform: (html: string) => string }>} */
  const indexPageTaps = new Set()

  /** @param {Map<string, PluginValue>} table @param {string} kind @param {PluginValue} route */
  function addRoute(table, kind, route) {
    const { path } = route
    helpers.assertThat(!table.has(path), `webserver: duplicate ${kind} route "${path}"`)
    table.set(path, route)
    return () => void table.delete(path)
  }

  /** @param {Map<string, PluginValue>} table @param {string} kind @param {PluginValue} route */
  function addPluginRoute(table, kind, route) {
    const [remove, release] = [addRoute(table, kind, route), helpers.trackRegistration('route', route.path)]
    if (table !== upgrades)
      handlerRunners.set(route, web.recordRoute(table === exact ? 'exact' : 'prefix', route.path, []))
    return () => (release(), remove())
  }

  /** @param {string} path */
  function match(path) {
    const matchingPrefixes = [...prefixes.keys()].filter((prefix) => `${path}/`.startsWith(`${prefix}/`))
    return exact.get(path) ?? prefixes.get(matchingPrefixes.sort().at(-1))
  }

  /** @param {string} html */
  const applyIndexTaps = (html) => [...indexPageTaps].reduce((page, tap) => tap.transform(page), html)

  /** @param {unknown} peer */
  function collectIndexInjections(peer) {
    /** @type {PluginValue[]} */
    const rows = []
    ctx.emit('webserver/index-inject', rows, ...(features.RouteAuthorization ? [peer] : []))
    return rows
  }

  /** @param {string} html @param {unknown} peer */
  const renderIndex = (html, peer) => applyIndexTaps(insertInjections(html, collectIndexInjections(peer)))

  const fallbackRoute = {
    path: '/',
    auth: (/** @type {PluginValue} */ { url }) => (url.pathname === '/' ? 'required' : 'anonymous'),
    /** @param {PluginValue} request @param {PluginValue} response @param {unknown} peer */
    handler({ method, url }, response, peer) {
      if (method !== 'GET' && method !== 'HEAD') return response.writeHead(405).end()
      if (url.split('?')[0] !== '/') return response.writeHead(404).end()
      const page = features.IndexInjections ? renderIndex(INDEX_PAGE, peer) : applyIndexTaps(INDEX_PAGE)
      response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(page)
    },
  }
  addRoute(prefixes, 'prefix', {
    kind: 'prefix',
    path: '/api',
    handler: (/** @type {PluginValue[]} */ ...args) =>
      ctx.get('connection')?._serveApi(...args) ?? args[1].writeHead(404).end(),
  })

  if (features.RouteAuthorization) {
    web.addStartupListener('webserver/authorize', (request, policy) => {
      if (policy === 'anonymous' && web.isTrusted(request)) return { kind: 'allow' }
      const { peer, rejection } = web.admit({ ...request, url: request.url.href })
      return rejection ? { kind: 'deny', status: rejection } : { kind: 'allow', peer }
    })
  }

  /** @param {PluginValue} route @param {PluginValue} request */
  function authorize({ auth }, request) {
    const policy = typeof auth === 'function' ? auth(request) : (auth ?? 'required')
    if (policy === 'deny') return { kind: 'deny', status: 403 }
    const admission = ctx.bail('webserver/authorize', request, policy)
    const lacksPeer = admission.kind === 'allow' && policy === 'required' && admission.peer === undefined
    return lacksPeer ? { kind: 'deny', status: 503 } : admission
  }

  /**
   * @param {PluginValue} response @param {AbortSignal} signal @param {PluginValue} result A Fetch `Response`.
   * @param {boolean} isHead
   */
  async function writeResource(response, signal, { status, headers, body }, isHead) {
    const cookies = headers.getSetCookie()
    response.writeHead(status, { ...Object.fromEntries(headers), ...(cookies.length > 0 && { 'set-cookie': cookies }) })
    if (body === null || isHead) {
      await body?.cancel()
    } else {
      response.flushHeaders()
      const reader = body.getReader()
      const cancel = () => reader.cancel().catch(() => {})
      if (signal.aborted) cancel()
      signal.addEventListener('abort', cancel)
      for (let chunk; !(chunk = await reader.read()).done;) response.write(chunk.value)
    }
    response.end()
  }

  /** @param {PluginValue} request @param {PluginValue} response @param {(route: PluginValue) => void} onMatch */
  async function dispatch(request, response, onMatch) {
    const url = new URL(request.url, 'http://x')
    const route = match(url.pathname) ?? fallbackRoute
    const runHandler = handlerRunners.get(route) ?? ((handle) => handle())
    onMatch(route)
    if (!features.RouteAuthorization) return await runHandler(() => route.handler(request, response))
    const { headers, method, socket } = request
    const signal = web.createDisconnectSignal(response)
    const { kind, status, peer } = authorize(route, { headers, method, url, transport: 'http', signal, socket })
    if (kind === 'deny') return web.rejectRequest(response, status)
    if (!('resource' in route)) return await runHandler(() => route.handler(request, response, peer))
    if (method !== 'GET' && method !== 'HEAD') return response.writeHead(405, { allow: 'GET, HEAD' }).end()
    const result = await runHandler(() => route.resource(new Request(url, { method, headers, signal }), peer))
    await writeResource(response, signal, result, method === 'HEAD')
  }

  return {
    host: '127.0.0.1',
    port: 3080,
    protocol: 'http:',
    config: { host: '127.0.0.1', port: 3080 },
    getOrigin: () => 'http://127.0.0.1:3080',
    match,
    applyIndexTaps,
    collectIndexInjections,
    renderIndex,

    /** @param {PluginValue} route */
    register: (route) => addPluginRoute(route.kind === 'exact' ? exact : prefixes, route.kind, route),

    /** @param {PluginValue} route */
    registerUpgrade: (route) => addPluginRoute(upgrades, 'upgrade', route),

    /** DSH's own front end already registers the only fallback. */
    registerFallback() {
      throw new Error('webserver: fallback already registered')
    },

    /** @param {(html: string) => string} transform */
    tapIndex(transform) {
      const [tap, release] = [{ transform }, helpers.trackRegistration('index tap', transform.name)]
      indexPageTaps.add(tap)
      web.recordRoute('exact', '/', ['GET'])
      return () => (release(), void indexPageTaps.delete(tap))
    },

    /** @param {PluginValue} route */
    _addHostRoute: (route) => addRoute(prefixes, 'prefix', route),

    /** @param {PluginValue} request @param {PluginValue} response */
    async _serve(request, response) {
      let path = request.url
      const handle = () => dispatch(request, response, (route) => (path = route.path))
      // DSH's compression middleware adds this method.
      if (features.IndexInjections) response.flush = () => {}
      try {
        await (features.RouteAuthorization ? ctx.waterfall('webserver/request', request, response, handle) : handle())
      } catch (error) {
        web.recordRouteError(path === '/api' ? request.url.split('?')[0] : path, error)
        if (response.headersSent) response.destroy()
        else response.writeHead(400).end()
      }
    },
  }
}
