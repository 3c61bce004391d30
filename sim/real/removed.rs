//! The names whose use the driver records as `removed_read`.

use serde_json::{Map, Value, json};

use crate::hosts::{Catalog, DshVersion, HostVersion, NameList};

/// For a modelled tag, these are the names that it has removed. For another version, they are all the names of the
/// hosts before it, and the driver finds out which of them the running DSH lacks.
pub(super) fn build_removal_candidates(version: DshVersion) -> Value {
    let host = HostVersion::find_latest_up_to(version);
    let is_modelled_version = host.is_some_and(|host| host.get_tag() == version);
    let list_removal_candidates = |list: NameList| {
        let Some(catalog) = host.map(HostVersion::get_catalog) else { return Vec::new() };
        let mut names = catalog.list_absent_names(list);
        names.retain(|name| catalog.find_removal(list, name).is_some());
        names.extend(if is_modelled_version { Vec::new() } else { catalog.list_names(list) });
        names
    };
    let members = Catalog::list_member_owners()
        .into_iter()
        .map(|owner| (owner, list_removal_candidates(NameList::Members(owner))));
    let members: Map<_, _> =
        members.filter(|(_, names)| !names.is_empty()).map(|(owner, names)| (owner.into(), json!(names))).collect();
    let [events, services] = [NameList::Events, NameList::Services].map(list_removal_candidates);
    json!({"isExact": is_modelled_version, "members": members, "events": events, "services": services})
}
