//! Times whole `dsh-sim` processes, and the real DSH on the same work, each on one core. It prints Markdown tables.
//!
//! It needs Linux with `taskset` and GNU `time`, Node 26, and `dsh-sim install`. An argument selects tables.

#[path = "../sim/tests/node/pinned.rs"]
mod pinned;
mod workloads;

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use dsh_sim::scenario::{self, Action};
use serde_json::json;
use tempfile::TempDir;

/// Set `DSH_SIM_BIN` at build time to measure another build.
const SIMULATOR_BINARY_PATH: &str = match option_env!("DSH_SIM_BIN") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_dsh-sim"),
};
const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const RUN_ARGUMENTS: &str = "run --host 0.1.0-rc.8 --jobs 1";
/// Each command is repeated for about this long, and at least three times.
const MIN_MEASUREMENT_TIME: Duration = Duration::from_secs(3);

struct Measurement {
    millis: f64,
    megabytes: f64,
    output: String,
}

/// The median time, and the peak memory of the largest process. Children inherit the cores.
fn measure_command(cores: &str, directory: &Path, command: &[&str]) -> Measurement {
    let run = |command: &[&str]| {
        let (mut child, start) = (Command::new(command[0]), Instant::now());
        let output = child.args(&command[1..]).current_dir(directory).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        assert!(output.status.success(), "{command:?} failed:\n{}{}", text(output.stdout), text(output.stderr));
        (start.elapsed().as_secs_f64() * 1e3, text(output.stdout), text(output.stderr))
    };
    run(&["taskset", "--all-tasks", "--pid", "--cpu-list", cores, &std::process::id().to_string()]);
    let (_, output, usage) = run(&[&["time", "--format=%M"], command].concat());
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || start.elapsed() < MIN_MEASUREMENT_TIME {
        times.push(run(command).0);
    }
    times.sort_by(f64::total_cmp);
    let kilobytes: f64 = usage.lines().last().unwrap().parse().unwrap();
    Measurement { millis: times[times.len() / 2], megabytes: kilobytes / 1024.0, output }
}

/// A directory of scenarios, with their snapshots accepted so that each run compares them.
struct Project(TempDir);

impl Project {
    fn new(scenarios: impl IntoIterator<Item = String>) -> Self {
        let project = Self(TempDir::new().unwrap());
        fs::create_dir(project.0.path().join("scenarios")).unwrap();
        for (number, text) in scenarios.into_iter().enumerate() {
            fs::write(project.0.path().join(format!("scenarios/{number}.yaml")), text).unwrap();
        }
        Command::new(SIMULATOR_BINARY_PATH).args(["run", "--update"]).current_dir(&project.0).output().unwrap();
        project
    }

    fn measure_simulator(&self, cores: &str, arguments: &str) -> Measurement {
        measure_command(
            cores,
            self.0.path(),
            &[SIMULATOR_BINARY_PATH].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>(),
        )
    }

    /// Makes the same calls on the real DSH.
    fn measure_real_dsh(&self, plugin: &str) -> Measurement {
        let replies = |file: std::io::Result<fs::DirEntry>| {
            let steps = scenario::load(&file.unwrap().path()).unwrap().steps;
            let Action::Turn(turn) = &steps[1].action else { panic!("the second step is the turn") };
            let call = |call: &scenario::Call| json!({"tool": call.tool, "arguments": call.arguments.to_string()});
            turn.replies.iter().map(|reply| reply.calls.iter().map(call).collect()).collect::<Vec<Vec<_>>>()
        };
        let scenarios: Vec<_> = fs::read_dir(self.0.path().join("scenarios")).unwrap().map(replies).collect();
        let work = json!({"plugin": format!("{ROOT}/{plugin}"), "scenarios": scenarios});
        fs::write(self.0.path().join("work.json"), work.to_string()).unwrap();
        let packages = pinned::get_pinned_directory();
        measure_command(
            "0",
            self.0.path(),
            &["node", &format!("{ROOT}/benches/baseline.js"), packages.to_str().unwrap(), "work.json"],
        )
    }
}

