//! The public API, each function on a small input and a large one.

#[expect(dead_code, reason = "the other benchmark uses the rest")]
mod workloads;

use std::{hint::black_box, path::Path, time::Duration};

use criterion::{BenchmarkId, Criterion};
use dsh_sim::{
    run::{on_large_stack, simulate},
    scenario::{Scenario, parse},
    trace::Trace,
    verdict::{Status, judge},
    version::HostVersion,
};

fn parse_scenario(text: &str) -> Scenario {
    parse(text, Path::new("benchmark.yaml")).unwrap()
}

fn run_and_judge(scenario: &Scenario) -> Trace {
    let trace = simulate(scenario, HostVersion::REAL, 0);
    assert_eq!(judge(scenario, HostVersion::REAL, &trace).status(), Status::Passed);
    trace
}

fn bench_runs(criterion: &mut Criterion) {
    type BuildScenario = fn(usize) -> String;
    let cases: [(&str, BuildScenario, [usize; 2]); 6] = [
        ("greps", |calls| workloads::build_grep_scenario(calls.div_ceil(100), calls.min(100), 0), [6, 10_000]),
        ("hooked calls", |calls| workloads::build_hook_scenario(calls.div_ceil(100), calls.min(100)), [6, 10_000]),
        ("steps", |steps| workloads::build_grep_scenario(steps, 1, 0), [200, 2000]),
        ("files", workloads::build_files_scenario, [1000, 10_000]),
        ("sessions", workloads::build_sessions_scenario, [2, 200]),
        ("megabytes", workloads::build_stream_scenario, [5, 50]),
    ];
    let mut group = criterion.benchmark_group("run");
    for (name, build_scenario, sizes) in cases {
        for size in sizes {
            let scenario = parse_scenario(&build_scenario(size));
            group.bench_function(BenchmarkId::new(name, size), |bencher| bencher.iter(|| run_and_judge(&scenario)));
        }
    }
}

fn bench_parsing_and_formatting(criterion: &mut Criterion) {
    for calls in [6, 10_000] {
        let text = workloads::build_grep_scenario(usize::div_ceil(calls, 100), calls.min(100), 0);
        let trace = run_and_judge(&parse_scenario(&text));
        let mut measure = |name, work: &dyn Fn() -> usize| {
            criterion
                .bench_with_input(BenchmarkId::new(name, calls), &(), |bencher, ()| bencher.iter(|| black_box(work())));
        };
        measure("parse", &|| parse_scenario(&text).steps.len());
        measure("trace", &|| trace.to_string().len());
    }
}

fn main() {
    on_large_stack(|| {
        let config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300));
        let mut criterion = config.measurement_time(Duration::from_secs(1)).configure_from_args();
        bench_runs(&mut criterion);
        bench_parsing_and_formatting(&mut criterion);
        criterion.final_summary();
    });
}
