//! Maps the counts of scripts to the lines, branches and functions of source files.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexSet;
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    counts::{Counts, ScriptKey},
    instrument::list_line_starts,
    sites::CounterSites,
};
use crate::loader::{
    external::resolve_source_import,
    source::{Format, Source, is_in_node_modules, read_text},
    source_map::SourcePosition,
};

/// The coverage of each source file, by its canonical path.
#[derive(Debug, Default)]
pub struct Coverage {
    pub files: BTreeMap<PathBuf, FileCoverage>,
}

type NameAndCount = (Option<Arc<str>>, u64);

#[derive(Debug, Default)]
pub struct FileCoverage {
    /// The execution count of each line on which a statement or a branch starts.
    pub lines: BTreeMap<u32, u64>,
    /// The name and the call count of each function, by line and column.
    pub functions: BTreeMap<(u32, u32), NameAndCount>,
    /// The count of each branch, by the line and column of its decision, and its index in that decision.
    pub branches: BTreeMap<(u32, u32, u32), u64>,
    /// The named function that encloses each of `lines`.
    enclosing_functions: BTreeMap<u32, Arc<str>>,
}

/// How many lines, branches or functions ran at least once.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
#[schemars(rename = "CoverageRatio")]
pub struct Ratio {
    pub covered: usize,
    pub total: usize,
}

/// Consecutive executable lines that never ran.
#[derive(Debug)]
pub struct UnreachedRange<'a> {
    pub file: &'a Path,
    pub first_line: u32,
    pub last_line: u32,
    /// The number of executable lines.
    pub line_count: usize,
    pub function_names: IndexSet<&'a str>,
}

impl Ratio {
    fn from_counts<'a>(counts: impl Iterator<Item = &'a u64>) -> Self {
        counts.map(|count| Self { covered: usize::from(*count > 0), total: 1 }).sum()
    }
}

impl std::iter::Sum for Ratio {
    fn sum<I: Iterator<Item = Self>>(ratios: I) -> Self {
        ratios.fold(Self::default(), |a, b| Self { covered: a.covered + b.covered, total: a.total + b.total })
    }
}

impl FileCoverage {
    pub fn get_line_ratio(&self) -> Ratio {
        Ratio::from_counts(self.lines.values())
    }

    pub fn get_branch_ratio(&self) -> Ratio {
        Ratio::from_counts(self.branches.values())
    }

    pub fn get_function_ratio(&self) -> Ratio {
        Ratio::from_counts(self.functions.values().map(|(_, count)| count))
    }
}

impl Coverage {
    /// Also includes the files that the scripts of `counts` can import by a relative path, but did not.
    ///
    /// An installed plugin is left out if there is one that is not installed. The parser needs a large stack.
    pub fn from_counts(Counts(mut scripts): Counts) -> Self {
        if scripts.keys().any(|script| !is_in_node_modules(&script.root)) {
            scripts.retain(|script, _| !is_in_node_modules(&script.root));
        }
        let mut known_files: FxHashSet<_> = scripts.keys().map(|script| script.file.clone()).collect();
        let (mut coverage, mut pending) = (Self::default(), Vec::from_iter(scripts));
        while let Some((script, counts)) = pending.pop() {
            let Ok(source) = Source::load(&script.file, script.is_unbuilt) else { continue };
            let build_key =
                |file, source: &Source| ScriptKey::new(script.root.clone(), file, script.is_unbuilt, source);
            // The counts of a file that has changed since the run do not apply.
            let is_current = build_key(script.file.clone(), &source) == script;
            let sites = CounterSites::collect(&source);
            coverage.add_script(&script, &source, &sites, if is_current { &counts } else { &[] });
            let requests = if let Format::Module(summary) = &source.format { &summary.requests[..] } else { &[] };
            let specifiers = requests.iter().map(|request| &request.specifier).chain(&sites.lazy_specifiers);
            for specifier in specifiers.filter(|specifier| specifier.starts_with('.')) {
                if let Some(file) = resolve_source_import(&script.file, specifier)
                    && is_package_source_file(&script.root, &file)
                    && known_files.insert(file.clone())
                    && let Ok(source) = Source::load(&file, script.is_unbuilt)
                {
                    pending.push((build_key(file, &source), Vec::new()));
                }
            }
        }
        coverage
    }

