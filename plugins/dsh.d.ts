// The part of DSH's plugin API that the shipped plugins use. It serves the type check and is not published.
declare namespace Dsh {
  interface Context {
    agents: { list(): Agent[] }
    logger: Record<'warn' | 'info' | 'debug', (format: string, ...values: unknown[]) => void>
    subprocess: Subprocess
    systemPrompt: { assemble(context: AssembleContext): Promise<Assembly> }
    tools: Tools
    effect(setup: () => () => unknown): () => unknown
    get(name: 'workingDirectory'): WorkingDirectory | undefined
    get(name: string): Record<string, unknown> | undefined
    on<Name extends keyof Events>(name: Name, listener: Events[Name], options?: { prepend: boolean }): () => void
  }

  interface Events {
    'agent/created'(event: { agent: Agent; signal?: AbortSignal }): Promise<void>
    'agent/inbox/claimed'(event: { agent: Agent }): void
    'agent/pre-step'(event: { agent: Agent }, next: () => Promise<unknown>): Promise<unknown>
    'session/event'(session: Session, event: { type: string }): void
    'system-prompt/assemble'(assembly: Assembly, context: AssembleContext, next: () => Promise<Assembly>): Promise<Assembly>
    'tools/change'(): void
  }

  interface Agent {
    ctx: Context
    session: Session
  }

  interface Session {
    header: { cwd?: string }
  }

  interface WorkingDirectory {
    defaultDirectory?: string
    get(session: Session): string
  }

  interface Assembly {
    tools?: unknown[]
  }

  interface AssembleContext {
    agent?: Agent
    signal?: AbortSignal
  }

  interface Tools {
    get(name: string, agent?: Agent): Tool | undefined
    /** From DSH 0.2.3 on. Under PTC it lists only `run_code`. */
    getAll?(agent?: Agent): readonly Tool[]
    /** From DSH 0.4.0 on. Unlike `get`, it also resolves a tool under PTC. */
    getRegistration?(name: string, agent?: Agent): Tool | undefined
    guard(getDenialReason: (exec: ToolExecution) => string | undefined): () => void
    register(tool: Tool): () => void
    restrict(filter: { deny: string[] }): () => void
    /** Only on DSH versions without `getAll`. */
    schemas(agent?: Agent): { name: string }[]
  }

  interface ToolExecution {
    name: string
    agent?: Agent
    /** From DSH 0.2.3 on. */
    definition?: Tool
  }

  interface Tool {
    name: string
    description: string
    parameters: object
    output: { schema: object; render(args: unknown, value: string): { type: 'text'; text: string }[] }
    timeoutMs?: number
    isConcurrencySafe?(args: unknown): boolean
    execute(args: unknown, exec: { signal: AbortSignal }): Promise<string>
  }

  interface Subprocess {
    resolveExecutable(command: string): Promise<string>
    spawn(spec: {
      argv: string[]
      cwd: string
      env: Record<string, string>
      stdio: { stdin: 'pipe'; stdout: 'pipe'; stderr: { maxBytes: number } }
      graceMs: number
    }): Process
  }

  interface Process {
    stdin?: import('node:stream').Writable
    stdout?: import('node:stream').Readable
    collected: { stderr?: { readFrom(byte: number): { text: string } } }
    done: Promise<{ exitCode: number | null; signal: string | null }>
    terminate(): void
  }
}
