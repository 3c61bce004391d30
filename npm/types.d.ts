// Generated from the Rust types. To update it: dsh-sim types > npm/types.d.ts

/** Selects what a scenario or a check runs on. */
export type BackendOptions = {
  /** Hosts, DSH tags or semver ranges, like `--host`. */
  hosts?: ReadonlyArray<string> | null
  /** The directory or installed version of a real DSH, like `--dsh`. */
  dsh?: string | null
  /** The wall-clock time after which a run fails as a hang, like `--timeout`. The default is 60. */
  timeoutSeconds?: number | null
}

export type Scenario = {
  /** One sentence on what the scenario shows. */
  description?: string | number | boolean
  /** Files merged in first: maps merge by key, lists are joined, and this file's scalars win. */
  include?: ReadonlyArray<string | number | boolean> | string | number | boolean
  /** The DSH versions to run on: host names, DSH tags or semver ranges. Default: all. */
  hosts?: ReadonlyArray<"0.1.0-rc.8" | "0.2.1" | "0.2.3" | "0.3.0" | "0.4.0" | "0.4.1" | string> | "0.1.0-rc.8" | "0.2.1" | "0.2.3" | "0.3.0" | "0.4.0" | "0.4.1" | string
  /** The plugins under test, loaded in order. */
  plugins?: ReadonlyArray<Scenario.Plugin> | Scenario.Plugin
  /** The simulated operating system. Default: linux. */
  platform?: "linux" | "darwin" | "win32"
  /** DSH's own settings. */
  settings?: Scenario.Settings
  /** The simulated files, by path. Relative paths start at /ws. */
  files?: { [key: string]: Scenario.File } | null
  /** Environment variables. */
  env?: { [key: string]: string | number | boolean } | null
  /** Scripted programs. A bare name is on PATH. Any other program is missing. */
  programs?: { [key: string]: Scenario.Script } | null
  /** Scripts by command text, for the bash tool, ctx.shell and exec. */
  shell?: { [key: string]: Scenario.Script } | null
  /** The default stub for any program or command that has no script. */
  unscripted?: Scenario.Script
  /** How long a built-in tool, `model` or `fs` takes. The nth use takes a list's nth value, and the last repeats. */
  latency?: { [key: string]: ReadonlyArray<Scenario.Duration> | Scenario.Duration } | null
  /** Services that are `absent`, or appear `{after: 50ms}`. */
  services?: { [key: string]: Scenario.Service } | null
  /** What `fetch` gets, by URL. */
  http?: { [key: string]: Scenario.HTTPReply } | null
  /** Replies to a plugin's own model calls, in order. */
  llm?: ReadonlyArray<Scenario.Reply> | Scenario.Reply
  /** What happens, in order. Each item has one action. */
  steps?: ReadonlyArray<Scenario.Step> | Scenario.Step
  /** Rules that must fire here. */
  findings?: ReadonlyArray<Scenario.Finding> | Scenario.Finding
  /** Rules that are suppressed here. */
  allow?: ReadonlyArray<Scenario.Finding> | Scenario.Finding
  /** False for no snapshot. */
  snapshot?: boolean
} | null

export namespace Scenario {
  export type Plugin = {
    /** A package directory or an entry file, relative to this file, or an npm package name. */
    path: string | number
    /** The id that steps use. Default: the directory's name or the file's stem. */
    id?: string | number
    /** Its config. */
    config?: unknown
    /** False to wait for a `load` step. */
    loaded?: boolean
    /** The preset to mount it in. */
    in?: "standard" | "minimal" | "ptc"
    /** More services for it to wait for, as a row of a bundle patch may list. */
    inject?: ReadonlyArray<string | number> | string | number
    /** True to load it on hosts that its package.json excludes, as after `dsh plugin allow-version`. */
    exempt?: boolean
  } | string | number

  export type Settings = {
    /** The maximum number of concurrent calls. Default: 10. */
    maxParallelToolCalls?: number
    /** Where the built-in tools are registered. Default: presets. */
    layout?: "presets" | "global"
    /** Whether an asynchronous `writeFile` leaves the file empty until it completes. Default: false. */
    splitWrites?: boolean
  } | null

  export type File = {
    /** The file's content. */
    text?: string | number | boolean
    /** It is a directory. */
    dir?: boolean
    /** The directory cannot be read. */
    unreadable?: boolean
    /** It is a link to this path. A relative one starts at /ws. */
    symlink?: string | number
    /** Text to repeat, in which {n} counts from 1. */
    repeat?: string | number | boolean
    /** How often to repeat it. */
    times?: number
    /** A real file or directory to copy, relative to this file. */
    from?: string | number
  } | null | string | number | boolean

