//! The names that a module exports through `export * from`.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::{
    graph::{Graph, Module},
    syntax::ImportRequest,
};

/// With fewer `export *` statements, QuickJS's own search is fast enough.
const MIN_EXPANDED_STAR_COUNT: usize = 16;

fn list_star_export_requests(module: &Module) -> impl Iterator<Item = &ImportRequest> {
    module.get_import_requests().iter().filter(|request| request.is_star_export)
}

/// Maps each name to the index of the `export *` that provides it, or to `None` if several modules declare the name.
pub(super) type StarExports = FxHashMap<String, Option<usize>>;

pub(super) fn collect_star_exports(graph: &Graph, module: &Module) -> StarExports {
    let (mut providers, mut visited) = (FxHashMap::default(), FxHashSet::from_iter([module.name.clone()]));
    for (index, request) in list_star_export_requests(module).enumerate() {
        let mut pending: Vec<Rc<str>> = module.get_resolved_import(&request.specifier).into_iter().collect();
        let mut add_name = |name: &String| {
            if name != "default" {
                providers.entry(name.clone()).and_modify(|provider| *provider = None).or_insert(Some(index));
            }
        };
        while let Some(name) = pending.pop() {
            if !visited.insert(name.clone()) {
                continue;
            }
            if let Some(facade) = graph.facades.borrow().get(&name) {
                facade.names.iter().for_each(&mut add_name);
            } else if let Some(target) = graph.find_module(&name) {
                target.get_summary().into_iter().flat_map(|summary| &summary.exports).for_each(&mut add_name);
                pending.extend(
                    list_star_export_requests(&target)
                        .filter_map(|request| target.get_resolved_import(&request.specifier)),
                );
            }
        }
    }
    providers
}

/// Returns statements that re-export each unambiguous name explicitly. To resolve a name without one, QuickJS takes
/// quadratic time in the number of `export *` statements.
pub(super) fn build_explicit_reexports(graph: &Graph, module: &Module) -> String {
    let requests: Vec<_> = list_star_export_requests(module).collect();
    let Some(summary) = module.get_summary().filter(|_| requests.len() >= MIN_EXPANDED_STAR_COUNT) else {
        return String::new();
    };
    let providers = collect_star_exports(graph, module).into_iter().filter(|(name, _)| !summary.exports.contains(name));
    let mut reexports: Vec<_> = providers.filter_map(|(name, index)| Some((index?, name))).collect();
    reexports.sort_unstable();
    let format_statement = |(index, name): (usize, String)| {
        format!("\n;export {{ {0} as {0} }} from {1}", json!(name), json!(requests[index].specifier))
    };
    reexports.into_iter().map(format_statement).collect()
}
