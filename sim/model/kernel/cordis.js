// What plugins import from Cordis. Contexts themselves are made in Rust.

const SYMBOL_NAMES =
  'check checkProto effect extend filter init initHooks intercept invoke isolate metadata original receiver shadow tracker'

/** @param {string} names @returns {any} */
const createSymbols = (names) =>
  Object.fromEntries(names.split(' ').map((name) => [name, Symbol.for(`cordis.${name}`)]))

const symbols = createSymbols(SYMBOL_NAMES)

/** @param {any} value */
const isObject = (value) => Object(value) === value

/**
 * Binds `service` to `ctx`, so that the caller owns the effects that its methods register.
 * @param {any} ctx
 * @param {any} service
 */
function getTraceable(ctx, service) {
  const { property, associate } = (isObject(service) && service[symbols.tracker]) || {}
  if (!property) return service
  const target = service[symbols.original] ?? service
  const callerContext = Object.create(ctx, { _reader: { value: target[property]?._reader ?? ctx._fiber } })
  /** @type {any} */
  const view = new Proxy(target, {
    get(_, key) {
      if (key === property) return callerContext
      if (key === symbols.original) return target
      const childService = typeof key === 'string' && associate && `${associate}.${key}`
      if (childService && childService in ctx) return ctx[childService]
      return getTraceable(ctx, Reflect.get(target, key, view))
    },
    set: (_, key, value) => key !== property && Reflect.set(target, key, value),
    apply: (_, self, args) =>
      target[symbols.invoke] ? target[symbols.invoke].apply(view, args) : Reflect.apply(target, self, args),
  })
  return view
}

/** The error of a fiber that has ended, before `FiberError` replaced it. */
class CordisError extends Error {
  static Code = { INACTIVE_EFFECT: 'cannot create effect on inactive context' }

  /** @param {'INACTIVE_EFFECT'} code */
  constructor(code, message = CordisError.Code[code]) {
    super(message)
    this.code = code
  }
}

class FiberError extends Error {
  static messages = { NOT_LIVE: 'fiber is not live', DISPOSED: 'fiber has been disposed', PENDING: 'fiber is pending' }
  static is = (/** @type {unknown} */ error) => error instanceof FiberError

  /** @param {keyof typeof FiberError.messages} code @param {string[]} [inject] The missing services. */
  constructor(code, message = FiberError.messages[code], inject = undefined) {
    super(inject?.length ? `${message}: missing ${inject.join(', ')}` : message)
    Object.assign(this, { code, inject })
  }
}
FiberError.prototype.name = 'FiberError'

/** @param {{features: Record<string, boolean>}} native @param {import('../../engine/types.js').Require} require */
export default ({ features }, require) => {
  const contextSymbols = createSymbols(
    `effect filter intercept isolate${features.ContextRoot ? '' : ' root'}${features.ComponentRegistry ? ' components services' : ''}`,
  )
  const serviceSymbols = createSymbols(
    `check extend init invoke tracker ${features.ContextRoot ? 'config resolveConfig' : 'metadata mergeIntercept resolveIntercept'}`,
  )

  /** @param {any} issue An issue of a Standard Schema. */
  function formatIssue({ message, path }) {
    const keys = features.RawFiberConfig ? path?.map((/** @type {any} */ part) => String(part?.key ?? part)) : path
    const hasPath = features.RawFiberConfig ? keys?.length > 0 : keys
    return `  - ${message}${hasPath ? ` (at ${keys.join('.')})` : ''}`
  }

  class ValidationError extends TypeError {
    name = 'ValidationError'

    /** @param {unknown[]} issues */
    constructor(issues) {
      super(['invalid config:', ...issues.map(formatIssue)].join('\n'))
      if (features.RawFiberConfig) this.issues = issues
    }
  }
  if (features.RawFiberConfig) {
    Object.assign(ValidationError, { is: (/** @type {unknown} */ error) => error instanceof ValidationError })
  }

  class Context {
    /** @param {any} value */
    static is(value) {
      return isObject(value) && value._reader !== undefined
    }

    /** @param {any} value */
    static [Symbol.hasInstance](value) {
      return Context.is(value)
    }

    constructor() {
      require('sim:errors').unsupported('new Context()')
    }
  }

  class Service {
    /** @param {any} ctx @param {string} [name] */
    constructor(ctx, name = /** @type {any} */ (new.target).provide) {
      if (features.ServiceNamespaces) name = name?.replaceAll('.', ':')
      /** @type {any} */
      let self = this
      if (self[symbols.invoke]) {
        self = (/** @type {unknown[]} */ ...args) => self[symbols.invoke](...args)
        Object.setPrototypeOf(self, new.target.prototype)
      }
      const field = { writable: true, configurable: true, enumerable: true }
      Object.defineProperties(self, {
        ctx: { ...field, value: ctx },
        name: { ...field, value: name },
        [symbols.tracker]: { writable: true, value: { associate: name, property: 'ctx' } },
      })
      ctx.provide(name, self, self[symbols.check])
      return self
    }

    /** @param {object} members */
    [symbols.extend](members) {
      return Object.assign(Object.create(this), members)
    }
  }

  /** @param {unknown} result */
  const isBailed = (result) => result !== undefined && result !== null && result !== false

  return {
    Context: Object.assign(Context, contextSymbols),
    Service: Object.assign(Service, serviceSymbols),
    ValidationError,
    getTraceable,
    isObject,
    symbols: { ...symbols, ...contextSymbols, ...serviceSymbols },
    ...(features.LiveFibers ? { FiberError } : { CordisError }),
    ...(!features.FalseBails && { isBailed }),
  }
}
