//! The timing parameters of a scenario: each latency and `takes`, the output chunk size, and the branch order.

use std::hash::{BuildHasher, Hash};

use indexmap::IndexMap;
use rand::{
    RngExt, SeedableRng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxBuildHasher;

use super::steps::{get_tag, visit_steps_mut};
use crate::{
    scenario::{Action, Latency, Scenario, Script},
    trace::Millis,
};

/// A duration is multiplied or divided by at most this factor.
const MAX_SCALE_FACTOR: u64 = 10;
/// The number of uses of a tool that get their own latency. Later uses share the last one.
const MAX_VARIED_LATENCY_COUNT: usize = 24;
/// The approximate maximum number of chunks of one output.
const MAX_OUTPUT_CHUNKS: usize = 500;

/// A hash of a parameter's location, which stays valid when other parts of the scenario are removed.
pub(super) type ParameterId = u64;

/// The new value of each changed parameter.
pub(super) type Timing = IndexMap<ParameterId, u64>;

#[derive(Clone, Copy)]
pub(super) enum TimingParameter {
    /// A duration, with its original value.
    Time(Millis),
    /// The chunk size, with its minimum.
    Chunk(u64),
    /// A seed for the order of branches.
    BranchOrder,
}

pub(super) fn list_parameters(scenario: &Scenario) -> Vec<(ParameterId, TimingParameter)> {
    let mut parameters = Vec::new();
    visit_parameters(&mut scenario.clone(), &mut |id, parameter| {
        parameters.push((id, parameter));
        None
    });
    parameters
}

pub(super) fn generate(parameters: &[(ParameterId, TimingParameter)], rng: &mut ChaCha8Rng) -> Timing {
    // Some bugs need most parameters unchanged, and others need several changed together.
    let probability = *[0.3, 0.6, 1.0].choose(rng).expect("not empty");
    let splits_output = rng.random_bool(0.3);
    let mut timing = Timing::new();
    for &(id, parameter) in parameters {
        let value = match parameter {
            TimingParameter::Time(original) if original > 0 && rng.random_bool(probability) => {
                // Clamping puts a fair share of draws at either end of the range.
                let exponent = rng.random_range(-1.25..1.25_f64).clamp(-1.0, 1.0);
                (original as f64 * (MAX_SCALE_FACTOR as f64).powf(exponent)).round() as u64
            }
            TimingParameter::Chunk(min_size) if splits_output => {
                min_size.max(*[1, 2, 3, 7, 16, 50, 100].choose(rng).expect("not empty"))
            }
            TimingParameter::BranchOrder if rng.random_bool(0.7) => rng.random(),
            _ => continue,
        };
        timing.insert(id, value);
    }
    timing
}

pub(super) fn apply(timing: &Timing, scenario: &mut Scenario) {
    if timing.is_empty() {
        return;
    }
    visit_parameters(scenario, &mut |id, parameter| {
        let value = *timing.get(&id)?;
        Some(if let TimingParameter::Time(original) = parameter {
            value.clamp(original.div_ceil(MAX_SCALE_FACTOR), original * MAX_SCALE_FACTOR)
        } else {
            value
        })
    });
}

fn compute_parameter_id(parts: impl Hash) -> ParameterId {
    FxBuildHasher.hash_one(parts)
}

/// Calls `visitor` with each parameter, and sets the parameter to the returned value, if any.
pub(super) fn visit_parameters(
    scenario: &mut Scenario,
    visitor: &mut impl FnMut(ParameterId, TimingParameter) -> Option<u64>,
) {
    for name in Latency::NAMES {
        let listed = scenario.latency.0.get(name).map_or(0, Vec::len);
        let uses = 0..count_latency_uses(scenario, name).min(MAX_VARIED_LATENCY_COUNT).max(listed);
        let original: Vec<_> = uses.map(|index| scenario.latency.get_duration(name, index)).collect();
        let updated = original.iter().enumerate().map(|(index, &time)| {
            visitor(compute_parameter_id((name, index)), TimingParameter::Time(time)).unwrap_or(time)
        });
        let mut updated: Vec<_> = updated.collect();
        if updated != original {
            while matches!(updated[..], [.., before, last] if before == last) {
                updated.pop();
            }
            scenario.latency.0.insert(name.to_owned(), updated);
        }
    }
    for (url, reply) in &mut scenario.http {
        reply.takes =
            visitor(compute_parameter_id(("http", url)), TimingParameter::Time(reply.takes)).unwrap_or(reply.takes);
    }
    for (section, scripts) in [("programs", &mut scenario.programs), ("shell", &mut scenario.shell)] {
        scripts
            .iter_mut()
            .for_each(|(name, script)| visit_script(compute_parameter_id((section, name)), script, visitor));
    }
    scenario.unscripted.iter_mut().for_each(|script| visit_script(compute_parameter_id("unscripted"), script, visitor));
    visit_steps_mut(&mut scenario.steps, &mut |step| {
        let step_id = compute_parameter_id(("step", get_tag(step)));
        match &mut step.action {
            Action::Install(scripts) => {
                scripts
                    .iter_mut()
                    .for_each(|(name, script)| visit_script(compute_parameter_id((step_id, name)), script, visitor));
            }
            Action::Together(branches) => {
                if let Some(seed) = visitor(step_id, TimingParameter::BranchOrder) {
                    branches.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
                }
            }
            _ => {}
        }
    });
}

/// Counts the uses of the built-in tool or model `name`, stopping early at about `MAX_VARIED_LATENCY_COUNT`.
fn count_latency_uses(scenario: &Scenario, name: &str) -> usize {
    let turns = scenario
        .iter_steps()
        .filter_map(|(_, step)| if let Action::Turn(turn) = &step.action { Some(turn) } else { None });
    if name == Latency::MODEL {
        turns.take(MAX_VARIED_LATENCY_COUNT).map(|turn| turn.replies.len() + 1).sum()
    } else {
        turns.flat_map(|turn| turn.calls()).filter(|call| call.tool == name).take(MAX_VARIED_LATENCY_COUNT).count()
    }
}

fn visit_script(
    script_id: ParameterId,
    script: &mut Script,
    visitor: &mut impl FnMut(ParameterId, TimingParameter) -> Option<u64>,
) {
    if !script.cases.is_empty() {
        return script
            .cases
            .iter_mut()
            .enumerate()
            .for_each(|(index, case)| visit_script(compute_parameter_id((script_id, index)), case, visitor));
    }
    script.takes = visitor(compute_parameter_id((script_id, "takes")), TimingParameter::Time(script.get_duration()))
        .or(script.takes);
    let mut max_output_length = script.stdout.len().max(script.stderr.len());
    for (name, tool) in script.mcp.iter_mut().flat_map(|server| &mut server.tools) {
        tool.takes =
            visitor(compute_parameter_id((script_id, "tool", name)), TimingParameter::Time(tool.get_duration()))
                .or(tool.takes);
        max_output_length = max_output_length.max(tool.reply.len());
    }
    if max_output_length > 1 || script.mcp.is_some() {
        let chunk = visitor(
            compute_parameter_id((script_id, "chunk")),
            TimingParameter::Chunk(max_output_length.div_ceil(MAX_OUTPUT_CHUNKS).max(1) as u64),
        );
        script.chunk = chunk.map(|bytes| bytes as usize).or(script.chunk);
    }
}
