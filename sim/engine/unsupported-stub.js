// A stub for an API that is not modelled.

/** @param {(api: string) => never} unsupported */
export default (unsupported) => {
  /** @param {string} api @returns {Function} */
  function createStub(api) {
    const reportUnsupported = () => unsupported(api)
    // A class may extend it, and `promisify` may wrap it, long before either is used.
    const target = Object.defineProperty(function () {}, 'name', { value: api.slice(api.lastIndexOf('.') + 1) })
    return new Proxy(target, {
      apply: reportUnsupported,
      construct: reportUnsupported,
      get(_, key) {
        if (key === Symbol.toPrimitive || key === Symbol.iterator || key === 'toJSON') return reportUnsupported
        if (typeof key === 'symbol' || key === 'then' || key in target) return Reflect.get(target, key)
        return createStub(`${api}.${key}`)
      },
    })
  }
  return createStub
}
