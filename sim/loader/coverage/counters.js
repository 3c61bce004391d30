// Creates the object through which instrumented code reaches its counters.

/** @param {(file: string, line: number, column: number) => number} getOriginalColumn */
function restoreCallSiteColumns(getOriginalColumn) {
  const { prepareStackTrace } = Error
  Error.prepareStackTrace = (_, callSites) => callSites
  const prototype = Object.getPrototypeOf(/** @type {any} */ (new Error().stack)[0])
  Error.prepareStackTrace = prepareStackTrace
  const { getColumnNumber } = prototype
  prototype.getColumnNumber = function () {
    const [file, column] = [this.getFileName(), getColumnNumber.call(this)]
    return file && column > 0 ? getOriginalColumn(file, this.getLineNumber(), column) : column
  }
}

export default (/** @type {any} */ { getOriginalColumn }) => {
  restoreCallSiteColumns(getOriginalColumn)
  const [CounterArray, ByteArray] = [Uint32Array, Uint8Array]
  /** @type {any} The counters, as `scriptN`. dsh-sim reads the same memory through `byteViews`. */
  const counters = {
    __proto__: null,
    byteViews: { __proto__: null },
    /** @param {number} scriptIndex @param {number} counterCount */
    allocate(scriptIndex, counterCount) {
      const { buffer } = (counters[`script${scriptIndex}`] ??= new CounterArray(counterCount))
      counters.byteViews[scriptIndex] ??= new ByteArray(buffer)
    },
  }
  return counters
}
