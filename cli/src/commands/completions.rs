//! `gateraft completions`.

use anyhow::Result;

use crate::command_line::{Globals, definition};
use crate::output::terminal;

/// Print the script that completes commands in a shell
#[derive(clap::Args)]
#[command(after_help = "gateraft completions bash")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub async fn run(Args { shell }: Args, _: &Globals) -> Result<()> {
    // The script goes to a buffer first, since clap_complete panics if it writes to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "gateraft", &mut script);
    Ok(terminal::print(&String::from_utf8(script)?)?)
}
