//! Reads lcov files, and sets up the plugin whose comments give the expected counts.

use std::collections::BTreeMap;

use crate::project::Project;

/// Execution counts by line.
pub type LineCounts = BTreeMap<u32, u64>;

const ANNOTATED_SOURCE: &str = include_str!("fixtures/coverage/lines.ts");

/// Returns the line counts of each file.
pub fn parse_line_counts(lcov: &str) -> BTreeMap<String, LineCounts> {
    let parse_record = |record: &str| {
        let path = record.lines().find_map(|line| line.strip_prefix("SF:")).unwrap();
        let entries = record.lines().filter_map(|line| line.strip_prefix("DA:")?.split_once(','));
        (path.to_owned(), entries.map(|(line, count)| (line.parse().unwrap(), count.parse().unwrap())).collect())
    };
    lcov.split_terminator("end_of_record\n").map(parse_record).collect()
}

/// A project with `s.yaml`, which loads a TypeScript package whose manifest has `entry` as `main`.
pub fn create_annotated_project(entry: &str) -> Project {
    Project::new(&[
        ("package.json", &format!(r#"{{"name": "p", "type": "module", "main": "{entry}"}}"#)),
        ("src/index.ts", ANNOTATED_SOURCE),
        ("src/lazy.ts", "export const markup: string = '<b>&amp;</b>'\n"),
        ("s.yaml", "plugins: [.]\nsnapshot: false\nsteps: [wait: 1ms]"),
    ])
}

/// The counts of that project after `load_count` loads of its plugin.
pub fn get_expected_counts(load_count: u64) -> BTreeMap<String, LineCounts> {
    let parse_comment =
        |(line, text): (u32, &str)| Some((line, text.rsplit_once("// ")?.1.parse::<u64>().ok()? * load_count));
    let counts = (1..).zip(ANNOTATED_SOURCE.lines()).filter_map(parse_comment).collect();
    [("src/index.ts".into(), counts), ("src/lazy.ts".into(), [(1, 0)].into())].into()
}