  export type Script = {
    /** In an item of `cases`: what the arguments, joined by spaces, must match. */
    args?: Scenario.TextCondition
    /** Its run time, or an MCP server's start-up time. Default: 10ms. */
    takes?: Scenario.Duration
    /** What it prints. {cwd}, {args} and {env.NAME} are filled in. */
    stdout?: string | number | boolean | Scenario.RepeatedText
    /** What it prints as errors. */
    stderr?: string | number | boolean | Scenario.RepeatedText
    /** Its exit code. Default: 0. */
    exit?: number
    /** Files that it writes, from its directory. */
    write?: { [key: string]: Scenario.File } | null
    /** It never responds. */
    hang?: boolean
    /** Requests to stop that it ignores. */
    ignores?: ReadonlyArray<"eof" | "sigterm"> | "eof" | "sigterm"
    /** It delivers its output in chunks of this many bytes. */
    chunk?: number
    /** It is a stdio MCP server. */
    mcp?: Scenario.MCPServer
    /** Scripts, of which the first whose `args` match is used. The sibling keys of `cases` are their defaults. */
    cases?: ReadonlyArray<Scenario.Script> | Scenario.Script
  } | null

  export type TextCondition = {
    /** The whole text. */
    is?: string | number | boolean
    /** Parts that the text has. */
    has?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** Parts that the text does not have. */
    lacks?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** A regular expression that is found in the text. */
    matches?: string | number | boolean
    /** The text is JSON that has these members. */
    json?: unknown
  } | null | string | number | boolean

  export type Duration = string | 0

  export type RepeatedText = {
    /** Text to repeat, in which {n} counts from 1. */
    repeat: string | number | boolean
    /** How often to repeat it. */
    times: number
  }

  export type MCPServer = {
    /** Sent in the response to `initialize`. */
    instructions?: string | number | boolean
    /** Its tools, by name. */
    tools?: { [key: string]: Scenario.MCPTool } | null
    /** The version that it responds with, whichever the client requests. */
    protocolVersion?: string | number
    /** The maximum number of tools in one response to `tools/list`. */
    pageSize?: number
    /** Later tool lists. Each is announced with `notifications/tools/list_changed`. */
    updates?: ReadonlyArray<Scenario.MCPToolListUpdate> | Scenario.MCPToolListUpdate
  } | null

  export type MCPTool = {
    /** The tool's description. */
    description?: string | number | boolean
    /** The JSON Schema of its arguments. */
    input?: unknown
    /** Its annotations, such as readOnlyHint. */
    annotations?: unknown
    /** The text of its result. {input} is the call's arguments. */
    reply?: string | number | boolean | Scenario.RepeatedText
    /** The text of a failed result, or true to make `reply` one. */
    error?: string | number | boolean
    /** A request that each call first sends to the client. {response} in `reply` is the client's response. */
    request?: Scenario.MCPRequest
    /** How long a call takes. Default: 10ms. */
    takes?: Scenario.Duration
  } | null

  export type MCPRequest = {
    /** The JSON-RPC method, such as ping or roots/list. */
    method: string | number
    /** Its parameters. */
    params?: unknown
  } | string | number

  export type MCPToolListUpdate = {
    /** When it happens, counted from the end of the server's start-up time. Default: 0ms. */
    after?: Scenario.Duration
    /** The tools that replace the server's list, by name. Default: none. */
    tools?: { [key: string]: Scenario.MCPTool } | null
  } | null

  export type Service = {
    /** The service never appears. */
    is?: "absent"
    /** The service appears this long into the run. */
    after?: Scenario.Duration
  } | null | "absent"

  export type HTTPReply = {
    /** Default: 200. */
    status?: number
    /** The response's headers. */
    headers?: { [key: string]: string | number | boolean } | null
    /** Text, or a map or a list that is sent as JSON. */
    body?: string | number | boolean | { [key: string]: unknown } | ReadonlyArray<unknown>
    /** How long the response takes. Default: 10ms. */
    takes?: Scenario.Duration
  } | null | string | number | boolean | { [key: string]: unknown } | ReadonlyArray<unknown>

  export type Reply = {
    /** What the model says. */
    text?: string | number | boolean
    /** The calls that it makes, each `TOOL: {arguments}`. */
    calls?: ReadonlyArray<Scenario.Call> | Scenario.Call
    /** The request fails. */
    error?: Scenario.ModelError
  } | null | string | number | boolean

  export type Call = { [key: string]: unknown } | string

  export type ModelError = {
    /** The provider's error code. Default: SERVER. */
    code?: string | number | boolean
    /** The error's message. */
    message?: string | number | boolean
  } | null | string | number | boolean

