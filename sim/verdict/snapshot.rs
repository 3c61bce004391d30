//! One insta-format `.snap` file for each scenario, with a section for each distinct trace.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs, io,
    io::Write,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::{Detail, Finding, Status};
use crate::{hosts::HostVersion, scenario::Rule};

/// What to do about a snapshot that is missing or has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Fail, and write nothing.
    Compare,
    /// Fail, and write a `.snap.new`.
    Propose,
    /// Accept it, from each run that passed otherwise.
    Update,
    /// `Update` if there is no snapshot file, and otherwise `Propose`.
    UpdateUnseen,
}

impl Mode {
    /// Reads `INSTA_UPDATE` and `CI` as insta does. `update` is the option `--update`, which takes precedence.
    pub fn from_env(update: bool) -> Result<Self, String> {
        let is_ci =
            env::var("CI").map_or_else(|_| env::var("TF_BUILD").is_ok(), |ci| !matches!(&*ci, "" | "0" | "false"));
        Ok(match &*env::var("INSTA_UPDATE").unwrap_or_default() {
            _ if update => Self::Update,
            "" | "auto" if is_ci => Self::Compare,
            "" | "auto" | "new" => Self::Propose,
            "always" | "1" | "force" => Self::Update,
            "unseen" => Self::UpdateUnseen,
            "no" => Self::Compare,
            other => return Err(format!("INSTA_UPDATE is `{other}`; expected auto, always, new, unseen, no or force")),
        })
    }
}

/// Whether `INSTA_FORCE_PASS` is set, as by `cargo insta test`. A snapshot that differs then does not fail its run.
pub fn is_pass_forced() -> bool {
    env::var("INSTA_FORCE_PASS").is_ok_and(|value| value == "1")
}

/// One host's run of the scenario.
pub struct HostTrace<'a> {
    pub host: HostVersion,
    pub status: Status,
    /// The text of its trace.
    pub text: &'a str,
    /// Returns that text in format 1.
    pub get_format_1_text: &'a dyn Fn() -> String,
}

#[derive(Debug, Default)]
pub struct Review {
    pub findings: Vec<(HostVersion, Finding)>,
    pub notes: Vec<(HostVersion, String)>,
    /// The `.snap` that was updated, or the `.snap.new` that was proposed.
    pub written: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Section<'a> {
    text: &'a str,
    /// Format 1 lacks what plugins contribute: prompt text, tool definitions, file contents and requests.
    is_format_1: bool,
}

type Sections<'a> = BTreeMap<HostVersion, Section<'a>>;

const MISSING_SECTION_NOTE: &str =
    "the snapshot has no section for this host, so only expectations and rules were checked; `--update` adds it";
const FORMAT_1_NOTE: &str =
    "the snapshot has format 1, which lacks prompts, tool schemas, file contents and requests; `--update` migrates it";

/// `scenarios/a/b.yaml` has `snapshots/a/b.snap`. A file under no `scenarios` has a `snapshots` directory beside it.
pub fn get_snapshot_path(scenario: &Path) -> PathBuf {
    SnapshotDirectory::for_scenario_directory(scenario.parent().unwrap_or(scenario)).get_snapshot_path(scenario)
}

/// The snapshot directory of a scenario directory.
pub struct SnapshotDirectory {
    scenarios: PathBuf,
    pub snapshots: PathBuf,
    /// It also holds those of a `scenarios` directory within that one.
    is_shared: bool,
}

impl SnapshotDirectory {
    pub fn for_scenario_directory(directory: &Path) -> Self {
        let directory = std::path::absolute(Path::new(".").join(directory)).unwrap_or_else(|_| directory.to_owned());
        let scenarios = match directory.components().any(|part| part.as_os_str() == "..") {
            true => directory.canonicalize().unwrap_or(directory),
            false => directory,
        };
        let mut repository_ancestors = scenarios.ancestors().take_while(|ancestor| !ancestor.join(".git").exists());
        let relative_directory = repository_ancestors.find(|ancestor| ancestor.ends_with("scenarios")).map(|root| {
            root.with_file_name("snapshots").join(scenarios.strip_prefix(root).expect("it is an ancestor"))
        });
        let is_shared_directory = relative_directory.is_none();
        Self {
            snapshots: relative_directory.unwrap_or_else(|| scenarios.join("snapshots")),
            scenarios,
            is_shared: is_shared_directory,
        }
    }

