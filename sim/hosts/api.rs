//! One name of DSH's API across hosts: when it was removed, and what replaces it.

use std::fmt;

use super::{
    HostVersion,
    NameList::{self, Events, Exports, Members, Services, SessionEntries},
};

/// What to use in place of a removed name. The replacement of an event, service or entry type is its new name.
const API_REPLACEMENTS: &[(NameList, &str, &str)] = &[
    // 0.2.1
    (Events, "agent/session-start", "agent/created"),
    (Events, "credentials/updated", "credentials/reference-updated"),
    (Events, "settings/updated", "settings/document-updated"),
    (Events, "tools/code-dispatch-log", "tools/ptc-dispatch-log"),
    (Exports("dsh-llm"), "CallId", "ToolCallId"),
    (Members("ctx"), "agent", "the agent of the event, of `exec` or of `setup`"),
    (Members("jobs"), "onJobDone", "jobs.events.subscribe()"),
    (Members("jobs"), "onJobsChanged", "jobs.events.subscribe()"),
    (Members("session"), "events", "session.snapshotEvents()"),
    (Members("settings"), "get", "the plugin's own Config"),
    (Members("settings"), "register", "the plugin's own Config"),
    (Members("shell"), "run", "shell.execute()"),
    (Members("shell"), "start", "shell.execute()"),
    (Members("subagents"), "start", "subagents.startActivation()"),
    (Members("userQuestions"), "registerProvider", "a listener for user-questions/request"),
    (Services, "codeRuntime", "ptcRuntime"),
    // 0.2.3
    (Members("agents"), "roots", "agents.list()"),
    (Members("ctx"), "root", "ctx[Context.root]"),
    (Members("sessions"), "create", "agents.create()"),
    (Members("tools"), "schemas", "tools.getAll()"),
    (SessionEntries, "working-directory/change", "workspace-root/change"),
    // 0.3.0
    (Events, "environments/change", "exec-hosts/change"),
    (Members("exec"), "environment", "exec.host"),
    (Members("tools"), "setEnvironments", "tools.setHosts()"),
    (Members("workingDirectory"), "environment", "workingDirectory.host()"),
    (Services, "environments", "execHosts"),
    // 0.4.0
    (Events, "agent/request-error", "agent/request-finish"),
    (Members("agentLoop"), "create", "agents.create()"),
    (Members("agents"), "register", "agents.create()"),
    (Services, "timer", "std:timer"),
    // 0.4.1
    (Exports("cordis"), "CordisError", "FiberError"),
    (Exports("cordis"), "RegistryService", "ComponentRegistry"),
    (Members("agentPresets"), "recompose", "agentPresets.select()"),
];

/// The lists whose names have a prefix in the text of an [`Api`].
const API_NAME_PREFIXES: [(NameList, &str); 3] =
    [(Events, "the event "), (Services, "the service "), (SessionEntries, "the session entry ")];
const PACKAGE_SCOPE: &str = "@deepseek-ai/";

/// A name in one list of the catalogues. A trace has it as text, such as `tools.schemas` or `the event a/b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Api<'a> {
    pub list: NameList<'a>,
    pub name: &'a str,
}

impl<'a> Api<'a> {
    /// The inverse of `to_string`.
    pub fn parse(text: &'a str) -> Option<Self> {
        let prefixed_api =
            API_NAME_PREFIXES.iter().find_map(|&(list, prefix)| Some(Self { list, name: text.strip_prefix(prefix)? }));
        prefixed_api.or_else(|| {
            let (owner, name) = text.rsplit_once('.')?;
            Some(Self { list: owner.strip_prefix(PACKAGE_SCOPE).map_or(Members(owner), Exports), name })
        })
    }

    fn exists_on(self, host: HostVersion) -> bool {
        host.get_catalog().has(self.list, self.name)
    }

    pub fn find_first_host(self) -> Option<HostVersion> {
        HostVersion::ALL.into_iter().find(|&host| self.exists_on(host))
    }

    pub fn exists_on_any_host(self) -> bool {
        self.find_first_host().is_some()
    }

    /// Whether some hosts have it and others do not.
    pub fn varies_by_host(self) -> bool {
        self.exists_on_any_host() && !HostVersion::ALL.into_iter().all(|host| self.exists_on(host))
    }

    pub fn find_replacement(self) -> Option<&'static str> {
        API_REPLACEMENTS.iter().find(|(list, name, _)| (*list, *name) == (self.list, self.name)).map(|entry| entry.2)
    }

    /// The earlier name of this API.
    pub fn find_replaced_name(self) -> Option<&'static str> {
        API_REPLACEMENTS.iter().find(|(list, _, name)| (*list, *name) == (self.list, self.name)).map(|entry| entry.1)
    }

    /// The host that removed it, if that is `host` or an earlier one.
    fn find_removal(self, host: HostVersion) -> Option<HostVersion> {
        match (self.list, self.find_replacement()) {
            // DSH still reads an old entry type from stored logs, but writes only the new one.
            (SessionEntries, Some(name)) => {
                Api { list: SessionEntries, name }.find_first_host().filter(|&first| first <= host)
            }
            _ => host.get_catalog().find_removal(self.list, self.name),
        }
    }

    /// Such as `was removed in DSH 0.2.3; use tools.getAll()`. `None` unless `host` or an earlier one removed it.
    pub fn describe_removal(self, host: HostVersion) -> Option<String> {
        let advice = self.find_replacement().map(|replacement| format!("; use {replacement}"));
        Some(format!("was removed in DSH {}{}", self.find_removal(host)?, advice.unwrap_or_default()))
    }
}

impl fmt::Display for Api<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.list {
            Members(owner) => write!(f, "{owner}.")?,
            Exports(package) => write!(f, "{PACKAGE_SCOPE}{package}.")?,
            list => f.write_str(API_NAME_PREFIXES.iter().find(|entry| entry.0 == list).map_or("", |entry| entry.1))?,
        }
        f.write_str(self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_replacement_agrees_with_the_catalogues() {
        for &(list, name, replacement) in API_REPLACEMENTS {
            let api = Api { list, name };
            assert_eq!(Api::parse(&api.to_string()), Some(api));
            let removed_in = HostVersion::ALL.into_iter().find_map(|host| api.find_removal(host));
            let removed_in = removed_in.unwrap_or_else(|| panic!("no host removed {api}"));
            let new_api = match list {
                Members(_) if replacement.contains([' ', '[']) => continue,
                Members(_) => {
                    let mut path = replacement.trim_end_matches("()").split('.');
                    Api { list: Members(path.next().unwrap()), name: path.next().unwrap() }
                }
                _ => Api { list, name: replacement },
            };
            assert!(new_api.exists_on(removed_in), "{removed_in} lacks {new_api}");
        }
    }
}