  export type Step = {
    /** Creates an agent. */
    open?: Scenario.Open
    /** Sends a message and waits for the turn to end. */
    turn?: Scenario.Turn
    /** Runs a slash command. */
    command?: Scenario.Command
    /** Sends an HTTP request to the web server, and waits for the response. */
    request?: Scenario.Request
    /** Moves the session through the workingDirectory service. */
    cd?: Scenario.Cd
    /** Switches the session's preset, before its first turn. */
    preset?: Scenario.Preset
    /** Cancels the session's turn. */
    cancel?: Scenario.Session
    /** Disposes the agent, or aborts its creation if that is still under way. */
    close?: Scenario.Session
    /** Writes files, as something outside DSH would. */
    write?: { [key: string]: Scenario.File } | null
    /** Removes a file or a directory. */
    remove?: string | number
    /** Adds or changes programs, for later spawns. */
    install?: { [key: string]: Scenario.Script } | null
    /** Removes a program, for later spawns. */
    uninstall?: string | number
    /** Kills the matching processes. */
    kill?: Scenario.ChoiceOfProcesses
    /** Stalls the matching processes. */
    freeze?: Scenario.ChoiceOfProcesses
    /** Makes a plugin's file operations or spawns fail for a while. */
    fail?: Scenario.Fail
    /** Loads the plugin with this id. */
    load?: string | number
    /** Unloads the plugin with this id. */
    unload?: string | number
    /** Unloads a plugin and loads it again. */
    reload?: Scenario.Reload
    /** Stops DSH and starts it again. Files stay, and the open sessions resume from their logs. */
    restart?: Scenario.Restart
    /** Changes a running plugin's settings, as the user would. */
    configure?: Scenario.Configure
    /** Advances the time, and runs everything that is due up to and including the end. */
    wait?: Scenario.Duration
    /** Runs these branches of steps at the same time, and waits for all. */
    together?: ReadonlyArray<ReadonlyArray<Scenario.Step> | Scenario.Step> | ReadonlyArray<Scenario.Step> | Scenario.Step
    /** Asserts something of the last finished turn, or of the world now. */
    expect?: Scenario.Expect
  }

  export type Open = {
    /** What later steps call it. Default: main. */
    session?: string | number
    /** Its directory. Without one, its header has none. */
    cwd?: string | number
    /** Default: standard. */
    preset?: "standard" | "minimal" | "ptc"
    /** The session whose subagent it is. */
    parent?: string | number
  } | null | string | number

  export type Turn = {
    /** The session. It may be left out while exactly one is open. */
    session?: string | number
    /** The user's message. Default: go. */
    say?: string | number | boolean
    /** The calls that the model makes in one reply, each `TOOL: {arguments}`. */
    calls?: ReadonlyArray<Scenario.Call> | Scenario.Call
    /** The model's replies, in order. Any further request is answered "done". */
    replies?: ReadonlyArray<Scenario.Reply> | Scenario.Reply
    /** The user's answers to approval requests, in order. */
    approvals?: ReadonlyArray<"allowed-once" | "rejected" | "cancelled" | "unavailable" | "allow" | "allowed" | "allow-once" | "approve" | "approved" | "yes" | "true" | "deny" | "denied" | "reject" | "no" | "false" | "cancel"> | "allowed-once" | "rejected" | "cancelled" | "unavailable" | "allow" | "allowed" | "allow-once" | "approve" | "approved" | "yes" | "true" | "deny" | "denied" | "reject" | "no" | "false" | "cancel"
  } | null

  export type Command = {
    /** The session. It may be left out while exactly one is open. */
    session?: string | number
    /** What the user types, such as /help. */
    line: string | number
  } | string | number

  export type Request = {
    /** Default: GET, or POST if there is a body. */
    method?: string | number
    /** The path and the query, such as /notes?limit=2. */
    path: string | number
    /** More headers. An empty value removes a default header. */
    headers?: { [key: string]: string | number | boolean } | null
    /** Text, or a map or a list that is sent as JSON. */
    body?: string | number | boolean | { [key: string]: unknown } | ReadonlyArray<unknown>
    /** When the client disconnects. Default: 30s after the response starts. */
    timeout?: Scenario.Duration
  } | string | number

  export type Cd = {
    /** The session. It may be left out while exactly one is open. */
    session?: string | number
    /** The new directory. */
    to: string | number
  } | string | number

  export type Preset = {
    /** The session. It may be left out while exactly one is open. */
    session?: string | number
    /** The new preset. */
    to: "standard" | "minimal" | "ptc"
  } | "standard" | "minimal" | "ptc"

  export type Session = {
    /** The session. It may be left out while exactly one is open. */
    session?: string | number
  } | null | string | number

  export type ChoiceOfProcesses = {
    /** A key of `programs` or `shell`. */
    program: string | number
    /** Only those in this directory. */
    cwd?: string | number
  } | string | number

