// node:worker_threads, as the main thread sees it. Workers and message ports are unsupported.

/** @param {undefined} _native @param {import('../engine/types.js').Require} require */
export default (_native, require) => {
  const environmentData = new Map()
  const untransferableObjects = new WeakSet()
  return {
    isMainThread: true,
    isInternalThread: false,
    parentPort: null,
    workerData: null,
    threadId: 0,
    threadName: '',
    resourceLimits: {},
    SHARE_ENV: Symbol.for('nodejs.worker_threads.SHARE_ENV'),
    getEnvironmentData: (/** @type {unknown} */ key) => environmentData.get(key),
    /** @param {unknown} key @param {unknown} [value] */
    setEnvironmentData: (key, value) =>
      void (value === undefined ? environmentData.delete(key) : environmentData.set(key, value)),
    markAsUncloneable: (/** @type {unknown} */ value) =>
      void (Object(value) === value && require('sim:clone').uncloneableObjects.add(value)),
    markAsUntransferable: (/** @type {any} */ value) =>
      void (Object(value) === value && untransferableObjects.add(value)),
    isMarkedAsUntransferable: (/** @type {any} */ value) => untransferableObjects.has(value),
  }
}
