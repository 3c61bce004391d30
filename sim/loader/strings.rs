//! Finds the names that a plugin's code has as strings.

use super::graph::get_graph;

/// Returns each quoted `snake_case` name of several words in the modules of `plugin`'s own package that have loaded.
pub fn list_snake_case_strings(plugin: &str) -> Vec<Box<str>> {
    let (graph, mut names) = (get_graph(), Vec::new());
    for module in graph.files.borrow().values() {
        let (importer, source) = (&module.importer, &module.source);
        if &*importer.plugin == plugin && importer.location.package.is_none() {
            names.extend_from_slice(source.snake_case_strings.get_or_init(|| find_snake_case_strings(&source.text)));
        }
    }
    names.sort_unstable();
    names
}

fn find_snake_case_strings(text: &str) -> Vec<Box<str>> {
    let is_snake_case =
        |part: &&str| part.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') && part.contains('_');
    text.split(['\'', '"', '`']).filter(is_snake_case).map(Box::from).collect()
}