  export type Fail = {
    /** Operations at or under this path fail. */
    file?: string | number
    /** Spawns of this key of `programs` or `shell` fail. */
    spawn?: string | number
    /** The error's code. Default: EIO for a file, EAGAIN for a spawn. */
    code?: string | number
    /** For how long. The next step does not wait. */
    lasts: Scenario.Duration
  }

  export type Reload = {
    /** The plugin's id. */
    id: string | number
    /** Its new config. Default: the one it has. */
    config?: unknown
    /** Imports its module again. */
    fresh?: boolean
  } | string | number

  export type Restart = {
    /** Kills the process, so that no disposer runs. */
    abrupt?: boolean
  } | null

  export type Configure = {
    /** The plugin's id. */
    id: string | number
    /** The values to merge into its settings. */
    settings: { [key: string]: unknown } | null
    /** Before DSH 0.2: its settings namespace, if it registers several. */
    namespace?: string | number
  }

  export type Expect = {
    /** The session whose last finished turn is meant. Default: that of the branch, or any. */
    session?: string | number
    /** The order in which calls and results were logged, such as `C1 C2 R1 R2!`. `!` marks an error. */
    order?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** The maximum number of concurrent calls. */
    peak?: number
    /** The virtual time that the turn took. */
    elapsed?: Scenario.Elapsed
    /** Why the turn ended, such as `completed`. */
    ended?: string | number
    /** The tools in one of the turn's model requests. */
    offered?: Scenario.Offered
    /** The system prompt of the turn's last request. */
    prompt?: Scenario.TextCondition
    /** The messages of the turn's last request. */
    messages?: Scenario.TextCondition
    /** Results, by the number of their call in the turn. */
    results?: { [key: string]: Scenario.Result } | null
    /** Exactly these spill files were saved, in call order. */
    spilled?: ReadonlyArray<string | number | { [key: string]: Scenario.TextCondition } | null> | string | number | { [key: string]: Scenario.TextCondition } | null
    /** These calls succeed, or the rule not-recovered fires. */
    recovered?: ReadonlyArray<number> | number
    /** How many approvals were asked for. */
    asked?: number
    /** The response to the last slash command. */
    command?: Scenario.CommandResponse
    /** The response to the last `request` step. */
    response?: Scenario.Response
    /** How many processes of each program are alive. */
    processes?: { [key: string]: number } | null
    /** How many processes of each program have started so far. */
    spawned?: { [key: string]: number } | null
    /** The plugins' log lines so far. */
    logs?: ReadonlyArray<Scenario.Logs> | Scenario.Logs
    /** The plugins' HTTP requests so far. An empty list means none. */
    requests?: ReadonlyArray<Scenario.Requests> | Scenario.Requests
    /** The plugins' own model requests so far. An empty list means none. */
    llm?: ReadonlyArray<Scenario.Llm> | Scenario.Llm
    /** The files' contents, or {absent: true}. */
    files?: { [key: string]: Scenario.FileCondition } | null
    /** Globs outside which plugins wrote nothing. */
    written?: ReadonlyArray<string | number> | string | number
    /** Plugins have made these registrations so far, each written `KIND NAME`. */
    registered?: ReadonlyArray<string | number> | string | number
    /** How many turns the session has finished. */
    turns?: number
  } | null

  export type Elapsed = {
    /** Exactly this long. */
    is?: Scenario.Duration
    /** At least this long. */
    min?: Scenario.Duration
    /** At most this long. */
    max?: Scenario.Duration
  } | null | Scenario.Duration

  export type Offered = {
    /** Tools that were offered. */
    has?: ReadonlyArray<string | number> | string | number
    /** Tools that were not. */
    lacks?: ReadonlyArray<string | number> | string | number
    /** What each of these tools' JSON matches. */
    schema?: { [key: string]: Scenario.TextCondition } | null
    /** Which of the turn's requests. Default: 1. */
    request?: number
  } | null

  export type Result = {
    /** The whole text. */
    is?: string | number | boolean
    /** Parts that the text has. */
    has?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** Parts that the text does not have. */
    lacks?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** A regular expression that is found in the text. */
    matches?: string | number | boolean
    /** The text is JSON that has these members. */
    json?: unknown
    /** Whether the result is an error. */
    error?: boolean
    /** The assertion also passes if there is no such result. */
    optional?: boolean
  } | null | string | number | boolean

  export type CommandResponse = {
    /** The whole text. */
    is?: string | number | boolean
    /** Parts that the text has. */
    has?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** Parts that the text does not have. */
    lacks?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** A regular expression that is found in the text. */
    matches?: string | number | boolean
    /** The text is JSON that has these members. */
    json?: unknown
    /** Whether the command failed. */
    error?: boolean
  } | null | string | number | boolean

