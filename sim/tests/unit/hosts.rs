//! The feature table, compared with `docs/hosts.md`.

use crate::hosts::{Feature, HostVersion};

const HOSTS_PAGE: &str = include_str!("../../../docs/hosts.md");

#[test]
fn each_feature_is_documented_with_its_hosts() {
    let is_undocumented = |feature: &&Feature| {
        let (since, until) = feature.get_bounds();
        let row = HOSTS_PAGE.lines().find(|line| line.starts_with(&format!("| `{feature:?}` |")));
        let cells: Vec<_> = row.unwrap_or_default().split('|').skip(2).take(2).map(str::trim).collect();
        cells != [since.name(), until.map_or("", HostVersion::name)]
    };
    assert_eq!(Feature::ALL.iter().filter(is_undocumented).collect::<Vec<_>>(), [] as [&Feature; 0]);
}
