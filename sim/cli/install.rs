//! `dsh-sim install`.

use clap::Args;

use super::{CliResult, print_output};
use crate::{
    hosts::HostVersion,
    real::{self, ReleaseSpec},
    report,
};

#[derive(Args)]
pub(super) struct Arguments {
    /// A published version of @deepseek-ai/dsh, or a dist-tag, for `--dsh VERSION` [default: the pinned packages]
    #[arg(value_name = "VERSION", value_parser = str::parse::<ReleaseSpec>)]
    release: Option<ReleaseSpec>,
}

pub(super) fn execute(Arguments { release }: &Arguments) -> CliResult {
    let installed = match release {
        Some(release) => real::install_release(release),
        None => real::install().map(|(directory, is_new)| (HostVersion::REAL.get_tag(), directory, is_new)),
    };
    // As a `real::Error` it would exit with 3, "could not be checked", but this command checks nothing.
    let (version, directory, is_new) = installed.map_err(|error| error.to_string())?;
    let state = if is_new { "is now installed" } else { "is already installed" };
    let usage = if release.is_some() { format!("Use it with `--dsh {version}`.\n") } else { String::new() };
    print_output(&format!("DSH {version} {state} in {}\n{usage}", report::format_path(&directory)))
}