  export type Response = {
    /** The status code. */
    status?: number
    /** The values of these headers. */
    headers?: { [key: string]: Scenario.TextCondition } | null
    /** The body. For a stream, the part that arrived. */
    body?: Scenario.TextCondition
    /** Whether the whole body arrived before the connection closed. */
    complete?: boolean
  } | null | number

  export type Logs = {
    /** The whole text. */
    is?: string | number | boolean
    /** Parts that the text has. */
    has?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** Parts that the text does not have. */
    lacks?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** A regular expression that is found in the text. */
    matches?: string | number | boolean
    /** The text is JSON that has these members. */
    json?: unknown
    /** Only lines at exactly this level. */
    level?: "error" | "warn" | "info" | "debug"
    /** How many lines match. Default: one or more. */
    count?: number
  } | null

  export type Requests = {
    /** The whole text. */
    is?: string | number | boolean
    /** Parts that the text has. */
    has?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** Parts that the text does not have. */
    lacks?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** A regular expression that is found in the text. */
    matches?: string | number | boolean
    /** The text is JSON that has these members. */
    json?: unknown
    /** The method, such as `POST`. */
    method?: string | number
    /** The full URL. */
    url?: Scenario.TextCondition
    /** The values of these headers. */
    headers?: { [key: string]: Scenario.TextCondition } | null
    /** The body. */
    body?: Scenario.TextCondition
    /** How many requests match. Default: one or more. */
    count?: number
    /** The assertion also passes if no request matches. */
    optional?: boolean
  } | null | number

  export type Llm = {
    /** The whole text. */
    is?: string | number | boolean
    /** Parts that the text has. */
    has?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** Parts that the text does not have. */
    lacks?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** A regular expression that is found in the text. */
    matches?: string | number | boolean
    /** The text is JSON that has these members. */
    json?: unknown
    /** The name of the model. */
    model?: Scenario.TextCondition
    /** The system prompt. */
    prompt?: Scenario.TextCondition
    /** The text of the messages, one on each line. */
    messages?: Scenario.TextCondition
    /** How many requests match. Default: one or more. */
    count?: number
    /** The assertion also passes if no request matches. */
    optional?: boolean
  } | null | number

  export type FileCondition = {
    /** The whole text. */
    is?: string | number | boolean
    /** Parts that the text has. */
    has?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** Parts that the text does not have. */
    lacks?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** A regular expression that is found in the text. */
    matches?: string | number | boolean
    /** The text is JSON that has these members. */
    json?: unknown
    /** Whether there is no such file. */
    absent?: boolean
  } | null | string | number | boolean

  export type Finding = {
    /** The rule's name. */
    rule: "load-failed" | "create-failed" | "turn-failed" | "uncaught" | "plugin-error" | "hang" | "timer-leak" | "process-leak" | "handle-leak" | "registration-leak" | "patch-leak" | "spill-lost" | "unsafe-parallel" | "tool-schema" | "tool-output" | "chain-cut" | "cancel-ignored" | "removed-api" | "package-invalid" | "session-log-invalid" | "not-recovered" | "no-effect"
    /** The id of the plugin that breaks it. */
    plugin?: string | number
    /** Parts of the finding's message. */
    has?: ReadonlyArray<string | number | boolean> | string | number | boolean
    /** The hosts on which this applies. Default: all. */
    hosts?: ReadonlyArray<"0.1.0-rc.8" | "0.2.1" | "0.2.3" | "0.3.0" | "0.4.0" | "0.4.1" | string> | "0.1.0-rc.8" | "0.2.1" | "0.2.3" | "0.3.0" | "0.4.0" | "0.4.1" | string
  } | "load-failed" | "create-failed" | "turn-failed" | "uncaught" | "plugin-error" | "hang" | "timer-leak" | "process-leak" | "handle-leak" | "registration-leak" | "patch-leak" | "spill-lost" | "unsafe-parallel" | "tool-schema" | "tool-output" | "chain-cut" | "cancel-ignored" | "removed-api" | "package-invalid" | "session-log-invalid" | "not-recovered" | "no-effect"
}

/** The result of `runScenario`. */
export type ScenarioResult = {
  /** The most severe status among `runs`. */
  status: Status
  /** What `dsh-sim run` prints. */
  report: string
  /** One for each host, oldest first. */
  runs: ScenarioRun[]
}

/** In ascending order of severity. */
export type Status = "passed" | "unsupported" | "failed"