    /// A counter that `counts` lacks is 0.
    fn add_script(&mut self, script: &ScriptKey, source: &Source, sites: &CounterSites, counts: &[u64]) {
        let get_count = |counter: usize| counts.get(counter).copied().unwrap_or(0);
        let is_own = |file: &Path| is_package_source_file(&script.root, file);
        // Code that a source map does not map to the package is a bundler's helper or a bundled dependency.
        let source_map = source.get_source_map().filter(|map| map.list_files().any(is_own));
        let map_offsets_to_source = |offsets: Vec<u32>| {
            list_lines_and_columns(&source.text, &offsets).into_iter().map(|(line, column)| match source_map {
                Some(map) => map.find_source_position(line, column).filter(|position| is_own(&position.file)),
                None => Some(SourcePosition { file: script.file.clone(), line, column }),
            })
        };
        // A line has the highest count of its statements. The counts of different scripts add up.
        let mut line_counts = BTreeMap::<PathBuf, BTreeMap<u32, u64>>::new();
        let positions = map_offsets_to_source(sites.statements.iter().map(|site| site.offset).collect());
        for (site, position) in sites.statements.iter().zip(positions) {
            let Some(SourcePosition { file, line, .. }) = position else { continue };
            if let Some(name) = &site.function_name {
                let names = &mut self.files.entry(file.clone()).or_default().enclosing_functions;
                names.entry(line).or_insert_with(|| name.clone());
            }
            let count = line_counts.entry(file).or_default().entry(line).or_default();
            *count = get_count(site.counter).max(*count);
        }
        for (file, counts) in line_counts {
            let lines = &mut self.files.entry(file).or_default().lines;
            counts.into_iter().for_each(|(line, count)| *lines.entry(line).or_default() += count);
        }
        let positions = map_offsets_to_source(sites.functions.iter().map(|site| site.offset).collect());
        for (site, position) in sites.functions.iter().zip(positions) {
            let Some(SourcePosition { file, line, column }) = position else { continue };
            let functions = &mut self.files.entry(file).or_default().functions;
            functions.entry((line, column)).or_insert_with(|| (site.name.clone(), 0)).1 += get_count(site.counter);
        }
        let positions = map_offsets_to_source(sites.branches.iter().map(|site| site.offset).collect());
        for (site, position) in sites.branches.iter().zip(positions) {
            let Some(SourcePosition { file, line, column }) = position else { continue };
            let count = get_count(site.counter).saturating_sub(site.subtracted_counter.map_or(0, get_count));
            let branches = &mut self.files.entry(file).or_default().branches;
            *branches.entry((line, column, site.outcome_index)).or_default() += count;
        }
    }

    /// Sums `get_ratio` over all files.
    pub fn get_total(&self, get_ratio: fn(&FileCoverage) -> Ratio) -> Ratio {
        self.files.values().map(get_ratio).sum()
    }

    /// Returns the ranges with the most lines first.
    pub fn list_unreached_ranges(&self) -> Vec<UnreachedRange<'_>> {
        let mut ranges = Vec::new();
        for (file, coverage) in &self.files {
            let lines: Vec<_> = coverage.lines.iter().map(|(line, count)| (*line, *count)).collect();
            for unreached in lines.split(|(_, count)| *count > 0).filter(|lines| !lines.is_empty()) {
                let (first_line, last_line) = (unreached[0].0, unreached[unreached.len() - 1].0);
                let names = coverage.enclosing_functions.range(first_line..=last_line).map(|(_, name)| &**name);
                let (line_count, function_names) = (unreached.len(), names.collect());
                ranges.push(UnreachedRange { file, first_line, last_line, line_count, function_names });
            }
        }
        ranges.sort_by_key(|range| Reverse(range.line_count));
        ranges
    }

    /// Reads one of `files`, decoded as the loader decodes it.
    pub fn read_source(file: &Path) -> std::io::Result<String> {
        read_text(file)
    }
}

fn is_package_source_file(root: &Path, file: &Path) -> bool {
    file.strip_prefix(root).is_ok_and(|relative_path| !is_in_node_modules(relative_path))
}

/// Converts byte `offsets` to lines and UTF-16 columns, both from 1. It reads `text` once, since a line may be a whole bundle.
pub(super) fn list_lines_and_columns(text: &str, offsets: &[u32]) -> Vec<(u32, u32)> {
    let line_starts = list_line_starts(text);
    let mut sorted_offsets: Vec<_> = offsets.iter().copied().zip(0..).collect();
    sorted_offsets.sort_unstable();
    let (mut positions, mut previous_offset, mut column) = (vec![(0, 0); offsets.len()], 0, 1);
    for (offset, index) in sorted_offsets {
        let line = line_starts.partition_point(|start| *start <= offset);
        if line_starts[line - 1] > previous_offset {
            (previous_offset, column) = (line_starts[line - 1], 1);
        }
        let offset = text.floor_char_boundary(offset as usize);
        column += text[previous_offset as usize..offset].encode_utf16().count() as u32;
        (previous_offset, positions[index]) = (offset as u32, (line as u32, column));
    }
    positions
}
