// Buffer's methods that read, write and swap numbers, and those for one encoding.

/** @param {undefined} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  const { coded } = require('sim:errors')

  /** @param {string} name @param {number | bigint} value @param {number | bigint} min @param {number | bigint} max */
  function checkRange(name, value, min, max) {
    if (value < min || value > max) {
      const message = `The value of "${name}" is out of range. It must be >= ${min} and <= ${max}. Received ${value}`
      throw coded(RangeError, 'ERR_OUT_OF_RANGE', message)
    }
  }

  /** @param {Uint8Array} buffer @param {number} offset @param {number} size */
  function getCheckedDataView(buffer, offset, size) {
    if (!Number.isInteger(offset)) require('sim:validate').validateInteger('offset', offset)
    if (buffer.length < size) {
      throw coded(RangeError, 'ERR_BUFFER_OUT_OF_BOUNDS', 'Attempt to access memory outside buffer bounds')
    }
    checkRange('offset', offset, 0, buffer.length - size)
    return new DataView(buffer.buffer, buffer.byteOffset + offset, size)
  }

  /** @type {Record<string, (this: Buffer, ...args: any[]) => unknown>} */
  const methods = {}

  /** @param {string} name @param {number | undefined} fixedSize @param {boolean} isLittleEndian */
  function addIntegerMethods(name, fixedSize, isLittleEndian) {
    const isSigned = !name.includes('U')
    /** Returns the index of a byte; `bytePosition` is 0 for the least significant. @param {number} bytePosition @param {number} size */
    const getByteIndex = (bytePosition, size) => (isLittleEndian ? bytePosition : size - 1 - bytePosition)
    methods[`read${name}`] = function (offset = 0, byteLength) {
      const size = fixedSize ?? byteLength
      const view = getCheckedDataView(this, offset, size)
      let value = 0n
      for (let bytePosition = 0; bytePosition < size; bytePosition++)
        value |= BigInt(view.getUint8(getByteIndex(bytePosition, size))) << BigInt(8 * bytePosition)
      if (isSigned) value = BigInt.asIntN(8 * size, value)
      return size === 8 ? value : Number(value)
    }
    methods[`write${name}`] = function (value, offset = 0, byteLength) {
      const size = fixedSize ?? byteLength
      const integerRangeSize = 1n << BigInt(8 * size)
      checkRange(
        'value',
        value,
        isSigned ? -integerRangeSize / 2n : 0n,
        (isSigned ? integerRangeSize / 2n : integerRangeSize) - 1n,
      )
      const [view, integer] = [
        getCheckedDataView(this, offset, size),
        size === 8 ? value : BigInt(Math.trunc(value) || 0),
      ]
      for (let bytePosition = 0; bytePosition < size; bytePosition++)
        view.setUint8(getByteIndex(bytePosition, size), Number((integer >> BigInt(8 * bytePosition)) & 255n))
      return offset + size
    }
  }

  for (const [order, isLittleEndian] of Object.entries({ LE: true, BE: false })) {
    for (const kind of ['Int', 'UInt', 'Uint']) {
      addIntegerMethods(`${kind}8`, 1, isLittleEndian)
      addIntegerMethods(`${kind}16${order}`, 2, isLittleEndian)
      addIntegerMethods(`${kind}32${order}`, 4, isLittleEndian)
      addIntegerMethods(`Big${kind}64${order}`, 8, isLittleEndian)
      addIntegerMethods(`${kind}${order}`, undefined, isLittleEndian)
    }
    for (const [kind, bits] of /** @type {const} */ ([
      ['Float', 32],
      ['Double', 64],
    ])) {
      methods[`read${kind}${order}`] = function (offset = 0) {
        return getCheckedDataView(this, offset, bits / 8)[`getFloat${bits}`](0, isLittleEndian)
      }
      methods[`write${kind}${order}`] = function (value, offset = 0) {
        getCheckedDataView(this, offset, bits / 8)[`setFloat${bits}`](0, value, isLittleEndian)
        return offset + bits / 8
      }
    }
  }
  for (const size of [2, 4, 8]) {
    methods[`swap${8 * size}`] = function () {
      if (this.length % size !== 0) {
        throw coded(RangeError, 'ERR_INVALID_BUFFER_SIZE', `Buffer size must be a multiple of ${8 * size}-bits`)
      }
      for (let offset = 0; offset < this.length; offset += size) this.subarray(offset, offset + size).reverse()
      return this
    }
  }
  for (const encoding of ['ascii', 'base64', 'base64url', 'hex', 'latin1', 'ucs2', 'utf8']) {
    /** @param {number} [start] @param {number} [end] */
    methods[`${encoding}Slice`] = function (start, end) {
      return this.toString(/** @type {BufferEncoding} */ (encoding), start, end)
    }
    /** @param {string} text @param {number} [length] */
    methods[`${encoding}Write`] = function (text, offset = 0, length) {
      return this.write(text, offset, length ?? this.length - offset, /** @type {BufferEncoding} */ (encoding))
    }
  }
  return methods
}
