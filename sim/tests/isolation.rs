//! Runs are independent of their environment and of each other.

use dsh_sim::{
    run::{on_large_stack, simulate},
    version::HostVersion,
};
use rstest::rstest;

use crate::project::{BINARY, CommandOutput, Project};

/// Logs each value that could differ between runs, and modifies state that a later run might share.
const STATEFUL_PLUGIN: &str = "
let loads = 0
export function apply(ctx) {
  const date = new Date(2030, 6, 1, 12)
  ctx.logger.info([++loads, {}.polluted, globalThis.polluted, process.env.POLLUTED, process.env.TZ].join())
  ctx.logger.info([Math.random(), crypto.randomUUID(), Date.now(), performance.now(), process.pid].join())
  ctx.logger.info([date.getTime(), date.getTimezoneOffset(), date.getHours(), new Date('2030-07-01T12:00')].join())
  Object.defineProperty(Object.prototype, 'polluted', { value: 1, writable: true })
  globalThis.polluted = process.env.POLLUTED = 'yes'
}";

fn build_scenario(plugin: &str, calls: usize) -> String {
    let calls = "{grep: {pattern: a}}, ".repeat(calls);
    format!(
        "plugins: [../{plugin}]\nsnapshot: false\nallow: [patch-leak]\nfiles: {{a.txt: a, b.txt: a}}\nsteps:\n\
         - open: {{session: a, cwd: .}}\n- turn: {{calls: [{calls}{{glob: {{pattern: '*'}}}}]}}\n"
    )
}

#[test]
fn traces_are_the_same_alone_in_a_batch_with_any_jobs_and_in_any_time_zone() {
    let project = Project::new(&[("stateful.js", STATEFUL_PLUGIN)]);
    // The first takes longest, so that later ones finish before it.
    let files: Vec<_> = (0..6).map(|index| format!("scenarios/{index}.yaml")).collect();
    (0..6).for_each(|index| {
        project.write(&files[index], &build_scenario("stateful.js", if index == 0 { 200 } else { index }))
    });

    let run_with_jobs_and_zone = |jobs: &str, zone| {
        CommandOutput::capture(project.build_command("run --trace --jobs").arg(jobs).env("TZ", zone))
    };
    let expected = run_with_jobs_and_zone("1", "UTC0").assert_exit_code(0);
    for (jobs, zone) in [("2", "CST-8"), ("5", "EST5EDT"), ("64", "Asia/Kathmandu")] {
        assert_eq!(run_with_jobs_and_zone(jobs, zone), expected, "{jobs} jobs in {zone}");
    }

    let batch = project.run("run --json --trace");
    for field in ["digest", "trace"] {
        let isolated_trace =
            files.iter().flat_map(|file| project.run(&format!("run --json --trace {file}")).get_run_fields(field));
        assert_eq!(isolated_trace.collect::<Vec<_>>(), batch.get_run_fields(field));
    }
    let last_host_digests = project.run("run --json --host 0.2.3").get_run_fields("digest");
    assert_eq!(
        last_host_digests,
        batch.get_run_fields("digest").into_iter().skip(2).step_by(HostVersion::ALL.len()).collect::<Vec<_>>()
    );

    let simulate_file = |file: &String| {
        let scenario = dsh_sim::scenario::load(&project.path(file)).unwrap();
        Vec::from_iter(scenario.hosts.iter().map(|&host| format!("{:016x}", simulate(&scenario, host, 0).digest())))
    };
    assert_eq!(
        on_large_stack(|| files.iter().flat_map(simulate_file).collect::<Vec<_>>()),
        batch.get_run_fields("digest")
    );
}

/// Only the second run of the second scenario executes `bad_code`: only 0.2.1 has a `working_directory` tool.
fn build_project_with_bad_plugin(bad_code: &str) -> Project {
    let plugin = format!(
        "export const inject = ['tools']
        export function apply(ctx) {{
          ctx.on('tools/pre-execute', (exec, next) => {{
            if (ctx.tools.get('working_directory', exec.agent)) {{ {bad_code} }}
            return next()
          }})
        }}"
    );
    let passing_scenario = build_scenario("good.js", 0);
    Project::new(&[
        ("good.js", "export function apply() {}"),
        ("bad.js", &plugin),
        ("scenarios/1.yaml", &passing_scenario),
        ("scenarios/2.yaml", &build_scenario("bad.js", 0)),
        ("scenarios/3.yaml", &passing_scenario),
    ])
}

#[track_caller]
fn assert_only_its_run_fails(output: CommandOutput, rule: &str, expected_message: &str) {
    let output = output.assert_exit_code(1);
    let (mut expected, failing_index) = (["passed"; 3 * HostVersion::ALL.len()], HostVersion::ALL.len() + 1);
    expected[failing_index] = "failed";
    assert_eq!(output.get_run_fields("status"), expected);
    let finding = &output.parse_json()["runs"][failing_index]["findings"][0];
    assert!(finding["rule"] == rule && finding["message"].as_str().unwrap().contains(expected_message), "{finding}");
}

