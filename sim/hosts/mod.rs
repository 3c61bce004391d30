//! The modelled DSH versions, and the one table of what differs between them.

mod api;
mod catalog;
mod compatibility;
mod exact;
pub mod libraries;
mod log_validator;
mod microtasks;
mod range;

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use api::Api;
pub use catalog::{Catalog, NameList};
pub use compatibility::{Exclusion, find_unmet_requirement};
pub use exact::{DshVersion, HostId};
pub use log_validator::{LogEntry, LogValidator};
pub use range::{HostRange, HostRangeError, is_admitted, select_modelled_hosts};

macro_rules! hosts {
    ($($host:ident $name:literal $tag:literal,)*) => {
        /// A DSH version that the simulator models.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        pub enum HostVersion {
            $(#[serde(rename = $name)] $host,)*
        }

        const HOST_COUNT: usize = [$($name,)*].len();

        /// The names of the hosts, oldest first.
        pub const HOST_NAMES: [&str; HOST_COUNT] = [$($name,)*];

        /// The DSH tag of each host.
        pub const KNOWN_RELEASE_TAGS: [&str; HOST_COUNT] = [$($tag,)*];

        /// What each host changes in the API catalogue of the host before it.
        static CATALOG_FILES: [&str; HOST_COUNT] = [$(include_str!(concat!("catalog/", $tag, ".txt")),)*];

        impl HostVersion {
            /// Every modelled host, oldest first.
            pub const ALL: [Self; HOST_COUNT] = [$(Self::$host,)*];
        }
    };
}

// The name of each host, and the DSH tag that it stands for.
hosts! {
    Rc8 "0.1.0-rc.8" "0.1.0-rc.8",
    V021 "0.2.1" "0.2.1-rc.5",
    V023 "0.2.3" "0.2.3-alpha.4",
    V030 "0.3.0" "0.3.0-rc.5",
    V040 "0.4.0" "0.4.0-rc.2",
    V041 "0.4.1" "0.4.1-alpha.2",
}

macro_rules! features {
    ($($feature:ident $since:ident..$($until:ident)?,)*) => {
        /// A named difference between hosts. `docs/hosts.md` describes each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature {
            $($feature,)*
        }

        impl Feature {
            pub const ALL: &[Self] = &[$(Self::$feature,)*];

            /// The first host that has it, and the first later host that does not.
            pub const fn get_bounds(self) -> (HostVersion, Option<HostVersion>) {
                match self {
                    $(Self::$feature => (HostVersion::$since, [$(HostVersion::$until)?].first().copied()),)*
                }
            }
        }
    };
}

