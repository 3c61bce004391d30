import type { BackendOptions, CheckResult, Scenario, ScenarioResult, TraceEvent } from './types.js'

export type * from './types.js'

export interface RunOptions extends Omit<BackendOptions, 'dsh'> {
  /** The directory or installed version of a real DSH, like `--dsh`. */
  dsh?: string | URL
  /** What relative paths start from. The default is the current directory. */
  baseDirectory?: string | URL
  /** Stops the run, and rejects with the signal's reason. */
  signal?: AbortSignal
}

export interface CheckOptions extends RunOptions {
  /** The plugin's config, like `--config`. */
  config?: unknown
  /** A scenario file whose setup the generated scenarios inherit, like `--with`. */
  with?: string | URL
}

/** The events of one `type`, such as `TraceEventOf<'result'>`. */
export type TraceEventOf<Type extends TraceEvent['type']> = Extract<TraceEvent, { type: Type }>

/**
 * Runs a scenario object, or a scenario file with its snapshot, on each selected host.
 *
 * It resolves when a run fails too, so pass the result to {@link assertPassed}. It rejects if the scenario or an option
 * is invalid, or if no host is selected.
 */
export function runScenario(scenario: Scenario | string | URL, options?: RunOptions): Promise<ScenarioResult>

/** Tests a plugin that has no scenarios, like `dsh-sim check`. `plugin` is a directory, an entry file or a package name. */
export function checkPlugin(plugin: string | URL, options?: CheckOptions): Promise<CheckResult>

/** Throws an `Error` whose message is the terminal report, unless every run passed. An unsupported run throws too. */
export function assertPassed(result: ScenarioResult | CheckResult): void