fn compare_with_dsh() {
    const SEARCH_PLUGIN_PATH: &str = "plugins/parallel-search/index.js";
    println!("| Work | Real DSH with stubs | dsh-sim | Faster |\n|---|---|---|---|");
    let print_row = |work: &str, real: Measurement, simulated: Measurement| {
        let format_measurement =
            |measurement: &Measurement| format!("{:.2} ms, {:.0} MB", measurement.millis, measurement.megabytes);
        println!(
            "| {work} | {} | {} | {:.0}x |",
            format_measurement(&real),
            format_measurement(&simulated),
            real.millis / simulated.millis
        );
    };
    let measure_process = |work, plugin, scenario| {
        let project = Project::new([scenario]);
        print_row(work, project.measure_real_dsh(plugin), project.measure_simulator("0", RUN_ARGUMENTS));
    };
    measure_process(
        "Whole process, one scenario of 6 greps",
        SEARCH_PLUGIN_PATH,
        workloads::build_grep_scenario(1, 6, 0),
    );

    let directory = Project::new((0..1000).map(|variant| workloads::build_grep_scenario(1, 4 + variant % 5, variant)));
    let (real, simulated) =
        (directory.measure_real_dsh(SEARCH_PLUGIN_PATH), directory.measure_simulator("0", RUN_ARGUMENTS));
    let real = Measurement { millis: real.output.trim().parse().unwrap(), ..real };
    print_row(
        "Each scenario in a directory of 1,000",
        real,
        Measurement { millis: simulated.millis / 1000.0, ..simulated },
    );

    measure_process(
        "Whole process, 10,000 greps as 100 steps of 100",
        SEARCH_PLUGIN_PATH,
        workloads::build_grep_scenario(100, 100, 0),
    );
    measure_process(
        "The same with a plugin's own tool and two hooks",
        "benches/plugins/hooks.js",
        workloads::build_hook_scenario(100, 100),
    );
}

fn measure_scaling() {
    type BuildScenarios = fn(usize) -> Vec<String>;
    let cases: [(&str, usize, BuildScenarios); 5] = [
        ("steps", 1000, |steps| vec![workloads::build_grep_scenario(steps, 1, 0)]),
        ("sessions", 200, |count| vec![workloads::build_sessions_scenario(count)]),
        ("files under one grep", 1000, |count| vec![workloads::build_files_scenario(count)]),
        ("scenarios", 300, |count| (0..count).map(|variant| workloads::build_grep_scenario(1, 6, variant)).collect()),
        ("MB from a subprocess", 5, |megabytes| vec![workloads::build_stream_scenario(megabytes)]),
    ];
    println!("| Work | Takes | Ten times the work | Time | Memory |\n|---|---|---|---|---|");
    for (name, size, build_scenarios) in cases {
        let [small, large] =
            [size, size * 10].map(|size| Project::new(build_scenarios(size)).measure_simulator("0", RUN_ARGUMENTS));
        let format_measurement =
            |measurement: &Measurement| format!("{:.1} ms, {:.0} MB", measurement.millis, measurement.megabytes);
        let (time, memory) = (large.millis / small.millis, large.megabytes / small.megabytes);
        println!(
            "| {size} {name} | {} | {} | {time:.1}x | {memory:.1}x |",
            format_measurement(&small),
            format_measurement(&large)
        );
    }
}

fn measure_exploration() {
    let project = Project::new([workloads::build_sessions_scenario(2)]);
    println!("| Variations | Cores | Runs a second | Memory |\n|---|---|---|---|");
    for (runs, cores, jobs) in [(3000, "0", 1), (3000, "0,1", 2)] {
        let measurement =
            project.measure_simulator(cores, &format!("explore --host 0.2.1 --seed 1 --runs {runs} --jobs {jobs}"));
        println!(
            "| {runs} | {jobs} | {:.0} | {:.0} MB |",
            f64::from(runs) / measurement.millis * 1e3,
            measurement.megabytes
        );
    }
}

fn measure_commands() {
    let project = Project::new([workloads::build_grep_scenario(100, 100, 0)]);
    fs::write(project.0.path().join("large.ts"), workloads::build_typescript_plugin(8000)).unwrap();
    let check = |plugin| format!("check {ROOT}/{plugin}");
    let commands = [
        ("`check`, parallel-search", check("plugins/parallel-search")),
        ("`check`, codegraph-project", check("plugins/codegraph-project")),
        ("`check`, schemastery and `defineTool`", check("benches/plugins/define-tool.js")),
        ("`check`, zod", check("benches/plugins/zod.js")),
        ("`check`, 8,000 lines of TypeScript", "check large.ts".into()),
        ("`run`, the shipped scenarios", format!("run {ROOT}/scenarios")),
        ("`run`, 10,000 greps", "run".into()),
        ("The same with `--trace`", "run --trace".into()),
        ("The same with `--json`", "run --json".into()),
        ("The same with `--junit`", "run --junit report.xml".into()),
        ("The same with `--html`", "run --html report.html".into()),
    ];
    println!("| Command, on all hosts and two cores | Takes | Memory |\n|---|---|---|");
    for (name, arguments) in commands {
        let measurement = project.measure_simulator("0,1", &arguments);
        println!("| {name} | {:.0} ms | {:.0} MB |", measurement.millis, measurement.megabytes);
    }
}

fn main() {
    let selected_tables: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let tables: [(&str, fn()); 4] = [
        ("dsh", compare_with_dsh),
        ("growth", measure_scaling),
        ("explore", measure_exploration),
        ("commands", measure_commands),
    ];
    for (_, table) in tables
        .iter()
        .filter(|(name, _)| selected_tables.is_empty() || selected_tables.iter().any(|argument| argument == name))
    {
        table();
        println!();
    }
}
