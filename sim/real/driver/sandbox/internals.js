// Node's internal modules, which `--expose-internals` makes available. The permission model removes `process.binding`.
import { createRequire } from 'node:module'

/** @type {(name: string) => any} */
export const requireInternal = createRequire(import.meta.url)

/** @type {(name: string) => any} */
export const getBinding = requireInternal('internal/test/binding').internalBinding
