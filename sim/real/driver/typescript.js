// Loads unbuilt sources. Node itself loads a package that is shipped as TypeScript.
import { isBuiltin, registerHooks } from 'node:module'
import { pathToFileURL } from 'node:url'
import vm from 'node:vm'
import { findPluginFile, isTypeScript, sendLoaderRequest } from './loader-requests.js'

/** @param {string} source @param {string} format */
function canCompile(source, format) {
  try {
    return Boolean(format === 'module' ? new vm.SourceTextModule(source) : vm.compileFunction(source))
  } catch {
    return false
  }
}

/**
 * Call it before other hooks are registered, so that it runs after them.
 * @param {(reason: string) => never} reportUnsupported
 * @param {(file: string, lines: number[]) => string} formatSourceMapComment
 */
export function enableTypeScript(reportUnsupported, formatSourceMapComment = () => '') {
  registerHooks({
    resolve(specifier, context, next) {
      const importer = findPluginFile(context.parentURL)
      if (
        !importer?.isUnbuilt ||
        isBuiltin(specifier) ||
        /^(node|file|data):/.test(specifier) ||
        context.conditions.includes('require')
      )
        return next(specifier, context)
      const isPath = /^[./]/.test(specifier)
      const [, path, suffix] = (isPath && /^([^?#]*)(.*)$/.exec(specifier)) || ['', specifier, '']
      const operation = { resolve: { specifier: isPath ? decodeURIComponent(path) : path } }
      const { result: file, unsupported } = sendLoaderRequest(importer, operation)
      if (unsupported) reportUnsupported(unsupported)
      if (!file) return next(specifier, context)
      const importAttributes = file.endsWith('.json') ? { type: 'json' } : context.importAttributes
      return { url: pathToFileURL(file).href + suffix, importAttributes, shortCircuit: true }
    },

    load(url, context, next) {
      const file = findPluginFile(url)
      if (!file?.isUnbuilt || !isTypeScript(file.file)) return next(url, context)
      const { result, unsupported } = sendLoaderRequest(file, { transpile: {} })
      if (unsupported) reportUnsupported(unsupported)
      const { transpiled, syntaxError } = result
      if (syntaxError) {
        const stack = `SyntaxError: ${syntaxError.message}\n    at ${url}:${syntaxError.line}:1`
        throw Object.assign(new SyntaxError(syntaxError.message), { stack })
      }
      const { source, lines, isModule } = transpiled
      const format = isModule ? 'module' : 'commonjs'
      // Such as decorators, which the plugin's own build would compile.
      if (!canCompile(source, format))
        reportUnsupported(`the syntax in ${file.file.slice(file.root.length + 1)}: build the package first`)
      return { format, source: source + formatSourceMapComment(file.file, lines), shortCircuit: true }
    },
  })
}
