// fetch, Request and Response.

const NULL_BODY_STATUSES = [101, 204, 205, 304]
const REDIRECT_STATUSES = [301, 302, 303, 307, 308]
/** Any other method keeps its letter case, `patch` included. */
const NORMALIZED_METHODS = /^(?:delete|get|head|options|post|put)$/i
const MAX_REDIRECTS = 20
/** Options that a request exposes, and that do not affect a scripted reply. */
const REQUEST_DEFAULTS = {
  cache: 'default',
  credentials: 'same-origin',
  duplex: 'half',
  keepalive: false,
  mode: 'cors',
}
const LOCAL_URL_PATTERN = /^https?:\/\/(?:[^/]*localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\]):\d/

/**
 * @param {(url: string, signal: AbortSignal, method: string, headers: string[][], body: Uint8Array | null) => Promise<{ status: number, headers: string[][], body: Uint8Array }>} sendRequest
 * @param {import('../../engine/types.js').Require} require
 */
export default (sendRequest, require) => {
  const Headers = require('sim:headers')

  /** Returns the bytes or stream of `body`, and its implied content type. @param {any} body @returns {[any, string?]} */
  function extractBody(body) {
    if (body == null || body.getReader) return [body ?? null]
    if (body instanceof ArrayBuffer) return [new Uint8Array(body.slice(0))]
    if (ArrayBuffer.isView(body)) return [new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice()]
    if (['Blob', 'File'].includes(body[Symbol.toStringTag])) return [body.stream(), body.type]
    if (body[Symbol.toStringTag] === 'FormData') return require('sim:form-data').encodeFormData(body)
    if (body[Symbol.asyncIterator]) return [require('node:stream/web').ReadableStream.from(body)]
    const type = body instanceof URLSearchParams ? 'application/x-www-form-urlencoded' : 'text/plain'
    return [new TextEncoder().encode(String(body)), `${type};charset=UTF-8`]
  }

  class Body {
    /** @type {any} Bytes, until `body` is read as a stream. */
    #content
    #used = false

    /** @param {unknown} body @param {unknown} headers */
    constructor(body, headers) {
      const [content, type] = extractBody(body)
      this.#content = content
      this.headers = new Headers(headers)
      if (type && !this.headers.has('content-type')) this.headers.set('content-type', type)
    }

    get body() {
      if (this.#content instanceof Uint8Array) {
        this.#content = require('node:stream/web').ReadableStream.from(this.#content.length > 0 ? [this.#content] : [])
      }
      return this.#content
    }

    get bodyUsed() {
      return this.#used || Boolean(this.#content?._disturbed)
    }

    /** Returns the content for a clone. A stream is split with `tee`. */
    _cloneContent() {
      if (this.bodyUsed) throw new TypeError(`${this.constructor.name}.clone: Body has already been consumed.`)
      if (!this.#content?.tee) return this.#content
      const [ownBranch, cloneBranch] = this.#content.tee()
      this.#content = ownBranch
      return cloneBranch
    }

    async bytes() {
      if (this.bodyUsed || this.#content?.locked) throw new TypeError('Body is unusable: Body has already been read')
      this.#used = this.#content !== null
      return this.#content?.getReader
        ? await require('node:stream/consumers').bytes(this.#content)
        : new Uint8Array(this.#content ?? 0)
    }

    async arrayBuffer() {
      return (await this.bytes()).buffer
    }

    async text() {
      return new TextDecoder().decode(await this.bytes())
    }

    async json() {
      return JSON.parse(await this.text())
    }

    textStream() {
      return (this.body ?? ReadableStream.from([])).pipeThrough(new TextDecoderStream())
    }

    async blob() {
      return new Blob([await this.bytes()], { type: this.headers.get('content-type')?.replaceAll('; ', ';') })
    }

    async formData() {
      return require('sim:form-data').decodeFormData(await this.bytes(), this.headers.get('content-type') ?? '')
    }
  }

  class Request extends Body {
    /** @param {any} input @param {any} [init] */
    constructor(input, init) {
      const base = input instanceof Request ? input : undefined
      const body = init?.body ?? base?._cloneContent()
      super(body, init?.headers ?? base?.headers)
      const url = URL.parse(base?.url ?? String(input))
      if (!url) throw new TypeError(`Failed to parse URL from ${input}`)
      /** @type {string} */
      this.url = url.href
      /** @type {string} */
      this.method = String(init?.method ?? base?.method ?? 'GET').replace(NORMALIZED_METHODS, (name) =>
        name.toUpperCase(),
      )
      /** @type {string} */
      this.redirect = init?.redirect ?? base?.redirect ?? 'follow'
      /** @type {AbortSignal} */
      this.signal = init?.signal ?? base?.signal ?? new AbortController().signal
      for (const [name, value] of Object.entries(REQUEST_DEFAULTS))
        Reflect.set(this, name, init?.[name] ?? (base ? Reflect.get(base, name) : value))
      if (url.username || url.password)
        throw new TypeError(`Request cannot be constructed from a URL that includes credentials: ${input}`)
      if (/^(?:connect|trace|track)$|[^\w!#$%&'*+.^`|~-]|^$/i.test(this.method))
        throw new TypeError(`'${this.method}' HTTP method is unsupported.`)
      if (!['follow', 'manual', 'error'].includes(this.redirect))
        throw new TypeError(`Request constructor: ${this.redirect} is not an accepted type.`)
      if (typeof this.signal.aborted !== 'boolean')
        throw new TypeError('Request constructor: Expected signal to be an instance of AbortSignal.')
      if (init?.body?.[Symbol.asyncIterator] && !init.duplex)
        throw new TypeError('RequestInit: duplex option is required when sending a body.')
      if (body != null && ['GET', 'HEAD'].includes(this.method))
        throw new TypeError('Request with GET/HEAD method cannot have body.')
    }

    clone() {
      return new Request(this)
    }
  }

  class Response extends Body {
    type = 'default'
    url = ''
    redirected = false

    /** @param {unknown} [body] @param {{ status?: number, statusText?: string, headers?: any }} [init] */
    constructor(body, init) {
      super(body, init?.headers)
      this.status = init?.status ?? 200
      this.statusText = init?.statusText ?? ''
      if (!(this.status >= 200 && this.status <= 599))
        throw new RangeError('init["status"] must be in the range of 200 to 599, inclusive.')
      if (body != null && NULL_BODY_STATUSES.includes(this.status))
        throw new TypeError(`Response constructor: Invalid response status code ${this.status}`)
    }

    /** @param {unknown} data @param {ConstructorParameters<typeof Response>[1]} [init] */
    static json(data, init) {
      const headers = new Headers(init?.headers)
      if (!headers.has('content-type')) headers.set('content-type', 'application/json')
      return new Response(JSON.stringify(data), { ...init, headers })
    }

    static error() {
      return Object.assign(new Response(), { type: 'error', status: 0 })
    }

    /** @param {unknown} url */
    static redirect(url, status = 302) {
      return new Response(null, { status, headers: { location: new URL(String(url)).href } })
    }

    get ok() {
      return this.status >= 200 && this.status <= 299
    }

    clone() {
      return Object.assign(new Response(this._cloneContent(), this), {
        type: this.type,
        url: this.url,
        redirected: this.redirected,
      })
    }
  }

  /** @param {string} reason */
  const createFetchError = (reason) => new TypeError('fetch failed', { cause: new Error(reason) })

  /** Whether `url` is on a port that a plugin listens on. @param {string} url */
  function isPluginServerUrl(url) {
    if (!LOCAL_URL_PATTERN.test(url)) return false
    const { hostname, port } = new URL(url)
    return require('sim:net/addresses').isPluginPort(hostname.replace(/^\[|\]$/g, ''), Number(port))
  }

  /** @param {unknown} input @param {unknown} [init] */
  async function fetch(input, init) {
    const request = new Request(input, init)
    let { url } = request
    const requestBodyContent = request._cloneContent()
    const bytes = requestBodyContent?.getReader ? await request.bytes() : requestBodyContent
    for (let redirectCount = 0; redirectCount <= MAX_REDIRECTS; redirectCount++) {
      request.signal.throwIfAborted()
      const send = isPluginServerUrl(url) ? require('sim:http/local-fetch') : sendRequest
      const { status, statusText, headers, body } = await send(
        url,
        request.signal,
        request.method,
        [...request.headers],
        bytes,
      )
      const content = request.method === 'HEAD' || NULL_BODY_STATUSES.includes(status) ? null : body
      const response = new Response(content, { status, statusText, headers })
      const location =
        REDIRECT_STATUSES.includes(status) && request.redirect !== 'manual' && response.headers.get('location')
      if (!location)
        return Object.assign(response, { type: 'basic', url: url.split('#')[0], redirected: redirectCount > 0 })
      if (request.redirect === 'error') throw createFetchError('unexpected redirect')
      url = new URL(location, url).href
    }
    throw createFetchError('redirect count exceeded')
  }

  return { fetch, Headers, Request, Response }
}