// `since..` holds from that host on, and `since..until` ends before `until`.
features! {
    // Loading
    CompatibilityGate V021..,
    UniqueRowIds Rc8..V021,
    SchedulerSymbol Rc8..V023,
    CordisAliases V041..,

    // Cordis and services
    ProcessId Rc8..V021,
    IndexInjections V021..,
    ConnectionPeers V021..,
    UnavailableChannels V021..V023,
    RouteAuthorization V023..,
    ArchiveEvents V023..,
    DefaultAgentTeams V023..,
    WorkspaceEnvironments V040..,
    ReworkedServices V021..,
    BooleanPrepend Rc8..V040,
    AggregatedEmit V023..,
    RemovedListenerSkipped V023..,
    SingleNext V023..,
    FalseBails V041..,
    ContextRoot Rc8..V023,
    StickyFiberFailure V023..,
    DependentsUnloadFirst V023..,
    RawFiberConfig V023..,
    ServiceNamespaces V040..,
    FiberTasks V040..,
    ThenableFibers V041..,
    LiveFibers V041..,
    CalledApply V041..,
    ComponentRegistry V041..,
    ProjectionHandles V023..,
    FrozenProjections V030..,
    JobExitCode V023..,
    AttachedJobs V040..,
    ApprovalIntents V023..,
    QuestionDeadlines V030..,
    AgentPauses V040..,
    SandboxFollowsDirectory V023..,
    ProviderListing V023..,
    InstallVariables V023..,
    BatchDeletes V023..,
    SharedFileOperations V023..,
    FileCreateMode V041..,
    CompatibleVersions V023..,
    LargerImages V023..,
    CodedErrors V023..,
    InsertedRows V023..,
    StoredLocations V023..,

    // Agents, sessions and prompts
    SessionStartEvent Rc8..V021,
    ContextAgent Rc8..V021,
    SessionEvents Rc8..V021,
    AwaitedCreation V021..,
    WorkingDirectory V021..,
    NamedPromptOrders V021..,
    OptionalInterpolation V021..,
    LiveAssistantStream V021..,
    ToolRoleMessages V021..,
    PresetsMountAtLoad V021..,
    PresetSwitchNotifies V021..,
    ChildInheritsDirectory V021..,
    FixedStepTools V023..,
    DirectoryAccessEvent V023..,
    FixedModel V023..,
    SessionBeforeSetup V023..,
    NoTurnAfterDisposal V023..,
    StoreOnlyAppend V023..,
    SessionFormatV4 V021..,
    MessageSourceKinds V021..,
    ResultsSentFirst V021..,
    PersonaPrefix V021..,
    RefreshedContext V021..,
    ProjectedInbox V021..,
    ToolChangeMessages V021..,
    FailedStepResults V021..,
    SectionUpdates V023..,
    ContextReminder V023..,
    ReturnedClaims V023..,
    WorkspaceRootEntry V023..,
    RetriedToolArguments V023..,
    RecordedComposition V030..,
    RequestFinish V040..,
    EmptySessionCreation V040..,
    CanonicalDirectoryChange V040..,

    // Tools
    ReadBeforeWrite Rc8..V023,
    WorkingDirectoryTool V021..V023,
    CancelDecision V021..,
    ProjectedContent V021..,
    PtcWording V021..,
    TokenSpillLimit V021..,
    DenyUnknownTools V023..,
    ToolGuidance V023..,
    BatchExecutor V023..,
    ParallelSearch V023..,
    CanonicalPaths V021..,
    UniformUnreadError V021..,
    ExtendedLanguageHints V021..,
    ReworkedBash V021..,
    PromotionHint V021..V023,
    ApplyPatch V023..,
    CodedToolErrors V023..,
    ExecutionEnvironment V023..V030,
    ExecutionHost V030..,
    OptionalBashDescription V030..,
    PartialSearchResults V030..,
    ReadableNewFiles V040..,
    NestedMeta V021..,
    CodedDenials V023..,
    DefinitionOrigin V023..,
    PtcPreset V041..,
}

impl HostVersion {
    pub const NEWEST: Self = Self::ALL[HOST_COUNT - 1];

    /// The host whose packages are pinned, and which `dsh-sim install` installs by default.
    pub const REAL: Self = Self::Rc8;

    pub fn name(self) -> &'static str {
        HOST_NAMES[self as usize]
    }

    /// The DSH tag that this host stands for.
    pub fn get_tag(self) -> DshVersion {
        DshVersion(KNOWN_RELEASE_TAGS[self as usize])
    }

    /// The modelled host of the release line of `version`.
    pub fn find_for_version(version: DshVersion) -> Option<Self> {
        Self::ALL.into_iter().find(|host| host.get_tag().get_release_line() == version.get_release_line())
    }

    /// The newest host whose tag is not later than `version`.
    pub fn find_latest_up_to(version: DshVersion) -> Option<Self> {
        Self::ALL.into_iter().rfind(|host| host.get_tag().to_semver() <= version.to_semver())
    }

    pub fn get_catalog(self) -> Catalog {
        Catalog(self)
    }

    pub fn has(self, feature: Feature) -> bool {
        let (since, until) = feature.get_bounds();
        let has_feature = since <= self && until.is_none_or(|until| self < until);
        #[cfg(test)]
        let has_feature = has_feature != (tests::INVERTED_FEATURE.get() == Some(feature));
        has_feature
    }
}

impl fmt::Display for HostVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for HostVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|host| host.name() == text)
            .ok_or_else(|| format!("unknown host `{text}`; the hosts are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[cfg(test)]
pub mod tests {
    use std::cell::Cell;

    use super::Feature;

    thread_local! {
        pub(super) static INVERTED_FEATURE: Cell<Option<Feature>> = const { Cell::new(None) };
    }

    /// Makes every host report the opposite value of `feature` on this thread, while `body` runs.
    pub fn with_inverted_feature<T>(feature: Feature, body: impl FnOnce() -> T) -> T {
        INVERTED_FEATURE.set(Some(feature));
        let result = body();
        INVERTED_FEATURE.set(None);
        result
    }
}
