//! Parses YAML into a typed [`Scenario`] with source spans, and formats it as YAML.

mod codec;
mod emit;
mod error;
mod expect;
pub(crate) mod limits;
mod load;
mod paths;
mod program_names;
mod reader;
mod references;
mod rule;
mod script;
mod sessions;
mod setup;
mod span;
mod step;
mod suggest;
mod text;
mod tree;

pub(crate) use codec::{parse_duration, schema, to_yaml};
pub(crate) use emit::format_document;
pub use error::{Error, Problem};
pub use expect::*;
pub(crate) use load::{is_scenario_file, is_yaml, load_data, load_replacing, parse_data};
pub use load::{load, parse};
pub(crate) use paths::choose_output_path;
pub(crate) use program_names::{find_shell_text, list_program_names};
pub use rule::*;
pub use script::*;
pub use setup::*;
pub use span::*;
pub use step::*;
pub(crate) use suggest::suggest_name;
pub use text::*;
