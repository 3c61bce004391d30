//! The signals of POSIX, with Linux's numbers.

const SIGNAL_NAMES: [&str; 31] = [
    "SIGHUP",
    "SIGINT",
    "SIGQUIT",
    "SIGILL",
    "SIGTRAP",
    "SIGABRT",
    "SIGBUS",
    "SIGFPE",
    "SIGKILL",
    "SIGUSR1",
    "SIGSEGV",
    "SIGUSR2",
    "SIGPIPE",
    "SIGALRM",
    "SIGTERM",
    "SIGSTKFLT",
    "SIGCHLD",
    "SIGCONT",
    "SIGSTOP",
    "SIGTSTP",
    "SIGTTIN",
    "SIGTTOU",
    "SIGURG",
    "SIGXCPU",
    "SIGXFSZ",
    "SIGVTALRM",
    "SIGPROF",
    "SIGWINCH",
    "SIGIO",
    "SIGPWR",
    "SIGSYS",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(u8);

/// What a signal does to a program that has no handler for it.
pub(super) enum Disposition {
    Terminate,
    Stop,
    Continue,
    Ignore,
}

impl Signal {
    pub const KILL: Self = Self(9);
    pub const TERM: Self = Self(15);
    pub const STOP: Self = Self(19);

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=SIGNAL_NAMES.len() as u8).map(Self)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|signal| signal.name() == name)
    }

    pub fn from_number(number: i32) -> Option<Self> {
        Self::all().find(|signal| signal.number() == number)
    }

    pub fn name(self) -> &'static str {
        SIGNAL_NAMES[usize::from(self.0) - 1]
    }

    pub fn number(self) -> i32 {
        self.0.into()
    }

    pub(super) fn disposition(self) -> Disposition {
        match self.name() {
            "SIGSTOP" | "SIGTSTP" | "SIGTTIN" | "SIGTTOU" => Disposition::Stop,
            "SIGCONT" => Disposition::Continue,
            "SIGCHLD" | "SIGURG" | "SIGWINCH" => Disposition::Ignore,
            _ => Disposition::Terminate,
        }
    }
}
