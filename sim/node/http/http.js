// The exports of node:http and node:https that are particular to a protocol.

/** @param {boolean} isSecure @param {import('../../engine/types.js').Require} require */
export default (isSecure, require) => {
  const Agent = require('sim:http/agent')[isSecure ? 'SecureAgent' : 'Agent']

  /** @param {unknown[]} args */
  function request(...args) {
    const { ClientRequest, parseRequestArguments } = require('sim:http/client')
    const [options, onResponse] = parseRequestArguments(args)
    return new ClientRequest({ ...options, _defaultAgent: exports.globalAgent }, onResponse)
  }

  /** @param {unknown[]} args */
  const createServer = (...args) =>
    Object.assign(new (require('sim:http/server').Server)(...args), { _isEncrypted: isSecure })

  const exports = {
    Agent,
    globalAgent: new Agent({ keepAlive: true, timeout: 5000 }),
    request,
    get: (/** @type {unknown[]} */ ...args) => request(...args).end(),
    createServer,
  }
  return exports
}
