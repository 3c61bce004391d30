//! The API catalogue of each host: the names that exist in its DSH. `extract/main.js` writes the files in `catalog/`.
//!
//! A file has a `[kind]` or `[kind owner]` heading for each list that differs from the previous host's, followed by
//! lines of removed (`-`) and added (`+`) names. A method is written `name()`, and an order `NAME=value`.

use std::sync::{LazyLock, OnceLock};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{CATALOG_FILES, HOST_COUNT, HostVersion};

/// One list of names in a catalogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameList<'a> {
    Services,
    /// The members of a service, or of `ctx`, `session`, `agent`, `handle` (of a subprocess), `assembly` or `exec`.
    Members(&'a str),
    Events,
    /// The types of the entries that DSH accepts in a session's log.
    SessionEntries,
    SectionOrders,
    ContextOrders,
    /// The tools that the enabled rows of the shipped bundles and of the `standard` preset may register.
    Tools,
    /// The row ids of the base, web and headless bundles.
    Rows,
    /// The row ids of the base bundle.
    BaseRows,
    /// DSH's packages and their exported subpaths, without `@deepseek-ai/`.
    Modules,
    /// The exports of a package, named without `@deepseek-ai/`. `name`, `inject`, `apply` and `Config` are omitted.
    Exports(&'a str),
}

impl<'a> NameList<'a> {
    fn get_heading(self) -> (&'a str, &'a str) {
        match self {
            Self::Services => ("services", ""),
            Self::Members(owner) => ("members", owner),
            Self::Events => ("events", ""),
            Self::SessionEntries => ("session-entries", ""),
            Self::SectionOrders => ("section-orders", ""),
            Self::ContextOrders => ("context-orders", ""),
            Self::Tools => ("tools", ""),
            Self::Rows => ("rows", ""),
            Self::BaseRows => ("base-rows", ""),
            Self::Modules => ("modules", ""),
            Self::Exports(package) => ("exports", package),
        }
    }
}

/// For each host that has a name, the text that follows the name: `()`, `=value` or nothing.
type SuffixesByHost = [Option<&'static str>; HOST_COUNT];
type SuffixesByName = IndexMap<&'static str, SuffixesByHost, FxBuildHasher>;

#[derive(Default)]
struct CatalogSection {
    /// The lines under this heading in each host's file.
    changes: [&'static str; HOST_COUNT],
    names: OnceLock<SuffixesByName>,
}

static CATALOG_SECTIONS: LazyLock<FxHashMap<(&str, &str), CatalogSection>> = LazyLock::new(|| {
    let mut sections = FxHashMap::<_, CatalogSection>::default();
    for (host_index, file) in CATALOG_FILES.iter().enumerate() {
        for (heading, changes) in file.split('[').filter_map(|section| section.split_once(']')) {
            sections.entry(heading.split_once(' ').unwrap_or((heading, ""))).or_default().changes[host_index] = changes;
        }
    }
    sections
});

impl CatalogSection {
    fn parse_names(&self) -> SuffixesByName {
        let mut names = SuffixesByName::default();
        for (host_index, changes) in self.changes.iter().enumerate() {
            for (sign, words) in changes.lines().filter_map(|line| line.split_once(' ')) {
                for word in words.split(' ') {
                    let (name, suffix) = word.split_at(word.find(['(', '=']).unwrap_or(word.len()));
                    names.entry(name).or_default()[host_index..].fill((sign == "+").then_some(suffix));
                }
            }
        }
        names
    }
}

/// The names that any host has in `list`.
fn find_names(list: NameList<'_>) -> Option<&SuffixesByName> {
    let sections: &FxHashMap<(&str, &str), CatalogSection> = &CATALOG_SECTIONS;
    let section = sections.get(&list.get_heading())?;
    Some(section.names.get_or_init(|| section.parse_names()))
}

fn get_suffixes(list: NameList, name: &str) -> SuffixesByHost {
    find_names(list).and_then(|names| names.get(name).copied()).unwrap_or_default()
}

/// The API of one host. A list is parsed when it is first queried.
#[derive(Clone, Copy, Debug)]
pub struct Catalog(pub(super) HostVersion);

impl Catalog {
    /// Every argument of [`NameList::Members`] that some host has.
    pub fn list_member_owners() -> Vec<&'static str> {
        CATALOG_SECTIONS.keys().filter(|(kind, _)| *kind == "members").map(|(_, owner)| *owner).collect()
    }

    fn find_suffix(self, list: NameList, name: &str) -> Option<&'static str> {
        get_suffixes(list, name)[self.0 as usize]
    }

    pub fn has(self, list: NameList, name: &str) -> bool {
        self.find_suffix(list, name).is_some()
    }

    pub fn is_method(self, owner: &str, member: &str) -> bool {
        self.find_suffix(NameList::Members(owner), member) == Some("()")
    }

    /// The value of `name` in [`NameList::SectionOrders`] or [`NameList::ContextOrders`].
    pub fn get_order(self, list: NameList, name: &str) -> Option<f64> {
        self.find_suffix(list, name)?.strip_prefix('=')?.parse().ok()
    }

    pub fn list_names(self, list: NameList) -> Vec<&'static str> {
        self.filter_names(list, |suffix| suffix.is_some())
    }

    /// The names that only other hosts have, earlier or later.
    pub fn list_absent_names(self, list: NameList) -> Vec<&'static str> {
        self.filter_names(list, |suffix| suffix.is_none())
    }

    fn filter_names(self, list: NameList, is_selected: fn(Option<&str>) -> bool) -> Vec<&'static str> {
        let names = find_names(list).into_iter().flatten();
        names.filter(|(_, suffixes)| is_selected(suffixes[self.0 as usize])).map(|(name, _)| *name).collect()
    }

    /// The host that removed `name`, if an earlier host had it and this one does not.
    pub fn find_removal(self, list: NameList, name: &str) -> Option<HostVersion> {
        let last_index = get_suffixes(list, name)[..=self.0 as usize].iter().rposition(Option::is_some)?;
        (last_index < self.0 as usize).then(|| HostVersion::ALL[last_index + 1])
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{HostVersion::*, NameList::*, *};

    #[rstest]
    #[case(Members("tools"), "schemas", V021, None)]
    #[case(Members("tools"), "schemas", V040, Some(V023))]
    #[case(Members("tools"), "getAll", Rc8, None)]
    #[case(Members("session"), "events", V041, Some(V021))]
    #[case(Services, "timer", V040, Some(V040))]
    #[case(Events, "agent/session-start", V021, Some(V021))]
    #[case(Events, "no/such-event", V041, None)]
    fn a_removal_is_the_first_host_without_the_name(
        #[case] list: NameList<'static>,
        #[case] name: &str,
        #[case] host: HostVersion,
        #[case] expected: Option<HostVersion>,
    ) {
        assert_eq!(host.get_catalog().find_removal(list, name), expected);
    }

    #[test]
    fn a_host_inherits_what_it_does_not_change() {
        assert_eq!(Rc8.get_catalog().get_order(SectionOrders, "TOOL_JOBS"), None);
        for host in HostVersion::ALL {
            let catalog = host.get_catalog();
            assert!(catalog.is_method("tools", "register") && catalog.has(Exports("dsh-tools"), "defineTool"));
            assert_eq!(catalog.has(Tools, "apply_patch"), host >= V023);
            assert_eq!(catalog.get_order(SectionOrders, "TOOL_JOBS").is_some(), host >= V021);
        }
    }
}