#[test]
fn memory_limit_stops_only_its_own_run() {
    let code = "setTimeout(() => { for (const buffers = []; ; ) buffers.push(new ArrayBuffer(1 << 26)) })";
    let output = build_project_with_bad_plugin(code).run("run --json --jobs 1").assert_exit_code(3);
    let other_statuses: Vec<_> =
        output.get_run_fields("status").into_iter().filter(|status| status != "passed").collect();
    assert_eq!(other_statuses, ["unsupported"]);
}

/// A single native call, which the engine's instruction budget cannot interrupt.
const SLOW_INDEX_OF_SOURCE: &str = "'a'.repeat(1e7).indexOf('a'.repeat(5e6) + 'b')";

#[rstest]
#[case::loops_forever("for (;;);", "hang", "without yielding")]
#[case::exits("process.exit(0)", "uncaught", "process.exit")]
#[case::recurses("const recurse = () => recurse() + 1; setTimeout(recurse)", "uncaught", "RangeError")]
fn a_misbehaving_plugin_fails_only_its_own_run(
    #[case] bad_code: &str,
    #[case] rule: &str,
    #[case] expected_message: &str,
) {
    assert_only_its_run_fails(
        build_project_with_bad_plugin(bad_code).run("run --json --jobs 1"),
        rule,
        expected_message,
    );
}

#[test]
fn the_watchdog_stops_an_uninterruptible_call() {
    let output = build_project_with_bad_plugin(SLOW_INDEX_OF_SOURCE).run("run --json --jobs 1 --timeout 3");
    assert_only_its_run_fails(output, "hang", "3s of real time");
}

/// The CPU time limit makes the OS terminate the worker with a signal, like an engine crash.
#[cfg(unix)]
#[test]
fn a_crash_fails_only_one_run() {
    let project = build_project_with_bad_plugin(SLOW_INDEX_OF_SOURCE);
    let script = r#"ulimit -c 0 && ulimit -t 2 && exec "$0" run --json --jobs 1"#;
    assert_only_its_run_fails(
        CommandOutput::capture(project.build_program_command("sh").args(["-c", script, BINARY])),
        "uncaught",
        "signal",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_busy_worker_exits_when_its_parent_is_killed() {
    use std::{
        fs, thread,
        time::{Duration, Instant},
    };

    // Indices into the fields of `/proc/PID/stat` that follow the command name.
    const STATE_FIELD_INDEX: usize = 0;
    const PARENT_ID_FIELD_INDEX: usize = 1;
    const USER_CPU_FIELD_INDEX: usize = 11;

    fn read_process_stat(process_id: u32, index: usize) -> Option<String> {
        let stat = fs::read_to_string(format!("/proc/{process_id}/stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(index).map(String::from)
    }

    fn poll_until<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
        let deadline = Instant::now() + Duration::from_secs(40);
        while Instant::now() < deadline {
            if let Some(value) = poll() {
                return Some(value);
            }
            thread::sleep(Duration::from_millis(50));
        }
        None
    }

    let project = build_project_with_bad_plugin(SLOW_INDEX_OF_SOURCE);
    let mut parent = project.build_command("run scenarios/2.yaml --host 0.2.1").spawn().unwrap();
    let parent_id = Some(parent.id().to_string());
    // Only the endless search uses a second (100 ticks) of CPU time.
    let is_busy =
        |id| read_process_stat(id, USER_CPU_FIELD_INDEX).is_some_and(|ticks| ticks.parse::<u64>().unwrap() >= 100);
    let worker_pid = poll_until(|| {
        let mut ids =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.find(|&id| read_process_stat(id, PARENT_ID_FIELD_INDEX) == parent_id && is_busy(id))
    });
    parent.kill().unwrap();
    parent.wait().unwrap();
    let worker_pid = worker_pid.expect("no worker entered the endless search before the timeout");

    if poll_until(|| read_process_stat(worker_pid, STATE_FIELD_INDEX).is_none_or(|state| state == "Z").then_some(()))
        .is_none()
    {
        project.build_program_command("sh").args(["-c", &format!("kill -KILL {worker_pid}")]).status().unwrap();
        panic!("worker {worker_pid} is still running after its parent was killed");
    }
}

#[test]
fn batched_and_unbatched_runs_give_the_same_output() {
    let project = Project::new(&[]);
    for number in 0..101 {
        let text = format!("hosts: [0.2.1]\nsnapshot: false\nsteps: [wait: {number}ms, open: {{session: a}}]");
        project.write(&format!("scenarios/{number:03}.yaml"), &text);
    }
    let [batched, unbatched] = [1, 4].map(|jobs| project.run(&format!("run --json --jobs {jobs}")).assert_exit_code(0));
    assert_eq!(batched.get_run_fields("digest").len(), 101);
    assert_eq!(batched, unbatched);
}
