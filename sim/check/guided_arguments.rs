//! Mutates the arguments of tools. Those that reach new code are checked, and mutated further.

use std::collections::VecDeque;

use rand::{SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::{
    Category,
    argument_edits::{ArgumentEdit, list_argument_edits},
    arguments::generate_argument_variants,
    base_scenario::{APP_DIRECTORY, WAIT_FOR_STARTUP, build_call, build_open_step_with_preset, build_turn_step},
    compared_strings::ComparedStrings,
    runner::CheckRunner,
    trace_queries::{self, Tool},
};
use crate::{loader::coverage, scenario::Rule, trace::Trace, verdict::judge};

const MAX_RUN_COUNT: usize = 96;
/// A tool is dropped after this many runs in a row that reach nothing new.
const MAX_UNPRODUCTIVE_RUN_COUNT: usize = 24;
const MAX_SAMPLE_ATTEMPTS: usize = 32;

/// The search state of one tool.
struct ArgumentSearch<'a> {
    tool: &'a Tool,
    edits: Vec<ArgumentEdit>,
    /// The generated arguments, and then each mutation that reached new code.
    corpus: Vec<Value>,
    tried_arguments: FxHashSet<Value>,
    unproductive_run_count: usize,
}

impl ArgumentSearch<'_> {
    /// Returns `None` if it finds no arguments that are yet to be tried.
    fn generate_arguments(&mut self, rng: &mut ChaCha8Rng) -> Option<Value> {
        (0..MAX_SAMPLE_ATTEMPTS).find_map(|_| {
            let arguments = self.edits.choose(rng)?.apply(self.corpus.choose(rng)?)?;
            self.tried_arguments.insert(arguments.clone()).then_some(arguments)
        })
    }
}

impl CheckRunner<'_> {
    /// `load_trace` has the schemas of `tools`. Call it after the other checks, whose coverage is then not new.
    pub fn check_mutated_arguments(&mut self, tools: &[Tool], load_trace: &Trace) {
        // Each run on a real DSH starts Node.
        if self.job.backend.is_real() || tools.is_empty() {
            return;
        }
        let strings = ComparedStrings::from_scripts(coverage::list_measured_scripts().into_iter());
        let schemas = trace_queries::list_tool_schemas(load_trace);
        let searches = tools.iter().take(MAX_RUN_COUNT).filter_map(|tool| {
            let definition: Value = serde_json::from_str(&schemas.get(&*tool.name)?.json).ok()?;
            let corpus = generate_argument_variants(&definition["parameters"]);
            // The last variant has every parameter.
            let edits = list_argument_edits(&definition["parameters"], corpus.last()?, "", &strings);
            let tried_arguments = corpus.iter().cloned().collect();
            Some(ArgumentSearch { tool, edits, corpus, tried_arguments, unproductive_run_count: 0 })
        });
        let (mut searches, mut rng) = (VecDeque::from_iter(searches), ChaCha8Rng::seed_from_u64(0));
        // That a tool succeeded with other arguments says nothing about these.
        let working_tools = std::mem::take(&mut self.working_tools);
        let mut run_count = 0;
        while run_count < MAX_RUN_COUNT
            && let Some(mut search) = searches.pop_front()
        {
            let Some(arguments) = search.generate_arguments(&mut rng) else { continue };
            run_count += 1;
            search.unproductive_run_count += 1;
            if self.check_new_coverage(search.tool, &arguments, search.corpus.len()) {
                search.unproductive_run_count = 0;
                search.corpus.push(arguments);
            }
            if search.unproductive_run_count < MAX_UNPRODUCTIVE_RUN_COUNT {
                searches.push_back(search);
            }
        }
        self.working_tools = working_tools;
    }

    /// Calls `tool`, and adds the run to the report if it reaches new code. Returns whether it did.
    fn check_new_coverage(&mut self, Tool { name, preset, .. }: &Tool, arguments: &Value, index: usize) -> bool {
        let steps = [
            build_open_step_with_preset("a", APP_DIRECTORY, *preset),
            WAIT_FOR_STARTUP,
            build_turn_step("a", &[build_call(name, arguments.clone())]),
            WAIT_FOR_STARTUP,
        ];
        let scenario = self.build_scenario(format!("The model calls {name}, with mutated arguments."), steps);
        let (trace, counts) = coverage::measure_coverage_if(true, || self.run_without_reporting(&scenario));
        if !coverage::reaches_new_code(&counts) {
            return false;
        }
        // An unusual argument or a stub may be the cause of either, so the code counts as not reached.
        let verdict = judge(&scenario, self.job.backend.get_host(), &trace);
        if verdict.unsupported.is_some() || verdict.findings.iter().any(|finding| finding.rule == Rule::Hang) {
            return false;
        }
        coverage::record_counts(&counts);
        let run = self.record_run(Category::Exploration, &format!("tool-{name}-arguments-{index}"), &scenario, &trace);
        if let Some(note) = run.verdict.unsupported.take() {
            self.add_coverage_gap(note.text);
        }
        true
    }
}
