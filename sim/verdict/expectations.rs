//! Evaluates each `expect` against the events before it, in one pass over the trace.

use std::fmt::Display;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{
    Finding,
    formatting::{self, describe_mismatch, format_conditions, format_list, quote_text},
    history::{CallResult, History, Turn, Write},
    records::{RecordFilter, RecordList},
    targets::{ExpectTarget, find_expect_targets},
    written::AllowedPaths,
};
use crate::{
    scenario::{Action, Expect, FileMatch, Offered, OrderItem, Platform, ResultMatch, Rule, Scenario, Span, Spanned},
    scenario::{SpillMatch, TextMatch},
    trace::{DisplayDuration, Event, Text, Trace},
};

pub(super) struct ExpectationResults {
    pub failed: Vec<Finding>,
    /// The `expect` steps that the run never came to.
    pub unreached_spans: Vec<Span>,
}

pub(super) fn evaluate_expectations(scenario: &Scenario, trace: &Trace) -> ExpectationResults {
    let mut pending: IndexMap<u32, (Span, &Expect)> = IndexMap::new();
    for (number, step) in scenario.iter_steps() {
        if let Action::Expect(expect) = &step.action {
            pending.insert(number, (step.place, expect));
        }
    }
    let (mut history, targets) = (History::new(scenario), find_expect_targets(scenario));
    let mut found_paths = FxHashMap::default();
    let mut failed = Failures::default();
    let mut cumulative_checks = CumulativeChecks { platform: scenario.platform, ..CumulativeChecks::default() };
    for (entry_index, entry) in trace.entries.iter().enumerate() {
        if pending.is_empty() {
            break;
        }
        history.add(entry);
        match &entry.event {
            event @ Event::Log { .. } => cumulative_checks.logs.push(event),
            event @ Event::HttpRequest { .. } => cumulative_checks.http_requests.push(event),
            event @ Event::ModelRequest { .. } => cumulative_checks.model_requests.push(event),
            Event::PathFound { pattern, path } => _ = found_paths.insert(&**pattern, &**path),
            Event::ExpectReached { step, files } => {
                let found_paths = std::mem::take(&mut found_paths);
                let Some((_, expect)) = pending.swap_remove(step) else { continue };
                failed.check_last_turn(expect, &targets[step], &history);
                failed.check_world(expect, &targets[step], &history);
                failed.check_files(expect, files, &found_paths);
                cumulative_checks.check_cumulative(expect, &history, &mut failed);
                for finding in failed.0.iter_mut().rev().take_while(|finding| finding.entry.0.is_none()) {
                    finding.entry.0 = Some(entry_index);
                }
            }
            _ => {}
        }
    }
    pending.sort_keys();
    ExpectationResults { failed: failed.0, unreached_spans: pending.values().map(|&(place, _)| place).collect() }
}

#[derive(Default)]
struct Failures(Vec<Finding>);

/// The actual value of an assertion, or the reason why it is missing.
type ActualValue<T> = Result<T, String>;

impl Failures {
    fn add(&mut self, place: Span, key: &str, expected: impl Display, actual: impl Display) {
        self.0.push(Finding::mismatch(
            place,
            format!("`{key}` does not hold"),
            expected.to_string(),
            actual.to_string(),
        ));
    }

    fn check_equal<T: Display + PartialEq>(&mut self, key: &str, matcher: &Spanned<T>, actual: ActualValue<&T>) {
        match actual {
            Ok(actual) if *actual == matcher.value => {}
            Ok(actual) => self.add(matcher.place, key, &matcher.value, actual),
            Err(missing_reason) => self.add(matcher.place, key, &matcher.value, missing_reason),
        }
    }

    fn check_text(&mut self, place: Span, key: &str, matcher: &TextMatch, actual: ActualValue<&str>) {
        let mismatch = actual.map_or_else(
            |missing_reason| Some((format_conditions(matcher), missing_reason)),
            |text| describe_mismatch(matcher, text),
        );
        if let Some((expected, actual)) = mismatch {
            self.add(place, key, expected, actual);
        }
    }

