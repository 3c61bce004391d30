//! The workloads of the benchmarks, as the text of scenarios and plugins.

use std::fmt::Write;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SAMPLE_WORDS: [&str; 8] = ["alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta"];

/// The path of one of the repository's files, quoted for YAML.
pub fn quote_path(relative: &str) -> String {
    serde_json::Value::from(format!("{ROOT}/{relative}")).to_string()
}

/// One turn whose replies each make `calls` calls of `tool`. Each `variant` has other files, patterns and times.
pub fn build_turn_scenario(plugin: &str, tool: &str, replies: usize, calls: usize, variant: usize) -> String {
    let lines: String = SAMPLE_WORDS.iter().map(|word| format!("{word} {variant}\\n")).collect();
    let mut text = format!(
        "plugins: [{}]\nfiles:\n  app/notes-{variant}.txt: \"{lines}\"\nlatency: {{grep: {}ms}}\n\
         steps:\n  - open: {{session: a, cwd: app}}\n  - turn:\n      replies:\n",
        quote_path(plugin),
        10 + variant % 40,
    );
    for reply in 0..replies {
        text += "        - calls:\n";
        for call in 0..calls {
            writeln!(
                text,
                "            - {tool}: {{pattern: {}}}",
                SAMPLE_WORDS[(variant + reply + call) % SAMPLE_WORDS.len()]
            )
            .unwrap();
        }
    }
    text + &format!("  - expect: {{ended: completed, results: {{{}: {{error: false}}}}}}\n", replies * calls)
}

pub fn build_grep_scenario(replies: usize, calls: usize, variant: usize) -> String {
    build_turn_scenario("plugins/parallel-search", "grep", replies, calls, variant)
}

pub fn build_hook_scenario(replies: usize, calls: usize) -> String {
    build_turn_scenario("benches/plugins/hooks.js", "measure", replies, calls, 0)
}

/// One grep over `count` files, 100 per directory.
pub fn build_files_scenario(count: usize) -> String {
    let file =
        |n| format!("  app/d{}/f{n}.txt: \"{} {n}\\nneedle{n}\\n\"\n", n / 100, SAMPLE_WORDS[n % SAMPLE_WORDS.len()]);
    format!(
        "plugins: [{}]\nfiles:\n{}steps:\n  - open: {{session: a, cwd: app}}\n  - turn: {{calls: [grep: {{pattern: needle7$}}]}}\n  \
         - expect: {{results: {{1: {{has: Found 1 match}}}}}}\n",
        quote_path("plugins/parallel-search"),
        (0..count).map(file).collect::<String>(),
    )
}

/// `count` concurrent sessions in two CodeGraph projects. Each calls one tool of its server.
pub fn build_sessions_scenario(count: usize) -> String {
    let mut text = format!(
        "plugins: [{}]\nfiles: {{p0/.codegraph/index.db: '', p1/.codegraph/index.db: ''}}\n\
         programs: {{codegraph: {{takes: 300ms, mcp: {{tools: {{explore: {{reply: 'from {{cwd}}'}}}}}}}}}}\nsteps:\n",
        quote_path("plugins/codegraph-project"),
    );
    for n in 0..count {
        writeln!(text, "  - open: {{session: s{n}, cwd: p{}}}", n % 2).unwrap();
    }
    for n in 0..count {
        writeln!(text, "  - turn: {{session: s{n}, calls: [mcp__codegraph__explore: {{}}]}}").unwrap();
        writeln!(text, "  - expect: {{results: {{1: {{has: p{}, lacks: p{}}}}}}}", n % 2, 1 - n % 2).unwrap();
    }
    text
}

/// A plugin reads `megabytes` MB from a subprocess.
pub fn build_stream_scenario(megabytes: usize) -> String {
    format!(
        "plugins: [{}]\nprograms: {{printer: {{stdout: {{repeat: \"{}\\n\", times: {}}}}}}}\n\
         steps: [expect: {{logs: {{has: read {megabytes}000000 bytes}}}}]\n",
        quote_path("benches/plugins/stream.js"),
        "x".repeat(99),
        megabytes * 10_000,
    )
}

/// A TypeScript plugin of about `lines` lines.
pub fn build_typescript_plugin(lines: usize) -> String {
    let part = |n| {
        format!(
            "interface Row{n} {{\n  name: string\n  size?: number\n}}\n\
             function weigh{n}(rows: readonly Row{n}[]): number {{\n  let total: number = {n}\n  \
             for (const row of rows) total += row.size ?? row.name.length\n  return total\n}}\nscales.push(weigh{n})\n"
        )
    };
    format!(
        "const scales: ((rows: {{ name: string }}[]) => number)[] = []\n{}export const inject = ['tools']\n\
         export function apply(ctx: any): void {{\n  ctx.tools.register({{\n    name: 'weigh',\n    description: 'Weighs a name.',\n    \
         parameters: {{ type: 'object', properties: {{ name: {{ type: 'string' }} }}, required: ['name'] }},\n    \
         output: {{ schema: {{ type: 'number' }}, render: (_: unknown, n: number) => [{{ type: 'text', text: `${{n}}` }}] }},\n    \
         execute: (row: {{ name: string }}) => scales.reduce((sum, scale) => sum + scale([row]), 0),\n  }})\n}}\n",
        (0..lines / 10).map(part).collect::<String>(),
    )
}