/** A scenario on one host, with its trace. */
export type ScenarioRun = {
  scenario: string
  /** The name of the modelled host, or the exact version of the real DSH. */
  host: string
  status: Status
  /** A hash of the whole trace. */
  digest: string
  /** What fails the run. */
  findings: Finding[]
  /** The findings that the scenario's `findings` and `allow` account for. */
  accepted?: Finding[]
  /** What stopped the run, if dsh-sim does not support it. */
  unsupported?: string | null
  notes?: string[]
  /** The trace as text, as in a snapshot. */
  trace: string
  events: TraceEvent[]
}

/** A broken rule, a failed expectation or a changed snapshot. */
export type Finding = {
  rule: Rule
  message: string
  plugin?: string | null
  /** The plugin's own frames, innermost first. */
  stack?: SourceLocation[]
  /** The scenario file of the expectation, or of the step that was running. */
  file?: string
  line?: number
  column?: number
}

/** A rule that every run is checked against. */
export type Rule = "load-failed" | "create-failed" | "turn-failed" | "uncaught" | "plugin-error" | "hang" | "timer-leak" | "process-leak" | "handle-leak" | "registration-leak" | "patch-leak" | "spill-lost" | "unsafe-parallel" | "tool-schema" | "tool-output" | "chain-cut" | "cancel-ignored" | "removed-api" | "package-invalid" | "session-log-invalid" | "not-recovered" | "no-effect" | "expect" | "snapshot" | "conform"

/** A line of a plugin's source. `file` is relative to the plugin's directory. */
export type SourceLocation = {
  file: string
  line: number
}