    fn check_last_turn(&mut self, expect: &Expect, target: &ExpectTarget, history: &History) {
        let session = history.get_session(target.session);
        let turn = || history.find_turn(target);
        if let Some(order) = &expect.order {
            let actual_order = turn().and_then(|turn| match turn.order.0.is_empty() && !order.0.is_empty() {
                true => Err("the turn made no calls".to_owned()),
                false => Ok(&turn.order),
            });
            self.check_equal("order", order, actual_order);
        }
        if let Some(peak) = &expect.peak {
            self.check_equal("peak", peak, turn().map(|turn| &turn.peak));
        }
        if let Some(asked) = &expect.asked {
            self.check_equal("asked", asked, turn().map(|turn| &turn.asked));
        }
        if let Some(bounds) = &expect.elapsed {
            let allowed = bounds.min.unwrap_or(0)..=bounds.max.unwrap_or(u64::MAX);
            if !turn().is_ok_and(|turn| allowed.contains(&turn.elapsed)) {
                let actual = turn()
                    .map_or_else(|missing_reason| missing_reason, |turn| DisplayDuration(turn.elapsed).to_string());
                self.add(bounds.place, "elapsed", formatting::format_bounds(bounds.value), actual);
            }
        }
        if let Some(ended) = expect.ended.as_ref().filter(|ended| !turn().is_ok_and(|turn| turn.reason == ended.value))
        {
            self.add(
                ended.place,
                "ended",
                &ended.value,
                turn().map_or_else(|missing_reason| missing_reason, format_end_reason),
            );
        }
        if let Some(offered) = &expect.offered {
            self.check_offered(offered, turn());
        }
        let last_request = || turn()?.requests.last().ok_or_else(|| "the turn made no request".to_owned());
        if let Some(prompt) = &expect.prompt {
            self.check_text(prompt.place, "prompt", prompt, last_request().map(|request| request.prompt));
        }
        if let Some(messages) = &expect.messages {
            let conversation = session.map_or("", |session| &session.conversation);
            self.check_text(
                messages.place,
                "messages",
                messages,
                last_request().map(|request| conversation.get(..request.messages).unwrap_or_default()),
            );
        }
        for (call, matcher) in &expect.results {
            let error_order_item = OrderItem::Result { call: *call, error: true };
            let is_error_in_order = expect.order.as_ref().is_some_and(|order| order.0.contains(&error_order_item));
            self.check_result(*call, matcher, is_error_in_order, turn());
        }
        if let Some(spilled) = &expect.spilled {
            self.check_spilled(spilled, turn());
        }
        if let Some(calls) = &expect.recovered {
            self.check_recovered(calls, turn());
        }
    }

    fn check_offered(&mut self, matcher: &Spanned<Offered>, turn: ActualValue<&Turn>) {
        let number = matcher.request.unwrap_or(1) as usize;
        let tools = turn.and_then(|turn| match number.checked_sub(1).and_then(|index| turn.requests.get(index)) {
            Some(request) => Ok(request.tools),
            None => Err(format!("the turn made {} requests", turn.requests.len())),
        });
        let tools = match tools {
            Ok(tools) => tools,
            Err(missing_reason) => {
                return self.add(matcher.place, "offered", format!("request {number}"), missing_reason);
            }
        };
        let find = |name: &str| tools.iter().find(|tool| &*tool.name == name);
        let names = || format_list(tools.iter().map(|tool| &tool.name), "no tools");
        let missing = matcher.has.iter().filter(|name| find(name).is_none()).map(|name| format!("with {name}"));
        let unexpected = matcher.lacks.iter().filter(|name| find(name).is_some()).map(|name| format!("without {name}"));
        let violations = format_list(missing.chain(unexpected), "");
        if !violations.is_empty() {
            self.add(matcher.place, "offered", format!("a request {violations}"), names());
        }
        for (name, schema) in &matcher.schema {
            let json = find(name).map(|tool| &*tool.json).ok_or_else(|| format!("the request had only {}", names()));
            self.check_text(matcher.place, &format!("offered.schema.{name}"), schema, json);
        }
    }

    fn check_result(
        &mut self,
        call: u32,
        matcher: &Spanned<ResultMatch>,
        is_error_in_order: bool,
        turn: ActualValue<&Turn>,
    ) {
        let result =
            turn.and_then(|turn| turn.results.get(&call).copied().ok_or_else(|| describe_missing_result(call, turn)));
        if result.is_err() && matcher.optional {
            return;
        }
        // An optional result with only `lacks` states what must never appear, whatever happens to the call.
        let accepts_error_result = is_error_in_order || (matcher.optional && !matcher.text.has_positive_conditions());
        self.check_outcome(
            matcher.place,
            &format!("results.{call}"),
            (&matcher.text, matcher.error),
            accepts_error_result,
            result,
        );
    }

