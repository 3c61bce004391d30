//! The scenarios that request the plugin's routes.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value, json};

use super::{
    Category, arguments,
    base_scenario::{APP_DIRECTORY, WAIT_FOR_STARTUP, build_open_step, build_turn_step},
    route_hints::RouteHints,
    runner::CheckRunner,
    trace_queries,
};
use crate::{
    backend::http::SERVER_ADDRESS,
    loader::Package,
    scenario::{Action, Request},
    trace::{Attribution, Event, Failure, Millis, Observation, RouteKind, Text, Trace, Truncated, remove_query},
    world::Paths,
};

const MAX_ROUTES: usize = 60;
const MAX_PATHS_PER_ROUTE: usize = 40;
const MAX_REQUEST_FIELDS: usize = 60;
/// A field whose name ends with one of these gets a list.
const ARRAY_FIELD_SUFFIXES: [&str; 7] = ["files", "ids", "items", "keys", "names", "paths", "tags"];
/// A stream or a long poll is disconnected after this time.
const REQUEST_TIMEOUT: Millis = 15_000;
/// The event whose listeners add to the page at `/`.
const INDEX_INJECT_EVENT: &str = "webserver/index-inject";

#[derive(Clone, Copy)]
struct Route<'a> {
    kind: RouteKind,
    path: &'a str,
    /// Empty if the handler receives every method.
    methods: &'a [Text],
    attribution: &'a Attribution,
}

fn list_routes(trace: &Trace) -> IndexMap<(RouteKind, &str), Route<'_>> {
    let routes = trace_queries::list_events(trace).filter_map(|event| match event {
        Event::RouteAdded { attribution, kind, path, methods } => {
            Some(Route { kind: *kind, path, methods, attribution })
        }
        Event::Registered { attribution, name, .. } if **name == *INDEX_INJECT_EVENT => {
            Some(Route { kind: RouteKind::Exact, path: "/", methods: &[], attribution })
        }
        _ => None,
    });
    routes.filter(|route| route.path.starts_with('/')).map(|route| ((route.kind, route.path), route)).collect()
}

/// Lists the paths of `route` that `hints` suggest.
fn list_paths(route: Route, hints: &RouteHints) -> Vec<String> {
    let is_endpoint = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    };
    let prefix = format!("{}/", route.path);
    let full_paths = hints.paths.iter().filter_map(|path| path.strip_prefix(&prefix));
    let selectors =
        hints.selectors.iter().map(|name| name.strip_prefix(&prefix).unwrap_or(name).trim_start_matches('/'));
    let endpoints: IndexSet<&str> = full_paths.chain(selectors).filter(is_endpoint).collect();
    let nested_paths = endpoints.iter().map(|endpoint| format!("{prefix}{endpoint}"));
    match route.kind {
        RouteKind::Exact => vec![route.path.into()],
        RouteKind::Prefix => [route.path.into()].into_iter().chain(nested_paths).collect(),
        RouteKind::Rpc if endpoints.is_empty() => vec![format!("{prefix}status")],
        RouteKind::Rpc => nested_paths.collect(),
    }
}

/// Generates a value for each of `hints.fields`. `directory` is that of the session `a`.
fn generate_input(hints: &RouteHints, directory: &str) -> Value {
    let properties = hints.fields.iter().take(MAX_REQUEST_FIELDS).map(|name| {
        let schema = match &*name.to_ascii_lowercase().replace('_', "") {
            "session" | "sessionid" | "agentid" => json!({"const": "a"}),
            "cwd" | "workspace" | "workspacepath" | "root" => json!({"const": directory}),
            "count" | "limit" | "offset" | "page" => json!({"type": "integer"}),
            plural if ARRAY_FIELD_SUFFIXES.iter().any(|suffix| plural.ends_with(suffix)) => {
                json!({"type": "array", "items": {"type": "string"}})
            }
            _ => json!({"type": "string"}),
        };
        (name.clone(), schema)
    });
    arguments::generate_argument_variants(&json!({"properties": Map::from_iter(properties)})).pop().unwrap_or_default()
}

/// Builds a request with the headers that a browser sends from DSH's own page.
fn build_request(method: &str, path: String, body: Option<&Value>) -> Request {
    let mut headers = IndexMap::from([("sec-fetch-site".to_owned(), "same-origin".to_owned())]);
    headers.extend(body.map(|_| ("origin".into(), format!("http://{SERVER_ADDRESS}"))));
    Request { method: method.into(), path, headers, body: body.map(Value::to_string), timeout: Some(REQUEST_TIMEOUT) }
}

/// Builds the requests for one `path` of `route`: each method without input, then with `input`.
fn build_requests(route: Route, path: &str, input: &Value) -> Vec<Request> {
    let mut inputs = vec![json!({}), input.clone()];
    inputs.dedup();
    if route.kind == RouteKind::Rpc {
        let endpoint = &path[route.path.len() + 1..];
        let build_rpc_envelope =
            |payload| json!({"type": "client-request", "rpcId": "1", "method": endpoint, "payload": payload});
        return inputs
            .iter()
            .map(|payload| build_request("POST", path.into(), Some(&build_rpc_envelope(payload))))
            .collect();
    }
    let methods: Vec<&str> = match route.methods {
        _ if path == "/" => vec!["GET"],
        [] => vec!["GET", "POST"],
        methods => methods.iter().map(|method| &**method).collect(),
    };
    let variants = methods.into_iter().flat_map(|method| inputs.iter().map(move |input| (method, input)));
    let requests = variants.map(|(method, input)| {
        if !matches!(method, "GET" | "HEAD") {
            return build_request(method, path.into(), Some(input));
        }
        let pairs = input.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name, value.as_str()?)));
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        build_request(method, if query.is_empty() { path.into() } else { format!("{path}?{query}") }, None)
    });
    requests.collect()
}

