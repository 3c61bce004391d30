// Finds the first syntax error in a JSON text, and words it as V8 does.

const SNIPPET_CONTEXT_LENGTH = 10
const STRINGIFIED_NON_JSON_VALUES = ['undefined', 'NaN', 'Infinity', '[object Object]']
const LITERALS_BY_FIRST_LETTER = { t: 'true', f: 'false', n: 'null' }

/** Throws the message as a string. @param {string} text */
function validateJson(text) {
  let index = 0

  /** Consumes a match of the sticky `pattern`. @param {RegExp} pattern */
  function consume(pattern) {
    pattern.lastIndex = index
    const isMatch = pattern.test(text)
    if (isMatch) index = pattern.lastIndex
    return isMatch
  }

  /** @param {string} problem @returns {never} */
  function fail(problem, preposition = 'in') {
    const lines = text.slice(0, index).split(/\r\n|\r|\n/)
    throw `${problem} ${preposition} JSON at position ${index} (line ${lines.length} column ${lines[lines.length - 1].length + 1})`
  }

  /** @returns {never} */
  function failAtToken() {
    if (index >= text.length) throw 'Unexpected end of JSON input'
    if (/[\d-]/.test(text[index])) fail('Unexpected number')
    if (text[index] === '"') fail('Unexpected string')
    if (STRINGIFIED_NON_JSON_VALUES.includes(text)) throw `"${text}" is not valid JSON`
    const shouldTruncateSnippet = text.length > 2 * SNIPPET_CONTEXT_LENGTH
    const [cutsStart, cutsEnd] = [
      shouldTruncateSnippet && index >= SNIPPET_CONTEXT_LENGTH,
      shouldTruncateSnippet && index < text.length - SNIPPET_CONTEXT_LENGTH,
    ]
    const context = text.slice(
      cutsStart ? index - SNIPPET_CONTEXT_LENGTH : 0,
      cutsEnd ? index + SNIPPET_CONTEXT_LENGTH : undefined,
    )
    throw `Unexpected token '${text[index]}', ${cutsStart ? '...' : ''}"${context}"${cutsEnd ? '...' : ''} is not valid JSON`
  }

  /** @param {string} character */
  const consumeToken = (character) => consume(/[ \t\r\n]*/y) && text[index] === character && Boolean(++index)

  function readString() {
    // eslint-disable-next-line no-control-regex
    while (consume(/[^"\\\0-\x1f]+|\\["\\/bfnrt]|\\u[\da-fA-F]{4}/y));
    if (consume(/"/y)) return
    if (index >= text.length) fail('Unterminated string')
    if (consume(/\\u[\da-fA-F]*/y)) fail('Bad Unicode escape')
    if (!consume(/\\/y)) fail('Bad control character in string literal')
    return text[index] <= '\xff' ? fail('Bad escaped character') : failAtToken()
  }

  function readNumber() {
    consume(/-/y)
    if (!consume(/0|\d+/y)) fail('No number after minus sign')
    if (/\d/.test(text[index] ?? '')) failAtToken()
    if (consume(/\./y) && !consume(/\d+/y)) fail('Unterminated fractional number')
    if (consume(/e[+-]?/iy) && !consume(/\d+/y)) fail('Exponent part is missing a number')
  }

  function readObject() {
    if (consumeToken('}')) return
    let isFirstProperty = true
    do {
      if (!consumeToken('"'))
        fail(isFirstProperty ? "Expected property name or '}'" : 'Expected double-quoted property name')
      readString()
      if (!consumeToken(':')) fail("Expected ':' after property name")
      readValue()
      isFirstProperty = false
    } while (consumeToken(','))
    if (!consumeToken('}')) fail("Expected ',' or '}' after property value")
  }

  function readArray() {
    if (consumeToken(']')) return
    do readValue()
    while (consumeToken(','))
    if (!consumeToken(']')) fail("Expected ',' or ']' after array element")
  }

  function readValue() {
    if (consumeToken('"')) readString()
    else if (consumeToken('{')) readObject()
    else if (consumeToken('[')) readArray()
    else if (/[\d-]/.test(text[index] ?? '')) readNumber()
    else
      for (const character of Reflect.get(LITERALS_BY_FIRST_LETTER, text[index]) ?? failAtToken())
        text[index] === character ? index++ : failAtToken()
  }

  readValue()
  if (consume(/[ \t\r\n]*/y) && index < text.length) fail('Unexpected non-whitespace character', 'after')
}

export default () =>
  /** Returns `undefined` if the text is valid, or too deeply nested. @param {unknown} input */
  (input) => {
    try {
      validateJson(String(input))
    } catch (message) {
      if (typeof message === 'string') return message
    }
  }
