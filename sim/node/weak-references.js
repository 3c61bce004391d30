// `WeakRef` and `FinalizationRegistry` in a process whose garbage collector does not run. QuickJS counts references, so
// it would clear a target at once, which V8 never does.

/** @param {any} Original The engine's class for the export that the caller reads. */
export default (Original) => {
  /** @type {unknown[]} */
  const targets = []
  return {
    WeakRef: class WeakRef extends Original {
      /** @param {any} target */
      constructor(target) {
        super(target)
        targets.push(target)
      }
    },
    FinalizationRegistry: class FinalizationRegistry extends Original {
      /** @param {any} target @param {unknown} heldValue @param {any} [token] */
      register(target, heldValue, token) {
        super.register(target, heldValue, token)
        targets.push(target)
      }
    },
  }
}