    /// Checks the result of a call or command. An error fails unless the matcher asks for one, or `accepts_error_result` is set.
    fn check_outcome(
        &mut self,
        place: Span,
        key: &str,
        (text, error): (&TextMatch, Option<bool>),
        accepts_error_result: bool,
        result: ActualValue<CallResult>,
    ) {
        let kind = |is_error| if is_error { "an error" } else { "a success" };
        match (result, error) {
            (Ok(result), Some(error)) if result.is_error != error => {
                self.add(place, key, kind(error), format!("{}, {}", kind(!error), quote_text(result.text)));
            }
            (Ok(CallResult { is_error: true, text: message }), None)
                if !accepts_error_result && text.is_match(message) && !quotes_error_message(text, message) =>
            {
                let actual = format!("an error, {}", quote_text(message));
                self.add(place, key, "a success; add `error: true` to match an error", actual);
            }
            (result, _) => self.check_text(place, key, text, result.map(|result| result.text)),
        }
    }

    fn check_spilled(&mut self, matcher: &Spanned<Vec<SpillMatch>>, turn: ActualValue<&Turn>) {
        let names = || matcher.iter().map(|spill| &*spill.name);
        let actual = match turn {
            Ok(turn) if turn.spills.iter().map(|spill| spill.name).eq(names()) => {
                for (spill, SpillMatch { name, content }) in turn.spills.iter().zip(matcher.iter()) {
                    if let Some(content) = content {
                        self.check_text(matcher.place, &format!("spilled.{name}"), content, Ok(spill.content));
                    }
                }
                return;
            }
            Ok(turn) => format_list(turn.spills.iter().map(|spill| spill.name), "no spill files"),
            Err(missing_reason) => missing_reason,
        };
        self.add(matcher.place, "spilled", format_list(names(), "no spill files"), actual);
    }

    fn check_recovered(&mut self, calls: &Spanned<Vec<u32>>, turn: ActualValue<&Turn>) {
        for &call in calls.iter() {
            let reason = match turn.as_ref().map(|turn| (turn, turn.results.get(&call))) {
                Ok((_, Some(result))) if !result.is_error => continue,
                Ok((_, Some(result))) => quote_text(result.text),
                Ok((turn, None)) => describe_missing_result(call, turn),
                Err(missing_reason) => missing_reason.clone(),
            };
            let title = format!("call {call} still fails after the disturbances have stopped: {reason}");
            let result = turn.as_ref().ok().and_then(|turn| turn.results.get(&call));
            let error_message = result.map(|result| result.text.to_owned());
            self.0.push(Finding { place: calls.place, error_message, ..Finding::new(Rule::NotRecovered, title) });
        }
    }

    fn check_world(&mut self, expect: &Expect, target: &ExpectTarget, history: &History) {
        let session = target.session;
        if let Some(command) = &expect.command {
            let response = history.find_command(target, expect.session.as_deref());
            self.check_outcome(command.place, "command", (&command.text, command.error), false, response);
        }
        if let Some(response) = &expect.response {
            for (key, expected, actual) in super::responses::list_mismatches(response, history.find_response(target)) {
                self.add(response.place, &key, expected, actual);
            }
        }
        if let Some(turns) = &expect.turns {
            self.check_equal(
                "turns",
                turns,
                history.turns(session).as_ref().ok_or_else(|| "no such session".to_owned()),
            );
        }
        if let Some(matcher) = &expect.registered {
            let is_registered = |text: &str| {
                text.split_once(' ').is_some_and(|registration| history.registered.contains(&registration))
            };
            let missing = format_list(matcher.iter().filter(|text| !is_registered(text)), "");
            let missing =
                if matcher.is_empty() && !history.registered.is_empty() { "no registrations".into() } else { missing };
            if !missing.is_empty() {
                let registered = history.registered.iter().map(|(kind, name)| format!("{kind} {name}"));
                self.add(matcher.place, "registered", missing, format_list(registered, "nothing is registered"));
            }
        }
        for (program, alive) in &expect.processes {
            self.check_equal(&format!("processes.{program}"), alive, Ok(&history.get_process_counts(program).alive));
        }
        for (program, spawned) in &expect.spawned {
            self.check_equal(&format!("spawned.{program}"), spawned, Ok(&history.get_process_counts(program).spawned));
        }
    }

    /// `found_paths` has an existing path for each key without text conditions that matches one.
    fn check_files(&mut self, expect: &Expect, files: &[(Text, Option<Text>)], found_paths: &FxHashMap<&str, &str>) {
        for (path, text) in files {
            let Some(matcher) = expect.files.get(&**path) else { continue };
            let key = format!("files.{path}");
            match (&matcher.value, text.as_deref(), found_paths.get(&**path)) {
                (FileMatch::Absent, Some(text), _) => self.add(matcher.place, &key, "no such file", quote_text(text)),
                (FileMatch::Absent, None, Some(found)) => {
                    self.add(matcher.place, &key, "no such file", format!("{found} exists"))
                }
                (FileMatch::Absent, None, None) | (FileMatch::Text(_), _, Some(_)) => {}
                (FileMatch::Text(conditions), text, None) => {
                    self.check_text(matcher.place, &key, conditions, text.ok_or_else(|| "no such file".to_owned()));
                }
            }
        }
    }
}