/** A `session` is the scenario's name for it. A `call` counts from 1 within its turn, a `process` within the run. */
export type TraceEvent = {
  /** Virtual milliseconds since the run began. */
  at: number
} & ({
  type: "loaded"
  plugin: string
} | {
  type: "unloaded"
  plugin: string
} | {
  /** The creation has finished. */
  type: "opened"
  session: string
  cwd: string | null
  preset: string
  parent: string | null
} | {
  /** A session that was open before a restart has been resumed from its stored log. */
  type: "resumed"
  session: string
} | {
  /** The process of DSH has ended, and a new one starts. A turn that was still running gets no `TurnEnded`. */
  type: "restarted"
} | {
  type: "moved"
  session: string
  to: string
} | {
  type: "preset_switched"
  session: string
  to: string
} | {
  type: "cancelled"
  session: string
} | {
  type: "closed"
  session: string
} | {
  type: "turn_started"
  session: string
  turn: number
} | {
  /** A message joined the conversation. A request carries all its session's messages and results so far. */
  type: "message"
  session: string
  from: Speaker
  text: string
} | {
  type: "request"
  session: string
  tools: ToolSchema[]
  prompt: string
} | {
  type: "called"
  session: string
  call: number
  tool: string
  arguments: string
} | {
  /** The call took a slot of the pool, and gave it back. A denied call does neither. */
  type: "dispatched"
  session: string
  call: number
} | {
  type: "settled"
  session: string
  call: number
} | {
  type: "spilled"
  session: string
  call: number
  name: string
  content: string
} | {
  type: "result"
  session: string
  call: number
  isError: boolean
  code: string | null
  text: string
} | {
  /** `reason` is DSH's own `reason.kind`; `detail` the cancel cause or the error's message. */
  type: "turn_ended"
  session: string
  reason: string
  detail: string | null
} | {
  type: "asked"
  session: string
  tool: string
  answer: string
} | {
  type: "command"
  session: string
  line: string
  isError: boolean
  answer: string
} | {
  /** The `request` step with this number has ended. `None` means that the connection closed before a response. */
  type: "response"
  step: number
  method: string
  path: string
  response: HttpResponse | null
} | {
  /** A plugin serves `path`. If `methods` is empty, its handler receives every method. Not rendered. */
  type: "route_added"
  attribution: Attribution
  kind: RouteKind
  path: string
  methods: string[]
} | {
  /** `program` is the key under `programs` or `shell` that scripts it. */
  type: "spawned"
  process: number
  program: string
  args: string[]
  cwd: string
} | {
  type: "spawn_failed"
  program: string
  code: string
} | {
  type: "exited"
  process: number
  code: number | null
  signal: string | null
} | {
  type: "log"
  plugin: string
  level: Level
  text: string
} | {
  /** A plugin made, changed or removed this path. */
  type: "wrote"
  plugin: string
  path: string
} | {
  /** A plugin created this directory. Not rendered. */
  type: "directory_created"
  plugin: string
  path: string
} | {
  /** The content of a file that a plugin wrote, at the end of a step or of the run. */
  type: "file_content"
  path: string
  text: string
} | {
  /** A plugin called `fetch`. Header names are in lower case. */
  type: "http_request"
  method: string
  url: string
  headers: [string, string][]
  body: string
} | {
  /** A plugin's own model request reached the scripted model. */
  type: "model_request"
  request: ModelRequest
} | {
  /** A plugin's file operation failed because of a `fail` step. */
  type: "file_failed"
  path: string
  code: string
} | {
  /** A file operation found nothing at this absolute path. Only the model records it, once for each path. Not rendered. */
  type: "path_missing"
  path: string
} | {
  /** A process wrote output, or an HTTP response arrived. Not rendered; used by `explore`. */
  type: "input_received"
  process: number | null
} | {
  /** A deadline passed: a tool's, or a plugin's own one-shot timer. Not rendered; exploration reads it. */
  type: "timer_fired"
  plugin: string | null
  delay: number
} | {
  /** A plugin added a `tool`, `command`, `route` or the like to the host. Not rendered. */
  type: "registered"
  attribution: Attribution
  kind: string
  name: string
} | {
  /** One of a plugin's listeners was called for the first time. Not rendered. */
  type: "listener_called"
  event: string
} | {
  /** A plugin asked `ctx.get` for a service that it does not inject, while it was being activated. Not rendered. */
  type: "service_requested"
  attribution: Attribution
  service: string
} | {
  /** A plugin created its first effect, timer or handle. Not rendered. */
  type: "side_effect"
  plugin: string
} | {
  /** A `ctx.inject` callback or child plugin was unloaded while it still waited for these services. Not rendered. */
  type: "never_activated"
  attribution: Attribution
  services: string[]
} | {
  /** The model cannot let a plugin replace this built-in service. An `Unsupported` observation follows. Not rendered. */
  type: "service_not_replaceable"
  service: string
} | {
  /** A plugin uses a service of DSH, or a member of one, that the model lacks. An `Unsupported` observation follows. Not rendered. */
  type: "service_not_modelled"
  service: string
} | {
  /** The log got an entry with which DSH's reader refuses it. Not rendered. */
  type: "invalid_entry_logged"
  attribution: Attribution
  defect: string
} | {
  /** The messages of the first model request after a plugin wrote to the conversation directly. Not rendered. */
  type: "request_history"
  attribution: Attribution
  messages: HistoryMessage[]
} | {
  /** The real DSH cannot start with this service late or absent. An `Unsupported` observation follows. Not rendered. */
  type: "service_required"
  service: string
} | {
  /** The interpreter began this step; steps are numbered depth first, from 0. Not rendered. */
  type: "step_started"
  step: number
} | {
  /** This step has finished. It is not recorded for `together` and `expect`. Not rendered. */
  type: "step_ended"
  step: number
} | {
  /** A running step did nothing. `action` is its YAML key, or empty if the backend does not know it. */
  type: "step_skipped"
  action: string
  reason: string
} | {
  /** An external step could not change `target`. `action` is its YAML key. */
  type: "step_failed"
  action: string
  target: string
  reason: string
} | {
  /** This line of a `command` step names no registered command. A `Command` event follows. Not rendered. */
  type: "command_unknown"
  line: string
} | {
  /** The `cwd` of this `open` step did not exist, so the step creates it. Not rendered. */
  type: "cwd_missing"
  step: number
} | {
  /** `path` exists and matches `pattern`, a key under `files` of the next `ExpectReached` event. Not rendered. */
  type: "path_found"
  pattern: string
  path: string
} | {
  /** Describes an external change to the world. */
  type: "external_action"
  text: string
} | {
  /** The interpreter reached this `expect`, and read these files. `None` is an absent file. */
  type: "expect_reached"
  step: number
  files: [string, string | null][]
} | {
  /** The steps are over, and the closing sequence begins. */
  type: "ending"
} | {
  type: "observation"
  attribution: Attribution
  observation: Observation
})

export type Speaker = "user" | "model" | "plugin"

/** A tool's schema in a model request. */
export type ToolSchema = {
  name: string
  /** `{name, description, parameters}` as compact JSON. */
  json: string
}

/** The response to a `request` step. */
export type HttpResponse = {
  status: number
  /** Names are in lower case. */
  headers: [string, string][]
  body: string
  /** `false` if the connection closed before the end of the body. */
  "is_complete": boolean
}

/** The plugin and source line that an event is attributed to, if known. */
export type Attribution = {
  plugin: string | null
  site: SourceLocation | null
}

/** The paths that a route serves. */
export type RouteKind = "exact" | "prefix" | "rpc"

/** The level of a log line. */
export type Level = "error" | "warn" | "info" | "debug"

export type ModelRequest = {
  model: string
  system: string
  /** DSH's array of messages, as JSON. */
  messages: string
}

/** A message of a model request, other than a system or developer message. */
export type HistoryMessage = "user" | {
  assistant: {
    "call_ids": string[]
  }
} | {
  "tool_result": {
    "call_id": string
  }
}

