//! The size limits of a scenario. `docs/scenarios.md` lists the same values.

use crate::trace::Millis;

const MIB: usize = 1 << 20;

/// The bytes of a scenario's file and its includes together.
pub const MAX_FILE_BYTES: usize = 64 * MIB;
/// How deep maps and lists may nest.
pub const MAX_NESTING: usize = 64;
/// Keys and values, counting each copy that an alias makes.
pub const MAX_VALUES: usize = 2_000_000;
/// Bytes of text, counting each copy that an alias or a `repeat` makes.
pub const MAX_TEXT_BYTES: usize = 256 * MIB;
/// The size of a real file that a run reads, through `from` or in a plugin's package.
pub const MAX_COPIED_BYTES: u64 = 256 * MIB as u64;
/// The length of a key of `files`.
pub const MAX_PATH_BYTES: usize = 4096;
pub const MAX_INCLUDES: usize = 100;
pub const MAX_STEPS: usize = 200_000;
pub const MAX_DURATION_MS: Millis = 30 * 24 * 3_600_000;
/// The maximum number of problems that are reported.
pub const MAX_PROBLEMS: usize = 100;

/// What a scenario has used of the limits that its files share.
#[derive(Default)]
pub(super) struct Budget {
    values: usize,
    text: usize,
}

impl Budget {
    pub fn consume_budget(&mut self, values: usize, text: usize) -> Result<(), String> {
        self.values += values;
        self.text = self.text.saturating_add(text);
        if self.values > MAX_VALUES {
            Err(format!("the scenario has more than the limit of {MAX_VALUES} keys and values, with aliases expanded"))
        } else if self.text > MAX_TEXT_BYTES {
            let limit = format_mebibytes(MAX_TEXT_BYTES);
            Err(format!("the scenario has more than the limit of {limit} of text, with aliases and repeats expanded"))
        } else {
            Ok(())
        }
    }
}

pub(super) fn format_mebibytes(bytes: usize) -> String {
    format!("{} MiB", bytes / MIB)
}
