// Interruptible waits. Neither function rejects, or leaks a listener or a timer.

/** @type {(promise: Promise<unknown>, signal?: AbortSignal) => Promise<void>} */
export const waitUntilAborted = (promise, signal) =>
  new Promise((resolve) => {
    const onSettled = () => resolve(signal?.removeEventListener('abort', onSettled))
    promise.then(onSettled, onSettled)
    if (signal?.aborted) resolve()
    else signal?.addEventListener('abort', onSettled)
  })

/** @param {Promise<unknown>} promise @param {number} timeoutMs */
export async function settlesWithin(promise, timeoutMs) {
  const deadline = new AbortController()
  const timer = setTimeout(() => deadline.abort(), timeoutMs)
  await waitUntilAborted(promise, deadline.signal)
  clearTimeout(timer)
  return !deadline.signal.aborted
}
