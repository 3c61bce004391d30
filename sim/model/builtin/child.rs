//! Child process spawning and output collection, as in DSH.

use std::{cell::RefCell, rc::Rc};

use crate::{
    trace::{Attribution, Millis},
    world::{Channel, Command, Content, Env, HOST_PID, Process, ProcessEvent, SpawnError, SpawnOptions, World},
};

/// The delay between SIGTERM and SIGKILL.
pub const SHELL_GRACE_PERIOD: Millis = 3000;
pub const SHELL_OUTPUT_BYTES: usize = 64_000;
const SHELL_SPILL_BYTES: usize = 64 << 20;
const PLAIN_OUTPUT_ENV: [(&str, &str); 4] =
    [("NO_COLOR", "1"), ("TERM", "dumb"), ("PAGER", "cat"), ("GIT_PAGER", "cat")];

/// Returns the host's environment without `DSH_*` variables and names that may hold a secret.
pub fn build_scrubbed_env(world: &World) -> Env {
    let mut env = world.env.borrow().clone();
    env.retain(|name| {
        let name = name.to_uppercase();
        !name.starts_with("DSH_") && !["KEY", "PASSWORD", "SECRET", "TOKEN"].iter().any(|word| name.contains(word))
    });
    env
}

pub fn get_dsh_home(world: &World) -> String {
    let (env, paths) = (world.env.borrow(), &world.paths);
    let home = env.get("DSH_HOME").filter(|path| !super::is_blank(path)).unwrap_or("~/.dsh");
    match home.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\'])) {
        Some(rest) => paths.style.resolve(paths.home, &format!(".{rest}")),
        None => paths.style.resolve(paths.host, home),
    }
}

/// Collected output. Reads return the last `max_tail_bytes`; longer output is also written to a spill file.
pub struct OutputTail {
    channel: Channel,
    max_tail_bytes: usize,
    /// The maximum size of the spill file in bytes, or `None` for no spill file.
    spill_limit: Option<usize>,
    bytes: Vec<u8>,
    spill_path: Option<String>,
}

pub struct OutputTailRead {
    pub text: String,
    pub next_offset: usize,
    pub lossy: bool,
    pub spill_path: Option<String>,
}

impl OutputTail {
    pub fn new(channel: Channel, max_tail_bytes: usize, spill_limit: Option<usize>) -> Self {
        Self { channel, max_tail_bytes, spill_limit, bytes: Vec::new(), spill_path: None }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    /// Reads from byte `offset`. The spill file is written here, since only a reader learns its path.
    pub fn read_from(&mut self, world: &World, offset: usize) -> OutputTailRead {
        let (total, start) = (self.bytes.len(), self.bytes.len().saturating_sub(self.max_tail_bytes));
        let spill_path = (start > 0 && self.spill_limit.is_some_and(|limit| total <= limit)).then(|| {
            let path = self.spill_path.get_or_insert_with(|| {
                let (id, label) = (world.random.generate_uuid(), ["stdout", "stderr"][self.channel as usize]);
                let name = format!("dsh-subprocess-{HOST_PID}-1-{}-{label}.log", &id[24..]);
                world.paths.style.join(&[world.paths.temp, &format!("dsh-subprocess-{}", &id[..6]), &name])
            });
            world.files.put(path, Content::File(self.bytes.clone())).ok().map(|()| path.clone())
        });
        let text = String::from_utf8_lossy(&self.bytes[offset.clamp(start, total)..]).into();
        OutputTailRead { text, next_offset: total, lossy: offset < start, spill_path: spill_path.flatten() }
    }
}

pub struct ShellRequest<'a> {
    pub command: &'a str,
    pub cwd: &'a str,
    /// These override the scrubbed environment.
    pub variables: &'a [(String, String)],
    pub stdout_bytes: usize,
    pub attribution: Attribution,
}

/// A command as DSH's bash executor runs it.
pub struct ShellChild {
    pub process: Rc<Process>,
    tails: Rc<RefCell<[OutputTail; 2]>>,
}

impl ShellChild {
    pub fn start(world: &Rc<World>, request: ShellRequest) -> Result<Self, SpawnError> {
        let mut env = build_scrubbed_env(world);
        let variables = request.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        PLAIN_OUTPUT_ENV.into_iter().chain(variables).for_each(|(name, value)| env.set(name, value));
        let command = Command::Shell(request.command.into());
        let process =
            world.spawn(SpawnOptions { command, cwd: request.cwd.into(), env, attribution: request.attribution })?;
        let sizes = [(Channel::Stdout, request.stdout_bytes), (Channel::Stderr, SHELL_OUTPUT_BYTES)];
        let tails = Rc::new(RefCell::new(
            sizes.map(|(channel, max_tail_bytes)| OutputTail::new(channel, max_tail_bytes, Some(SHELL_SPILL_BYTES))),
        ));
        let sink = tails.clone();
        process.add_listener(move |process_event| {
            if let ProcessEvent::Data(channel, bytes) = process_event {
                sink.borrow_mut()[channel as usize].push(bytes);
            }
        });
        Ok(Self { process, tails })
    }

    pub fn read_from(&self, world: &World, channel: Channel, offset: usize) -> OutputTailRead {
        self.tails.borrow_mut()[channel as usize].read_from(world, offset)
    }
}