export type Observation = {
  type: "load_failed"
  error: Failure
} | {
  type: "create_failed"
  session: string
  error: Failure
} | {
  /** DSH could not store or read the log of a session that it had to resume. The run stops here. */
  type: "log_refused"
  session: string
  reason: string
} | {
  /** Never recorded for a scripted model error. */
  type: "turn_failed"
  session: string
  error: Failure
} | {
  type: "uncaught"
  error: Failure
} | {
  /** A step cannot finish. `waits` says what was waiting on what, outermost first. */
  type: "stuck"
  waits: string[]
} | {
  /** The run used up a budget of work, memory or trace. */
  type: "exhausted"
  budget: string
} | {
  type: "timer_left"
  delay: number
  repeats: boolean
  unref: boolean
} | {
  /** A timeout was set again each time that it fired after the unload. */
  type: "timer_rearmed"
  delay: number
} | {
  type: "process_left"
  program: string
  cwd: string
  /** The plugin subscribed to its exit. */
  isExitAwaited: boolean
  /** The plugin wrote to its standard input, and did not close it. */
  hasOpenInput: boolean
} | {
  /** `what` reads like `a watcher of /path`. */
  type: "handle_left"
  what: string
} | {
  /** `what` reads like `tool "x" on session a`. */
  type: "registration_left"
  what: string
} | {
  type: "patch_left"
  what: string
} | {
  type: "spill_lost"
  tool: string
} | {
  type: "wrote_in_parallel"
  tool: string
  path: string
} | {
  type: "bad_tool_schema"
  tool: string
  problem: string
} | {
  type: "bad_tool_output"
  tool: string
  problem: string
} | {
  type: "next_not_called"
  event: string
} | {
  /** The call was still running this long after its signal was aborted. */
  type: "ran_after_abort"
  tool: string
  millis: number
} | {
  /** A listener that a turn awaits was still running this long after the turn's signal was aborted. */
  type: "listener_ran_after_abort"
  event: string
  millis: number
} | {
  /** A member that this host removed was read. */
  type: "removed_read"
  member: string
} | {
  /** A plugin's callback threw, and the host logged the error or converted it to a result. */
  type: "contained"
  during: string
  callback: CallbackKind
  error: Failure
} | {
  /** The run stops here: the host does not model `api`, or a real run cannot do it. */
  type: "unsupported"
  api: string
} | {
  /** Information for the plugin's author that does not fail the run. */
  type: "note"
  text: string
}

/** Something a plugin threw. */
export type Failure = {
  message: string
  /** The plugin's own frames, innermost first. */
  stack: SourceLocation[]
  origin: ErrorOrigin
}

/** The code that created an error. */
export type ErrorOrigin = "plugin" | "library" | "evaluated" | "runtime"

/** The kind of plugin code whose error DSH contained. */
export type CallbackKind = "other" | {
  tool: string
} | "handler" | "activation"

/** The result of `checkPlugin`. */
export type CheckResult = {
  /** The most severe status among `runs`. */
  status: Status
  /** What `dsh-sim check` prints. */
  report: string
  /** Each finding once. */
  findings: CheckFinding[]
  /** One for each generated scenario and host. */
  runs: Run[]
  coverage: Coverage
}

/** A finding, with the hosts that have it. */
export type CheckFinding = {
  rule: Rule
  message: string
  plugin?: string | null
  /** The plugin's own frames, innermost first. */
  stack?: SourceLocation[]
  /** The scenario file of the expectation, or of the step that was running. */
  file?: string
  line?: number
  column?: number
  hosts: string[]
}

/** One scenario on one host. */
export type Run = {
  scenario: string
  /** The name of the modelled host, or the exact version of the real DSH. */
  host: string
  status: Status
  /** A hash of the whole trace. */
  digest: string
  /** What fails the run. */
  findings: Finding[]
  /** The findings that the scenario's `findings` and `allow` account for. */
  accepted?: Finding[]
  /** What stopped the run, if dsh-sim does not support it. */
  unsupported?: string | null
  notes?: string[]
}

/** The coverage of the plugin's own files. */
export type Coverage = {
  lines: CoverageRatio
  branches: CoverageRatio
  functions: CoverageRatio
  /** The largest ranges of lines that never ran, largest first. */
  unreached: UnreachedRange[]
}

/** How many lines, branches or functions ran at least once. */
export type CoverageRatio = {
  covered: number
  total: number
}

/** Consecutive executable lines that never ran. */
export type UnreachedRange = {
  file: string
  firstLine: number
  lastLine: number
  /** The number of executable lines. */
  lineCount: number
  /** The names of the functions that contain the lines. */
  functions: string[]
}