    /// Of scenarios that would share a snapshot, all but one add to its name.
    pub fn get_snapshot_path(&self, scenario: &Path) -> PathBuf {
        let stem = scenario.file_stem().unwrap_or_default();
        let has_same_stem = |directory: &Path, extension| directory.join(append_suffix(stem, extension)).is_file();
        let mut name = match scenario.extension().and_then(|extension| extension.to_str()) {
            Some("yaml") => stem.to_owned(),
            Some("yml") if !has_same_stem(&self.scenarios, ".yaml") => stem.to_owned(),
            _ => append_suffix(scenario.file_name().unwrap_or_default(), "~"),
        };
        let exists_in_scenarios_directory = |extension| has_same_stem(&self.scenarios.join("scenarios"), extension);
        if self.is_shared && [".yaml", ".yml"].into_iter().any(exists_in_scenarios_directory) {
            name.push("~top");
        }
        self.snapshots.join(append_suffix(name, ".snap"))
    }
}

fn append_suffix(name: impl Into<OsString>, suffix: &str) -> OsString {
    let mut name = name.into();
    name.push(suffix);
    name
}

/// Compares `runs` with the scenario's snapshot. Sections of `hosts` that did not run are preserved.
pub fn review_snapshot(
    scenario: &Path,
    hosts: &[HostVersion],
    runs: &[HostTrace<'_>],
    mode: Mode,
) -> io::Result<Review> {
    // Concurrent updates for different hosts must not overwrite each other. A lock on Windows would block readers.
    let _lock = fs::File::open(scenario).ok().filter(|file| cfg!(unix) && mode != Mode::Compare && file.lock().is_ok());
    let path = get_snapshot_path(scenario);
    let stored = read_snapshot(&path)?;
    let old = parse_sections(stored.as_deref().unwrap_or(""));
    let is_update = mode == Mode::Update || (mode == Mode::UpdateUnseen && stored.is_none());

    // An unsupported run was cut short, and a failed one is nothing to accept.
    let is_reviewable = |run: &&HostTrace| run.status == Status::Passed || (run.status == Status::Failed && !is_update);
    let runs: Vec<&HostTrace> = runs.iter().filter(is_reviewable).collect();
    let Some(first) = runs.first() else { return Ok(Review::default()) };
    let (mut review, mut new) = (Review::default(), old.clone());
    new.retain(|host, _| hosts.contains(host));
    for run in &runs {
        if is_update || review.compare_section(run, &old) {
            new.insert(run.host, Section { text: run.text.trim_end(), is_format_1: false });
        }
    }
    for (host, section) in old.iter().filter(|(host, _)| !is_update && !hosts.contains(host)) {
        let title = format!("the snapshot has a section for {host}, which the scenario no longer lists");
        review.findings.push((first.host, build_diff_finding(title, section.text, "")));
    }
    if is_update && new != old {
        write_atomically(&path, &render_snapshot(scenario, &path, &new))?;
        review.written = Some(path.clone());
    }
    if mode == Mode::Compare {
        return Ok(review);
    }

    // What an earlier run proposed for the other hosts still awaits its review.
    let pending_snapshot_path = PathBuf::from(append_suffix(&path, ".new"));
    let pending_snapshot = read_snapshot(&pending_snapshot_path).unwrap_or_default();
    let mut pending = parse_sections(pending_snapshot.as_deref().unwrap_or(""));
    pending.retain(|host, _| hosts.contains(host) && runs.iter().all(|run| run.host != *host));
    let pending: Sections = new.clone().into_iter().chain(pending).collect();
    if pending != *if is_update { &new } else { &old } {
        match write_atomically(&pending_snapshot_path, &render_snapshot(scenario, &path, &pending)) {
            Ok(()) => {
                review.written = review.written.or((!review.findings.is_empty()).then_some(pending_snapshot_path))
            }
            Err(error) => review.notes.push((first.host, format!("cannot write the proposed snapshot {error}"))),
        }
    } else if pending_snapshot.is_some()
        && let Err(error) = fs::remove_file(&pending_snapshot_path)
        && error.kind() != io::ErrorKind::NotFound
    {
        review.notes.push((first.host, format!("cannot remove {}", add_path_context(&pending_snapshot_path, error))));
    }
    Ok(review)
}

impl Review {
    /// Compares `run` with its section in `stored`, and returns whether that gave a finding.
    fn compare_section(&mut self, run: &HostTrace, stored: &Sections) -> bool {
        let section = stored.get(&run.host);
        if section.is_none() && !stored.is_empty() {
            self.notes.push((run.host, MISSING_SECTION_NOTE.into()));
            return false;
        }
        let format_1_text = section.filter(|section| section.is_format_1).map(|_| (run.get_format_1_text)());
        let (old, new) = (section.map(|section| section.text), format_1_text.as_deref().unwrap_or(run.text).trim_end());
        if old != Some(new) {
            self.findings.push((run.host, build_mismatch_finding(old, new)));
        } else if format_1_text.is_some() {
            self.notes.push((run.host, FORMAT_1_NOTE.into()));
        }
        old != Some(new)
    }
}

fn build_mismatch_finding(old: Option<&str>, new: &str) -> Finding {
    let title =
        if old.is_some() { "the trace differs from its snapshot" } else { "there is no snapshot of this run yet" };
    build_diff_finding(title.to_owned(), old.unwrap_or(""), new.trim_end())
}

fn build_diff_finding(title: String, old: &str, new: &str) -> Finding {
    let lines = |text: &str| if text.is_empty() { String::new() } else { format!("{text}\n") };
    Finding { detail: Detail::Diff { old: lines(old), new: lines(new) }, ..Finding::new(Rule::Snapshot, title) }
}

const SECTION_HEADING_PREFIX: &str = "\n## ";
/// It is nested under `info`, the only key for custom data that `cargo insta review` preserves.
const FORMAT_2_METADATA: &str = "format: 2";
/// Ends the heading of a section that has not been migrated, in a file of format 2.
const FORMAT_1_SUFFIX: &str = " (format 1)";

/// No line of a trace starts like a heading. Whatever precedes the first one is insta's metadata.
fn parse_sections(file: &str) -> Sections<'_> {
    let mut sections = Sections::new();
    let mut headings = memmem::find_iter(file.as_bytes(), SECTION_HEADING_PREFIX).peekable();
    let metadata = &file[..*headings.peek().unwrap_or(&0)];
    let is_format_2 = metadata.lines().any(|line| line.trim() == FORMAT_2_METADATA);
    while let Some(start) = headings.next() {
        let section = &file[start + SECTION_HEADING_PREFIX.len()..*headings.peek().unwrap_or(&file.len())];
        let (heading, text) = section.split_once('\n').unwrap_or((section, ""));
        let unmigrated_hosts = heading.strip_suffix(FORMAT_1_SUFFIX);
        let section = Section { text: text.trim_end(), is_format_1: !is_format_2 || unmigrated_hosts.is_some() };
        let hosts = unmigrated_hosts.unwrap_or(heading).split(',');
        sections.extend(hosts.filter_map(|host| Some((host.trim().parse().ok()?, section))));
    }
    sections
}