/// Whether `matcher` is evidently written for the error `message`: it has the whole text, or its first words.
fn quotes_error_message(matcher: &TextMatch, message: &str) -> bool {
    let is_prefix_condition = |part: &str| {
        let rest = message.strip_prefix(part);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(':') || part.trim().contains([' ', ':']))
    };
    let pattern = matcher.matches.as_ref().map(|pattern| pattern.as_str().trim_start_matches('^'));
    matcher.is.is_some()
        || matcher.has.iter().any(|part| is_prefix_condition(part))
        || pattern.is_some_and(|text| text.starts_with("Error"))
}

fn format_end_reason(turn: &Turn) -> String {
    turn.detail.map_or_else(|| turn.reason.to_owned(), |detail| format!("{} ({detail})", turn.reason))
}

fn describe_missing_result(call: u32, turn: &Turn) -> String {
    format!("no result {call}: the turn had {}, and ended as {}", turn.results.len(), format_end_reason(turn))
}

/// Assertions over the whole run so far. Equal matchers share state, so each event is read once.
#[derive(Default)]
struct CumulativeChecks<'a> {
    platform: Platform,
    logs: RecordList<'a>,
    http_requests: RecordList<'a>,
    model_requests: RecordList<'a>,
    writes: FxHashMap<&'a [String], WriteCheck>,
}

struct WriteCheck {
    allowed: Result<AllowedPaths, globset::Error>,
    read: usize,
    disallowed_indices: Vec<usize>,
}

impl<'a> CumulativeChecks<'a> {
    fn check_cumulative(&mut self, expect: &'a Expect, history: &History, failed: &mut Failures) {
        let logs = expect.logs.iter().map(|item| (item.place, RecordFilter::from_log(item))).collect();
        let checks = [
            ("logs", &mut self.logs, "nothing was logged", logs),
            (
                "requests",
                &mut self.http_requests,
                "no HTTP request was made",
                list_filters(&expect.requests, RecordFilter::from_request),
            ),
            (
                "llm",
                &mut self.model_requests,
                "no plugin called the model",
                list_filters(&expect.llm, RecordFilter::from_llm),
            ),
        ];
        for (key, records, if_empty, filters) in checks {
            for (place, filter) in filters {
                if let Some((expected, actual)) = records.find_mismatch(&filter, if_empty) {
                    failed.add(place, key, expected, actual);
                }
            }
        }
        if let Some(globs) = &expect.written
            && let Some(actual) = self.find_disallowed_writes(globs, history)
        {
            let expected =
                if globs.is_empty() { "no writes".to_owned() } else { format!("writes only to {}", globs.join(", ")) };
            failed.add(globs.place, "written", expected, actual);
        }
    }

    fn find_disallowed_writes(&mut self, globs: &'a [String], history: &History) -> Option<String> {
        let fresh =
            || WriteCheck { allowed: AllowedPaths::new(globs, self.platform), read: 0, disallowed_indices: Vec::new() };
        let WriteCheck { allowed, read, disallowed_indices } = self.writes.entry(globs).or_insert_with(fresh);
        let allowed = match allowed {
            Ok(allowed) => allowed,
            Err(error) => return Some(error.to_string()),
        };
        disallowed_indices.extend((*read..history.writes.len()).filter(|&index| match history.writes[index] {
            Write { path, is_new_directory: true, .. } => !allowed.contains_directory(path),
            Write { path, .. } => !allowed.contains(path),
        }));
        *read = history.writes.len();
        let descriptions = disallowed_indices
            .iter()
            .map(|&index| &history.writes[index])
            .map(|Write { plugin, path, .. }| format!("{plugin} wrote {path}"));
        (!disallowed_indices.is_empty()).then(|| format_list(descriptions, ""))
    }
}

/// Converts the items of `requests` or `llm`, and returns each with its span.
fn list_filters<T>(
    items: &Option<Spanned<Vec<Spanned<T>>>>,
    to_filter: fn(&T) -> RecordFilter,
) -> Vec<(Span, RecordFilter)> {
    match items {
        Some(items) if items.is_empty() => vec![(items.place, RecordFilter::build_empty())],
        _ => items.iter().flat_map(|items| items.iter()).map(|item| (item.place, to_filter(item))).collect(),
    }
}
