// V8's call sites, for `Error.prepareStackTrace` and `util.getCallSites`.

const CALL_SITE_STUB_RESULTS = {
  getEvalOrigin: undefined,
  getMethodName: null,
  getThis: undefined,
  getTypeName: null,
  isAsync: false,
  isEval: false,
  isPromiseAll: false,
  isToplevel: true,
}

/** @this {NodeJS.CallSite} */
function formatCallSite() {
  const location = this.isNative()
    ? '<anonymous>'
    : `${this.getFileName()}:${this.getLineNumber()}:${this.getColumnNumber()}`
  return this.getFunctionName() ? `${this.getFunctionName()} (${location})` : location
}

/** Adds the methods that QuickJS lacks. @param {Function} prepareStackTrace @param {Error} error @param {object[]} callSites */
function prepareStack(prepareStackTrace, error, callSites) {
  const prototype = callSites.length > 0 && Object.getPrototypeOf(callSites[0])
  if (prototype && !prototype.isEval) {
    for (const [name, result] of Object.entries(CALL_SITE_STUB_RESULTS)) prototype[name] = () => result
    Object.assign(prototype, { toString: formatCallSite, getScriptNameOrSourceURL: prototype.getFileName })
  }
  return prepareStackTrace.call(Error, error, callSites)
}

/** @param {unknown} [frameCount] */
function getCallSites(frameCount) {
  const { prepareStackTrace, stackTraceLimit } = Error
  /** @param {Error} _error @param {NodeJS.CallSite[]} callSites */
  const describeCallSites = (_error, callSites) =>
    callSites.slice(1).map((site) => ({
      __proto__: null,
      functionName: site.getFunctionName() ?? '',
      scriptName: site.getFileName() ?? '',
      lineNumber: site.getLineNumber(),
      columnNumber: site.getColumnNumber(),
    }))
  Object.assign(Error, {
    prepareStackTrace: describeCallSites,
    stackTraceLimit: (typeof frameCount === 'number' ? frameCount : 10) + 1,
  })
  const { stack } = new Error()
  Object.assign(Error, { prepareStackTrace, stackTraceLimit })
  return stack
}

export default () => ({ getCallSites, prepareStack })
