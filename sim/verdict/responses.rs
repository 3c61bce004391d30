//! Evaluates the expectation `response`, and finds the `request` steps that reach no route.

use super::{
    Finding,
    formatting::{describe_mismatch, format_conditions, quote_text},
    no_effect::build_finding,
    targets::find_expect_targets,
};
use crate::{
    scenario::{Action, ResponseMatch, Scenario, TextMatch, suggest_name},
    trace::{Event, HttpResponse, Trace, remove_query},
};

/// A key under `expect`, its expected value and its actual value.
type Mismatch = (String, String, String);

fn describe_response(response: &HttpResponse) -> String {
    format!("{} with the body {}", response.status, quote_text(&response.body))
}

/// `actual` is the response, or the reason why there is none.
pub(super) fn list_mismatches(matcher: &ResponseMatch, actual: Result<&HttpResponse, &str>) -> Vec<Mismatch> {
    let response = match actual {
        Ok(response) => response,
        Err(missing_reason) => return vec![("response".into(), "a response".into(), missing_reason.into())],
    };
    let mut mismatches = Vec::new();
    let mut add = |key: &str, (expected, actual)| mismatches.push((format!("response.{key}"), expected, actual));
    // Without another condition, `lacks` would hold of almost any failure.
    let has_content_conditions =
        matcher.body.iter().chain(matcher.headers.values()).any(TextMatch::has_positive_conditions);
    match matcher.status {
        Some(status) if status != response.status => add("status", (status.to_string(), describe_response(response))),
        None if response.status >= 400 && !has_content_conditions => {
            add("status", ("a success; add `status` to match an error".into(), describe_response(response)))
        }
        _ => {}
    }
    for (name, text) in &matcher.headers {
        let mismatch = match response.get_header(name) {
            Some(value) => describe_mismatch(text, &value),
            None => Some((format_conditions(text), "no such header".into())),
        };
        mismatch.into_iter().for_each(|mismatch| add(&format!("headers.{name}"), mismatch));
    }
    if let Some(mismatch) = matcher.body.as_ref().and_then(|text| describe_mismatch(text, &response.body)) {
        add("body", mismatch);
    }
    if let Some(complete) = matcher.complete.filter(|complete| *complete != response.is_complete) {
        add("complete", (complete.to_string(), response.is_complete.to_string()));
    }
    mismatches
}

/// Finds the requests for a path that no plugin serves in the run, unless an expectation states their status.
pub(super) fn find_unrouted_requests(scenario: &Scenario, trace: &Trace) -> Vec<Finding> {
    let steps: Vec<_> = scenario.iter_steps().map(|(_, step)| step).collect();
    if !steps.iter().any(|step| matches!(step.action, Action::Request(_))) {
        return Vec::new();
    }
    let events = || trace.entries.iter().map(|entry| &entry.event);
    let routes: indexmap::IndexSet<_> = events()
        .filter_map(
            |event| if let Event::RouteAdded { kind, path, .. } = event { Some((*kind, &**path)) } else { None },
        )
        .collect();
    let has_status = |step: u32| {
        matches!(&steps[step as usize].action, Action::Expect(expect)
            if expect.response.as_ref().is_some_and(|response| response.status.is_some()))
    };
    let targets = find_expect_targets(scenario).into_iter().filter(|(step, _)| has_status(*step));
    let asserted_steps: rustc_hash::FxHashSet<u32> = targets.filter_map(|(_, target)| target.request).collect();
    let findings = events().filter_map(|event| {
        let Event::Response { step, path, response, .. } = event else { return None };
        let is_routed = response.as_ref().is_some_and(|response| !matches!(response.status, 404 | 405))
            || routes.iter().any(|(kind, route_path)| kind.is_match(route_path, path));
        if is_routed || asserted_steps.contains(step) {
            return None;
        }
        let path = remove_query(path);
        let suggestion = suggest_name(path, routes.iter().map(|(_, route_path)| *route_path));
        let hint = suggestion.map(|route_path| format!("; did you mean `{route_path}`?")).unwrap_or_default();
        Some(build_finding(steps[*step as usize].place, format!("no plugin has a route for `{path}`{hint}")))
    });
    findings.collect()
}
