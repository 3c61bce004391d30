// V8's sort algorithm, TimSort. With an inconsistent comparator, the result depends on the exact comparisons.

/** After this many consecutive elements from one run, a merge switches to galloping. */
const MIN_GALLOP = 7
/** A shorter array is sorted by binary insertion alone. */
const MIN_RUN_SEARCH_LENGTH = 8

/** @typedef {(a: any, b: any) => boolean} IsLess */

/** Returns the end of the run at `start`, and reverses the run if it descends. @param {any[]} items @param {number} start @param {IsLess} isLess */
function findRunEnd(items, start, isLess) {
  if (start + 1 === items.length) return start + 1
  const isDescending = isLess(items[start + 1], items[start])
  let end = start + 2
  while (end < items.length && isLess(items[end], items[end - 1]) === isDescending) end++
  for (let low = start, high = end - 1; isDescending && low < high; low++, high--)
    [items[low], items[high]] = [items[high], items[low]]
  return end
}

/** Returns the first index in `low..high` that is not `isBefore`. @param {number} low @param {number} high @param {(index: number) => boolean} isBefore */
function searchBinary(low, high, isBefore) {
  while (low < high) {
    const middle = (low + high) >>> 1
    if (isBefore(middle)) low = middle + 1
    else high = middle
  }
  return low
}

/**
 * Like `searchBinary`, but first takes exponentially growing steps from `hint`.
 * @param {number} low @param {number} high @param {number} hint @param {(index: number) => boolean} isBefore
 */
function searchExponentially(low, high, hint, isBefore) {
  const isForward = isBefore(hint)
  const [direction, limit] = isForward ? [1, high - hint] : [-1, hint - low + 1]
  let [previous, distance] = [0, 1]
  while (distance < limit && isBefore(hint + direction * distance) === isForward)
    [previous, distance] = [distance, distance * 2 + 1]
  distance = Math.min(distance, limit)
  return isForward
    ? searchBinary(hint + previous + 1, hint + distance, isBefore)
    : searchBinary(hint - distance + 1, hint - previous, isBefore)
}

/**
 * Merges two adjacent runs. The merge starts at the outer end of the shorter run, `near`.
 * @param {any[]} items @param {number[]} bounds @param {IsLess} isLess @param {{minGallop: number}} state
 */
function mergeRuns(items, [start, middle, end], isLess, state) {
  start = searchExponentially(start, middle, start, (index) => !isLess(items[middle], items[index]))
  if (start === middle) return
  end = searchExponentially(middle, end, end - 1, (index) => isLess(items[index], items[middle - 1]))
  if (end === middle) return
  const isForward = middle - start <= end - middle
  const [left, right] = [items.slice(start, middle), items.slice(middle, end)].map((run) => ({
    run,
    low: 0,
    high: run.length,
  }))
  const [near, far] = isForward ? [left, right] : [right, left]
  let output = isForward ? start : end - 1
  /** @param {typeof left} nextRun */
  const peekRunItem = (nextRun) => nextRun.run[isForward ? nextRun.low : nextRun.high - 1]
  /** @param {typeof left} nextRun @param {number} count */
  function takeItems(nextRun, count) {
    for (; count > 0; count--) {
      if (isForward) items[output++] = nextRun.run[nextRun.low++]
      else items[output--] = nextRun.run[--nextRun.high]
    }
    // The last element of `near` is known to come after all of `far`.
    return far.low < far.high && near.high - near.low > 1
  }
  /** Counts the elements of `nextRun` that precede the next element of the other run. @param {typeof left} nextRun */
  function countPrecedingItems(nextRun) {
    const { run, low, high } = nextRun
    const key = peekRunItem(nextRun === left ? right : left)
    const isBefore = (/** @type {number} */ index) =>
      nextRun === left ? !isLess(key, run[index]) : isLess(run[index], key)
    return isForward
      ? searchExponentially(low, high, low, isBefore) - low
      : high - searchExponentially(low, high, high - 1, isBefore)
  }

  merging: for (let hasMore = takeItems(far, 1); hasMore;) {
    for (let winningRun, winCount = 0; winCount < state.minGallop; winCount++) {
      const nextRun = isLess(peekRunItem(right), peekRunItem(left)) ? far : near
      if (nextRun !== winningRun) [winningRun, winCount] = [nextRun, 0]
      if (!takeItems(nextRun, 1)) break merging
    }
    state.minGallop++
    for (let leftCount = MIN_GALLOP, rightCount = 0; leftCount >= MIN_GALLOP || rightCount >= MIN_GALLOP;) {
      state.minGallop = Math.max(1, state.minGallop - 1)
      if (!takeItems(left, (leftCount = countPrecedingItems(left))) || !takeItems(right, 1)) break merging
      if (!takeItems(right, (rightCount = countPrecedingItems(right))) || !takeItems(left, 1)) break merging
    }
    state.minGallop++
  }
  takeItems(far, far.high - far.low)
  takeItems(near, near.high - near.low)
}

/** @param {any[]} items @param {IsLess} isLess */
function sortItems(items, isLess) {
  // The six highest bits of the length, rounded up.
  const minRunLength = Math.ceil(items.length / 2 ** Math.max(0, 26 - Math.clz32(items.length)))
  /** Run `index` is `bounds[index]..bounds[index + 1]`. */
  const runBoundaries = [0]
  const state = { minGallop: MIN_GALLOP }
  const getRunLength = (/** @type {number} */ index) => runBoundaries[index + 1] - runBoundaries[index]
  const isRunStackBalanced = (/** @type {number} */ index) =>
    index < 2 || getRunLength(index - 2) > getRunLength(index - 1) + getRunLength(index)
  /** @param {boolean} isFinal */
  function collapseRuns(isFinal) {
    while (runBoundaries.length > 2) {
      let index = runBoundaries.length - 3
      if (isFinal || !isRunStackBalanced(index + 1) || !isRunStackBalanced(index)) {
        if (index > 0 && getRunLength(index - 1) < getRunLength(index + 1)) index--
      } else if (getRunLength(index) > getRunLength(index + 1)) return
      mergeRuns(items, runBoundaries.slice(index, index + 3), isLess, state)
      runBoundaries.splice(index + 1, 1)
    }
  }
  for (let start = 0, end; start < items.length; start = end) {
    const minRunEnd = Math.min(start + minRunLength, items.length)
    for (end = items.length < MIN_RUN_SEARCH_LENGTH ? 1 : findRunEnd(items, start, isLess); end < minRunEnd; end++) {
      const item = items[end]
      const index = searchBinary(start, end, (index) => !isLess(item, items[index]))
      for (let target = end; target > index; target--) items[target] = items[target - 1]
      items[index] = item
    }
    runBoundaries.push(end)
    collapseRuns(false)
  }
  collapseRuns(true)
}

/** Sorts `array` in place. `undefined` comes after all values, and holes last. @param {any} array @param {Function} compare */
function sortArray(array, compare) {
  const [{ length }, items] = [array, /** @type {any[]} */ ([])]
  let nonHoleCount = 0
  for (let index = 0; index < length; index++) {
    if (!(index in array)) continue
    nonHoleCount++
    if (array[index] !== undefined) items.push(array[index])
  }
  if (!(length > 1)) return array
  sortItems(items, (a, b) => +compare(a, b) < 0)
  for (let index = 0; index < length; index++) {
    if (index < nonHoleCount) array[index] = items[index]
    else delete array[index]
  }
  return array
}

export default () => sortArray
