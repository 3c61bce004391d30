// node:assert. A generated message names the comparison and both values, without a diff.

/** @typedef {string | Error | undefined} Message */
/** @typedef {(actual: any, expected: any) => boolean} Test */

class AssertionError extends Error {
  /**
   * @param {{ message?: string, actual?: unknown, expected?: unknown, operator?: string, generated?: string }} details
   */
  constructor({ message, actual, expected, operator, generated }) {
    super(message ?? generated)
    Object.assign(this, { generatedMessage: message === undefined, code: 'ERR_ASSERTION', actual, expected, operator })
    Object.defineProperty(this, 'name', { value: 'AssertionError', writable: true, configurable: true })
  }
}

/** @param {undefined} _native @param {import('../../engine/types.js').Require} require */
export default (_native, require) => {
  const util = require('node:util')
  const deepEqualModule = require('sim:deep-equal')

  /** @param {Message} message @param {string} generated @param {object} details @returns {never} */
  function fail(message, generated, details) {
    throw message instanceof Error ? message : new AssertionError({ ...details, message, generated })
  }

  /** @param {string} operator @param {string} description @param {Test} predicate */
  const createAssertion =
    (operator, description, predicate) =>
    /** @param {unknown} actual @param {unknown} expected @param {Message} [message] */
    (actual, expected, message) => {
      if (predicate(actual, expected)) return
      fail(message, `Expected ${util.inspect(actual)} ${description} ${util.inspect(expected)}`, {
        actual,
        expected,
        operator,
      })
    }

  /** @param {string} name @param {string} negatedName @param {string} verb @param {Test} predicate */
  const createAssertionPair = (name, negatedName, verb, predicate) => ({
    [name]: createAssertion(name, `to ${verb}`, predicate),
    [negatedName]: createAssertion(negatedName, `not to ${verb}`, (actual, expected) => !predicate(actual, expected)),
  })

  /** @param {any} error @param {any} expected */
  function matchesExpected(error, expected) {
    if (expected instanceof RegExp) return expected.test(String(error))
    if (typeof expected === 'function') {
      return (
        (expected.prototype && error instanceof expected) ||
        (!(expected.prototype instanceof Error || expected === Error) && expected(error) === true)
      )
    }
    const keys = [...Object.keys(expected), ...(expected instanceof Error ? ['name', 'message'] : [])]
    const matches = (/** @type {any} */ part, /** @type {unknown} */ pattern) =>
      pattern instanceof RegExp && typeof part === 'string'
        ? pattern.test(part)
        : deepEqualModule.isDeepStrictEqual(part, pattern)
    return keys.every((key) => matches(error?.[key], expected[key]))
  }

  /**
   * @param {unknown[]} thrown Empty, or the one error.
   * @param {string} operator
   * @param {any} expected
   * @param {Message} message
   */
  function expectError(thrown, operator, expected, message) {
    if (typeof expected === 'string') [expected, message] = [undefined, expected]
    const details = { actual: thrown[0], expected, operator }
    if (thrown.length === 0)
      fail(message, `Missing expected ${operator === 'throws' ? 'exception' : 'rejection'}.`, details)
    if (expected && !matchesExpected(thrown[0], expected))
      fail(message, `Got an unexpected error: ${thrown[0]}`, details)
  }

  /** @param {unknown[]} thrown @param {string} operator */
  function expectNoError(thrown, operator) {
    if (thrown.length > 0) fail(undefined, `Got an unwanted error: ${thrown[0]}`, { actual: thrown[0], operator })
  }

  /** @param {() => unknown} body */
  function captureThrown(body) {
    try {
      body()
      return []
    } catch (error) {
      return [error]
    }
  }
  /** @param {any} body */
  const captureRejection = (body) =>
    Promise.resolve(typeof body === 'function' ? body() : body).then(
      () => [],
      (error) => [error],
    )

  /** @param {unknown} actual @param {Message} [message] */
  function ok(actual, message) {
    if (!actual) fail(message, 'The expression evaluated to a falsy value', { actual, expected: true, operator: '==' })
  }

  /** @type {Record<string, unknown>} */
  const members = {
    AssertionError,
    ok,
    ...createAssertionPair(
      'equal',
      'notEqual',
      'equal',
      // eslint-disable-next-line eqeqeq
      (actual, expected) => actual == expected || Object.is(actual, expected),
    ),
    ...createAssertionPair('strictEqual', 'notStrictEqual', 'strictly equal', Object.is),
    ...createAssertionPair('deepEqual', 'notDeepEqual', 'deeply equal', deepEqualModule.isDeepEqual),
    ...createAssertionPair(
      'deepStrictEqual',
      'notDeepStrictEqual',
      'deeply and strictly equal',
      deepEqualModule.isDeepStrictEqual,
    ),
    ...createAssertionPair(
      'match',
      'doesNotMatch',
      'match',
      (text, pattern) => typeof text === 'string' && pattern.test(text),
    ),
    fail: (/** @type {Message} */ message) => fail(message, 'Failed', { operator: 'fail' }),
    ifError: (/** @type {unknown} */ error) => expectNoError(error == null ? [] : [error], 'ifError'),
    /** @param {() => unknown} body @param {unknown} [expected] @param {Message} [message] */
    throws: (body, expected, message) => expectError(captureThrown(body), 'throws', expected, message),
    /** @param {unknown} body @param {unknown} [expected] @param {Message} [message] */
    rejects: async (body, expected, message) => expectError(await captureRejection(body), 'rejects', expected, message),
    doesNotThrow: (/** @type {() => unknown} */ body) => expectNoError(captureThrown(body), 'doesNotThrow'),
    doesNotReject: async (/** @type {unknown} */ body) => expectNoError(await captureRejection(body), 'doesNotReject'),
  }
  const strict = ok.bind(undefined)
  Object.assign(strict, members, {
    strict,
    equal: members.strictEqual,
    notEqual: members.notStrictEqual,
    deepEqual: members.deepStrictEqual,
    notDeepEqual: members.notDeepStrictEqual,
  })
  return Object.assign(ok, members, { strict })
}