fn render_snapshot(scenario: &Path, snapshot: &Path, sections: &Sections) -> String {
    let mut hosts_by_section: IndexMap<Section, Vec<&str>> = IndexMap::new();
    for (host, section) in sections {
        hosts_by_section.entry(*section).or_default().push(host.name());
    }
    let body = hosts_by_section.iter().map(|(Section { text, is_format_1 }, hosts)| {
        format!(
            "{SECTION_HEADING_PREFIX}{}{}\n{text}",
            hosts.join(", "),
            if *is_format_1 { FORMAT_1_SUFFIX } else { "" }
        )
    });
    let (source, body) = (format_source_path(scenario, snapshot), body.collect::<Vec<_>>().join("\n"));
    format!("---\nsource: {source}\ninfo:\n  {FORMAT_2_METADATA}\n---{body}\n")
}

/// The scenario's path from the directory that holds `snapshots`, as YAML.
fn format_source_path(scenario: &Path, snapshot: &Path) -> String {
    let scenario = std::path::absolute(scenario).unwrap_or_else(|_| scenario.to_owned());
    let shared = scenario.iter().zip(snapshot).take_while(|(a, b)| a == b).count();
    let path = scenario.iter().skip(shared).map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    if is_plain { path } else { serde_json::Value::String(path).to_string() }
}

fn add_path_context(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// The file with Unix line ends, whatever Git made of them.
fn read_snapshot(path: &Path) -> io::Result<Option<String>> {
    match fs::read(path) {
        Ok(bytes) => {
            let text = encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0;
            Ok(Some(if text.contains('\r') { text.replace("\r\n", "\n") } else { text.into_owned() }))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(add_path_context(path, error)),
    }
}

/// Writes a temporary file and renames it to `path`, so that an interrupted run leaves no partial file.
fn write_atomically(path: &Path, text: &str) -> io::Result<()> {
    let directory = path.parent().expect("a snapshot path has a parent");
    let attempt = || {
        fs::create_dir_all(directory)?;
        // Not tempfile's own opener, which would make the snapshot private.
        let mut temp_file = tempfile::Builder::new().make_in(directory, |temp_file| fs::File::create_new(temp_file))?;
        temp_file.write_all(text.as_bytes())?;
        temp_file.persist(path)?;
        Ok(())
    };
    attempt().map_err(|error| add_path_context(path, error))
}
