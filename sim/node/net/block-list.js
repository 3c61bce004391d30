// net.BlockList.

/** The prefix of an IPv4 address that is mapped into IPv6. */
const IPV4_PREFIX = 0xffffn << 32n

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const { formatAddress, parseAddress } = require('sim:net/addresses')
  const { coded, markUnsupported } = require('sim:errors')
  const { validateInteger, validateType } = require('sim:validate')

  /** Returns `undefined` if `text` is not an address of `family`. @param {string} text @param {string} family */
  function tryParse(text, family, name = 'address') {
    validateType(name, text, 'string')
    validateType('family', family, 'string')
    const [bytes, isIpv4] = [parseAddress(text), family.toLowerCase() === 'ipv4']
    if (bytes?.length !== (isIpv4 ? 4 : 16)) return
    const number = BigInt(`0x${Buffer.from(bytes).toString('hex')}`) | (isIpv4 ? IPV4_PREFIX : 0n)
    return { number, isIpv4, label: isIpv4 ? 'IPv4' : 'IPv6', text: isIpv4 ? text : formatAddress(bytes) }
  }

  /** @param {string} text @param {string} family @param {string} name */
  function parse(text, family, name) {
    const address = tryParse(text, family, name)
    if (!address) throw coded(Error, 'ERR_INVALID_ADDRESS', 'Invalid socket address')
    return address
  }

  class BlockList {
    /** @type {{ first: bigint, last: bigint, description: string }[]} */
    #rules = []

    static isBlockList = (/** @type {unknown} */ value) => value instanceof BlockList

    /** @param {string} address */
    addAddress(address, family = 'ipv4') {
      const { number, label, text } = parse(address, family, 'address')
      this.#rules.unshift({ first: number, last: number, description: `Address: ${label} ${text}` })
    }

    /** @param {string} start @param {string} end */
    addRange(start, end, family = 'ipv4') {
      const [first, last] = [parse(start, family, 'start'), parse(end, family, 'end')]
      if (first.number > last.number)
        throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', "The argument 'start' must come before end")
      this.#rules.unshift({
        first: first.number,
        last: last.number,
        description: `Range: ${first.label} ${first.text}-${last.text}`,
      })
    }

    /** @param {string} network @param {number} prefix */
    addSubnet(network, prefix, family = 'ipv4') {
      const { number, isIpv4, label, text } = parse(network, family, 'network')
      const bitCount = isIpv4 ? 32 : 128
      validateInteger('prefix', prefix, 0, bitCount)
      const hostMask = (1n << BigInt(bitCount - prefix)) - 1n
      this.#rules.unshift({
        first: number & ~hostMask,
        last: number | hostMask,
        description: `Subnet: ${label} ${text}/${prefix}`,
      })
    }

    /** @param {string} address */
    check(address, family = 'ipv4') {
      const number = tryParse(address, family)?.number
      return number !== undefined && this.#rules.some(({ first, last }) => number >= first && number <= last)
    }

    get rules() {
      return this.#rules.map((rule) => rule.description)
    }

    get size() {
      return this.#rules.length
    }
  }
  const unmodelledMethods =
    'addAddresses addCIDR addCIDRs clear fromJSON removeAddress removeCIDR removeRange removeSubnet toJSON'
  markUnsupported(BlockList.prototype, 'net.BlockList', unmodelledMethods)
  return { BlockList }
}
