//! Makes each scenario file a named test, for `cargo nextest run` and `cargo test`.

use std::{
    env,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use libtest_mimic::{Arguments, Completion, Trial};

use crate::{
    report,
    runner::{FileJob, Job, Results, RunOptions, discover_scenarios, on_large_stack},
    verdict::{
        Status,
        snapshot::{self, Mode},
    },
};

const NO_MODELLED_HOST: &str = "its `hosts` admit no modelled host; run it with `dsh-sim run --dsh`";

/// The `main` of a test target that has `harness = false`. `directory` is relative to the package's root.
///
/// Each scenario is named by its path within `directory`, and passes as it would under `dsh-sim run`. Outside CI, a new or
/// changed snapshot is proposed as a `.snap.new`, for `cargo insta review`. A directory with no scenario fails. A
/// scenario that admits no modelled host is ignored.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     dsh_sim::harness::main("scenarios")
/// }
/// ```
pub fn main(directory: impl AsRef<Path>) -> ExitCode {
    libtest_mimic::run(&Arguments::from_args(), build_trials(directory.as_ref())).exit_code()
}

fn build_trials(directory: &Path) -> Vec<Trial> {
    let build_failing_trial = |reason: String| vec![Trial::test("finds_scenarios", || Err(reason.into()))];
    let files = match discover_scenarios(&[directory.to_owned()]) {
        Ok(files) if files.is_empty() => {
            return build_failing_trial(format!("there is no scenario in {}", directory.display()));
        }
        Ok(files) => files,
        Err(error) => return build_failing_trial(error.to_string()),
    };
    let build_trial = |path: PathBuf| {
        let name = path
            .strip_prefix(directory)
            .expect("the path is under the searched directory")
            .to_string_lossy()
            .replace('\\', "/");
        Trial::ignorable_test(name, || match run_file(path) {
            Ok(true) => Ok(Completion::Completed),
            Ok(false) => Ok(Completion::ignored_with(NO_MODELLED_HOST)),
            Err(report) => Err(format!("\n{report}").into()),
        })
    };
    files.into_iter().map(build_trial).collect()
}

/// Runs one scenario file in this process. Unless every run passes, the error is the report of `dsh-sim run`.
pub fn test(file: impl Into<PathBuf>) -> Result<(), String> {
    let path = file.into();
    run_file(path.clone())?.then_some(()).ok_or_else(|| format!("{} was not run: {NO_MODELLED_HOST}", path.display()))
}

/// Returns whether the scenario ran on any host, or the report of its failure.
fn run_file(path: PathBuf) -> Result<bool, String> {
    let options = RunOptions { snapshots: Some(Mode::from_env(false)?), ..RunOptions::default() };
    let (job, mut results) = (FileJob { path, options }, Results::default());
    results.add(on_large_stack(|| job.perform()));
    if results.orphans.is_empty() {
        mark_snapshot_referenced(&snapshot::get_snapshot_path(&job.path)).map_err(|error| error.to_string())?;
    }
    if results.problems.is_empty() && results.get_status() == Status::Passed {
        return Ok(results.not_run.is_empty());
    }
    Err(report::strip_styles(&(report::render_problems(&results.problems) + &report::render_terminal(&results, false))))
}

/// Tells `cargo insta test --unreferenced` that the snapshot is in use, or it would delete it.
fn mark_snapshot_referenced(snapshot: &Path) -> io::Result<()> {
    let Some(references_path) = env::var_os("INSTA_SNAPSHOT_REFERENCES_FILE") else { return Ok(()) };
    File::options()
        .create(true)
        .append(true)
        .open(references_path)?
        .write_all(format!("{}\n", snapshot.display()).as_bytes())
}
