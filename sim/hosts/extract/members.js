// Lists the members of DSH's classes and interfaces. A method is written `name()`.
import { parseExpressionAt } from 'acorn'

/** A compiler writes the fields of a class with decorators as calls. */
const FIELD_ASSIGNMENT = /(?:\bthis\.(?=\w+ = )|\b__publicField\d*\(this, ")(\w+)/g

/** Parses the expression that starts at `offset`. @param {string} source @param {number} offset @returns {any} */
export const parseExpression = (source, offset) =>
  parseExpressionAt(source, offset, { ecmaVersion: 'latest', sourceType: 'module', checkPrivateFields: false })

/** The instance members that the class at `offset` declares or assigns. @param {string} source @param {number} offset */
export function listDeclaredMembers(source, offset) {
  const { body } = parseExpression(source, offset)
  /** @type {any[]} */
  const elements = body.body.filter((/** @type {any} */ element) => !element.static)
  const declared = elements
    .filter(({ computed, key, kind }) => !computed && key?.type === 'Identifier' && kind !== 'constructor')
    .map(({ key, kind, value }) =>
      kind === 'method' || value?.type === 'ArrowFunctionExpression' ? `${key.name}()` : key.name,
    )
  const assigned = elements.flatMap(({ start, end }) =>
    Array.from(source.slice(start, end).matchAll(FIELD_ASSIGNMENT), ([, name]) => name),
  )
  return [...declared, ...assigned]
}

/** The members of `object` and its prototypes. @param {object | null} object @returns {string[]} */
export function listObjectMembers(object) {
  if (!object || object === Object.prototype) return []
  const own = Object.entries(Object.getOwnPropertyDescriptors(object)).flatMap(([name, { value }]) => {
    if (name !== 'constructor') return typeof value === 'function' ? `${name}()` : name
    return String(value).startsWith('class') ? listDeclaredMembers(String(value), 0) : []
  })
  return [...own, ...listObjectMembers(Object.getPrototypeOf(object))]
}

/** The member that a TypeScript signature declares. @param {string} signature @returns {string[]} */
export function parseSignature(signature) {
  const pattern = /^(?:@\w+(?:\(.*?\))? )?(?:(?:abstract|async|declare|override|readonly) )*(get )?\*?(\w+)\??([(<])?/
  const [, getter, name, parameters] = pattern.exec(signature) ?? []
  return name ? [parameters && !getter ? `${name}()` : name] : []
}

/** @param {Map<string, string>} declarations By type name. @param {string} type @returns {string[]} */
export function listInterfaceMembers(declarations, type) {
  const [head, ...lines] = (declarations.get(type) ?? '').split('\n')
  const parents = / extends (.*) \{/.exec(head)?.[1].split(', ') ?? []
  return [
    ...lines.filter((line) => /^ {4}\S/.test(line)).flatMap((line) => parseSignature(line.trim())),
    ...parents.flatMap((parent) => listInterfaceMembers(declarations, parent)),
  ]
}

/** Drops `name` if `name()` is present. @param {string[]} members */
export const deduplicateMembers = (members) => members.filter((name) => !members.includes(`${name}()`))
