// How `inspect` writes strings and keys, and lays entries out on lines.

/** @type {Record<string, string>} */
const ESCAPE_SEQUENCES = { '\n': '\\n', '\t': '\\t', '\r': '\\r', '\b': '\\b', '\f': '\\f', '\\': '\\\\', "'": "\\'" }
const WIDE_CHARACTERS = /[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff60\uffe0-\uffe6]/g

/** @param {string} text */
function quote(text) {
  const quoteChar =
    ["'", '"', '`'].find((candidate) => !text.includes(candidate) && !(candidate === '`' && text.includes('${'))) ?? "'"
  const escape = (/** @type {string} */ char) => {
    const code = char.charCodeAt(0).toString(16)
    if (char === "'" && quoteChar !== "'") return char
    return ESCAPE_SEQUENCES[char] ?? (code.length > 2 ? `\\u${code}` : `\\x${code.toUpperCase().padStart(2, '0')}`)
  }
  return quoteChar + text.replace(/[\p{Cc}\p{Cs}\\']/gu, escape) + quoteChar
}

/** Returns the width of `text` in terminal columns. @param {string} text */
const getDisplayWidth = (text) => text.length + (text.match(WIDE_CHARACTERS)?.length ?? 0)

/**
 * Arranges many short entries in aligned rows that form a roughly square block.
 * @param {string[]} entries @param {number} availableWidth @param {number} maxColumns @param {boolean} alignRight
 */
function arrangeInRows(entries, availableWidth, maxColumns, alignRight) {
  const widths = entries.map(getDisplayWidth)
  const total = widths.reduce((sum, width) => sum + width + 2, 0)
  const cellWidth = Math.max(...widths) + 2
  if (cellWidth * 3 >= availableWidth || (total / cellWidth <= 5 && cellWidth > 8)) return entries
  const typicalCellWidth = Math.max(cellWidth - 3 - Math.sqrt(cellWidth - total / entries.length), 1)
  const idealColumnCount = Math.round(Math.sqrt(2.5 * typicalCellWidth * entries.length) / typicalCellWidth)
  const columns = Math.min(idealColumnCount, Math.floor(availableWidth / cellWidth), maxColumns, 15)
  if (columns <= 1) return entries
  const columnWidths = Array.from({ length: columns }, (_, column) =>
    Math.max(...widths.filter((_, index) => index % columns === column)),
  )
  return Array.from({ length: Math.ceil(entries.length / columns) }, (_, row) => {
    const cells = entries.slice(row * columns, (row + 1) * columns).map((entry, column) => {
      const padding = ' '.repeat(columnWidths[column] - widths[row * columns + column])
      return alignRight ? `${padding}${entry}, ` : `${entry}, ${padding}`
    })
    return cells.join('').trimEnd().slice(0, -1)
  })
}

export default () => ({ quote, arrangeInRows })