/// Describes the last response in `trace`, unless one is a success.
fn describe_failure(trace: &Trace, kind: RouteKind) -> Option<String> {
    let mut description = "no response".to_owned();
    for event in trace_queries::list_events(trace) {
        let Event::Response { response: Some(response), .. } = event else { continue };
        let is_rpc_success =
            || serde_json::from_str(&response.body).is_ok_and(|body: Value| body["result"]["ok"] == true);
        if response.status < 400 && (kind != RouteKind::Rpc || is_rpc_success()) {
            return None;
        }
        description = format!("{} {}", response.status, Truncated(&response.body));
    }
    Some(description)
}

/// Finds the errors of route handlers that may follow from a generated request. An error does not if a GET request
/// raises it, and so does every other request that the handler of that path accepts.
pub(super) fn find_request_dependent_errors(trace: &Trace) -> FxHashSet<&Failure> {
    let mut outcomes = FxHashMap::<&str, Vec<(&str, Vec<&Failure>)>>::default();
    let mut errors = Vec::new();
    for event in trace_queries::list_events(trace) {
        match event {
            Event::StepStarted { .. } => errors.clear(),
            Event::Observation { observation: Observation::Contained { callback, error, .. }, .. }
                if callback.is_handler() =>
            {
                errors.push(error)
            }
            Event::Response { method, path, response, .. }
                if !errors.is_empty() || !response.as_ref().is_some_and(|it| matches!(it.status, 403..=405)) =>
            {
                outcomes.entry(remove_query(path)).or_default().push((method, std::mem::take(&mut errors)));
            }
            _ => {}
        }
    }
    let (mut dependent, mut independent) = (FxHashSet::default(), FxHashSet::default());
    for requests in outcomes.values() {
        for (method, error) in requests.iter().flat_map(|(method, errors)| errors.iter().map(move |it| (*method, *it)))
        {
            let is_request_independent = method == "GET" && requests.iter().all(|(_, errors)| errors.contains(&error));
            if is_request_independent { &mut independent } else { &mut dependent }.insert(error);
        }
    }
    &dependent - &independent
}

impl CheckRunner<'_> {
    pub fn check_routes(&mut self, loaded: &Trace) {
        let mut routes = Vec::from_iter(list_routes(loaded).into_values());
        routes.retain(|route| {
            self.job.subject.rows.iter().any(|row| route.attribution.plugin.as_deref() == Some(&row.id))
        });
        for path in trace_queries::list_registered_names(loaded, "route") {
            if routes.iter().all(|route| route.path != path) {
                self.add_coverage_gap(format!("route {path}: no request was sent to it"));
            }
        }
        if routes.len() > MAX_ROUTES {
            self.add_coverage_gap(format!("all but the first {MAX_ROUTES} of the {} routes", routes.len()));
            routes.truncate(MAX_ROUTES);
        }
        if routes.is_empty() {
            return;
        }
        let hints = self.read_route_hints(&routes);
        let input = generate_input(&hints, &Paths::new(self.base_scenario.platform).to_absolute(APP_DIRECTORY));
        for route in routes {
            let paths = list_paths(route, &hints);
            if paths.len() > MAX_PATHS_PER_ROUTE {
                self.add_coverage_gap(format!("all but {MAX_PATHS_PER_ROUTE} paths under {}", route.path));
            }
            let requests = paths.iter().take(MAX_PATHS_PER_ROUTE).flat_map(|path| build_requests(route, path, &input));
            let setup_steps = [build_open_step("a", APP_DIRECTORY), WAIT_FOR_STARTUP, build_turn_step("a", &[])];
            let steps = setup_steps.into_iter().chain(requests.map(Action::Request)).chain([WAIT_FOR_STARTUP]);
            let scenario = self.build_scenario(format!("The browser requests {}.", route.path), steps);
            let trace =
                self.run_and_report(Category::Routes, &format!("route{}", route.path.replace('/', "-")), &scenario);
            if let Some(failure) =
                describe_failure(&trace, route.kind).filter(|_| !trace_queries::is_stopped_early(&trace))
            {
                self.add_coverage_gap(format!(
                    "a successful request to {}: every request failed, for example with {}",
                    route.path,
                    failure.trim_end()
                ));
            }
        }
    }

    fn read_route_hints(&self, routes: &[Route]) -> RouteHints {
        let files = routes.iter().filter_map(|Route { attribution, .. }| {
            let row = self.job.subject.rows.iter().find(|row| attribution.plugin.as_deref() == Some(&row.id))?;
            let find_call_site_file =
                || Some(Package::locate(&row.path).ok()?.root.join(&*attribution.site.as_ref()?.file));
            Some(find_call_site_file().filter(|file| file.is_file()).unwrap_or_else(|| row.entry.clone()))
        });
        RouteHints::from_files(files.collect())
    }
}
