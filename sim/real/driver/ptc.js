// The `ptc` preset: a reply's calls become one program for `run_code`, which runs in this process.
//
// DSH's own runtime starts a sandboxed Node process for the program, which could not follow the driver's clock.
// `run_code`, its bindings and the dispatch of nested calls are DSH's.
import { stripTypeScriptTypes } from 'node:module'
import { format } from 'node:util'
import { importDsh } from './modules.js'

const RUN_CODE = 'run_code'
/** The defaults of DSH's runtime. */
const PROGRAM_TIMEOUT_LIMITS = { defaultMs: 120_000, maxMs: 600_000 }

/** @type {Map<string, object[]>} For each session, the tools that its latest prompt declares for programs. */
const declaredTools = new Map()

/** @param {any} request */
const hasRunCodeTool = (request) => request.tools?.some((/** @type {any} */ { name }) => name === RUN_CODE)

/** The tools that the model may call, directly or from a program. @param {any} request @returns {any[]} */
export const listRequestTools = (request) => [
  ...(request.tools ?? []),
  ...((hasRunCodeTool(request) && declaredTools.get(request.sessionId)) || []),
]

/**
 * The calls that the model makes in response to `request`.
 * @param {any} request @param {import('./calls.js').Call[]} calls @param {import('./calls.js').CallLog} callLog
 */
export function wrapCallsInRunCode(request, calls, callLog) {
  if (calls.length === 0 || !hasRunCodeTool(request) || calls.some(({ tool }) => tool === RUN_CODE)) return calls
  const id = `${calls[0].id}_program`
  callLog.expectNestedCalls(id, calls)
  const code = `const calls = JSON.parse(${JSON.stringify(JSON.stringify(calls))})
const outcomes = await Promise.allSettled(calls.map(async (call) => tools[call.tool](JSON.parse(call.arguments))))
for (const outcome of outcomes) console.log(outcome.status === 'fulfilled' ? outcome.value : String(outcome.reason))`
  return [{ id, tool: RUN_CODE, arguments: JSON.stringify({ code, description: 'Make the scripted calls' }) }]
}

/**
 * @param {any} spec @param {(text: string) => void} print
 * @param {any} InspectableValue The class in which DSH pairs a tool's structured value with its text.
 */
async function evaluateProgram({ program, bindings }, print, InspectableValue) {
  /** @type {WeakMap<object, string>} */
  const texts = new WeakMap()
  const unwrapValue = (/** @type {any} */ result) => {
    if (!InspectableValue || !(result instanceof InspectableValue)) return result
    texts.set(result.value, result.text)
    return result.value
  }
  const bindFunctions = (/** @type {any} */ { functions }) =>
    Object.fromEntries(
      Object.entries(functions).map(([name, call]) => [
        name,
        (/** @type {unknown} */ args) => call(args).then(unwrapValue),
      ]),
    )
  const log = (/** @type {any[]} */ ...args) => print(`${format(...args.map((arg) => texts.get(arg) ?? arg))}\n`)
  const globals = ['console', ...bindings.map((/** @type {any} */ binding) => binding.global)]
  const source = stripTypeScriptTypes(`(async (${globals}) => {\n${program}\n})`)
  const console = { log, info: log, warn: log, error: log, debug: log }
  await (0, eval)(source)(console, ...bindings.map(bindFunctions))
}

/** The plugin that provides `ptcRuntime`. */
export async function createPtcRuntime() {
  const { PtcInspectableValue, PtcRuntime } = await importDsh('dsh-ptc-runtime')
  const { prototype } = (await importDsh('dsh-tool-registry-ptc')).PtcToolRegistry
  const { renderSdk } = prototype
  prototype.renderSdk = function (/** @type {any} */ toolStep) {
    const toSchema = (/** @type {any} */ { name, description, parameters }) => ({ name, description, parameters })
    declaredTools.set(toolStep.agent.id, this.bindings(toolStep.agent, toolStep).map(toSchema))
    return renderSdk.call(this, toolStep)
  }

  return class InProcessRuntime extends PtcRuntime {
    language = 'typescript'
    isolation = 'process'

    get timeout() {
      return PROGRAM_TIMEOUT_LIMITS
    }

    /** @param {any} request */
    resolve(request) {
      return {
        cwd: process.cwd(),
        ...request,
        timeoutMs: Math.min(request.timeoutMs ?? PROGRAM_TIMEOUT_LIMITS.defaultMs, PROGRAM_TIMEOUT_LIMITS.maxMs),
      }
    }

    /** @param {any} spec */
    run(spec) {
      /** @type {object[]} */
      const output = []
      const { promise, resolve } = Promise.withResolvers()
      /** @param {string} kind @param {unknown} reason */
      const fail = (kind, reason) => resolve({ output: [...output], error: { kind, message: String(reason) } })
      const timer = setTimeout(fail, spec.timeoutMs, 'timeout', `the program timed out after ${spec.timeoutMs}ms`)
      spec.signal?.addEventListener('abort', () => fail('abort', spec.signal.reason))
      evaluateProgram(spec, (text) => output.push({ type: 'text', text }), PtcInspectableValue).then(
        () => resolve({ output }),
        (error) => fail('exception', error),
      )
      return promise.finally(() => clearTimeout(timer))
    }
  }
}
