// node:dns. It resolves localhost, and the hosts in the scenario's `http`.

const ERROR_NAMES = `NODATA FORMERR SERVFAIL NOTFOUND NOTIMP REFUSED BADQUERY BADNAME BADFAMILY BADRESP CONNREFUSED TIMEOUT
  FILE NOMEM DESTRUCTION BADSTR BADFLAGS NONAME BADHINTS NOTINITIALIZED LOADIPHLPAPI ADDRGETNETWORKPARAMS CANCELLED`

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { SCRIPTED_ADDRESS, isIP, isLocalhost, isScripted } = require('sim:net/addresses')
  const { coded, unsupported } = require('sim:errors')
  const { validateType } = require('sim:validate')
  const { runLater, schedule } = require('sim:io')
  let resultOrder = 'verbatim'

  /** @param {string} code @param {string} syscall @param {string} hostname @param {number} [errno] */
  const createDnsError = (code, syscall, hostname, errno) =>
    Object.assign(new Error(`${syscall} ${code} ${hostname}`), { errno, code, syscall, hostname })

  /** @param {string} hostname */
  const resolveScriptedHost = (hostname) =>
    isScripted(hostname) ? SCRIPTED_ADDRESS : unsupported(`resolving the host ${hostname}, which \`http\` lacks`)

  /** Throws for invalid arguments, and returns a function that computes the result. @param {string} hostname @param {any} options */
  function prepareLookup(hostname, options) {
    if (!hostname) {
      const received = require('sim:inspect').inspect(hostname)
      throw coded(
        TypeError,
        'ERR_INVALID_ARG_VALUE',
        `The argument 'hostname' must be a non-empty string. Received ${received}`,
      )
    }
    validateType('hostname', hostname, 'string')
    const isIpv6Requested = [6, 'IPv6'].includes(options?.family ?? options)
    const localAddress = isIP(hostname) ? hostname : isLocalhost(hostname) && (isIpv6Requested ? '::1' : '127.0.0.1')
    const address = localAddress || resolveScriptedHost(hostname)
    return () => {
      if (!localAddress && isIpv6Requested) throw createDnsError('ENOTFOUND', 'getaddrinfo', hostname, -3008)
      const record = { address, family: isIP(address) }
      return options?.all ? [record] : record
    }
  }

  /** @param {string} recordType @param {string} hostname @param {any} [options] */
  function prepareQuery(recordType, hostname, options) {
    validateType('name', hostname, 'string')
    if (!['A', 'AAAA'].includes(recordType) || isIP(hostname) || isLocalhost(hostname))
      unsupported(`a DNS query for the ${recordType} record of ${hostname}`)
    const address = resolveScriptedHost(hostname)
    return () => {
      if (recordType === 'AAAA') throw createDnsError('ENODATA', 'queryAaaa', hostname)
      return [options?.ttl ? { address, ttl: 300 } : address]
    }
  }

  /** @type {Record<string, (...args: any[]) => () => any>} */
  const operations = {
    lookup: prepareLookup,
    resolve: (hostname, recordType = 'A') => prepareQuery(recordType, hostname),
    resolve4: (hostname, options) => prepareQuery('A', hostname, options),
    resolve6: (hostname, options) => prepareQuery('AAAA', hostname, options),
  }

  const shared = {
    ...Object.fromEntries(ERROR_NAMES.split(/\s+/).map((name) => [name, `E${name}`])),
    EOF: 'EOF',
    getDefaultResultOrder: () => resultOrder,
    setDefaultResultOrder: (/** @type {string} */ order) => void (resultOrder = order),
  }
  /** @type {any} */
  const promises = { ...shared }
  /** @type {any} */
  const dns = { ...shared, ADDRCONFIG: 32, ALL: 16, V4MAPPED: 8 }
  for (const [name, prepare] of Object.entries(operations)) {
    promises[name] = async (/** @type {unknown[]} */ ...args) => {
      const computeResult = prepare(...args)
      await new Promise((resolve) => schedule(resolve))
      return computeResult()
    }
    dns[name] = (/** @type {any[]} */ ...args) => {
      const callback = args.length > 1 ? args.pop() : undefined
      const computeResult = prepare(...args)
      validateType('callback', callback, 'function')
      runLater(computeResult, (/** @type {unknown} */ error, /** @type {any} */ result) =>
        error
          ? callback(error)
          : callback(null, ...(Array.isArray(result) ? [result] : [result.address, result.family])),
      )
    }
    dns[name][Symbol.for('nodejs.util.promisify.custom')] = promises[name]
  }
  return { dns, promises }
}
