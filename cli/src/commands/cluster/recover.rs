//! `gateraft cluster recover`.

use std::path::PathBuf;

use anyhow::Result;
use gateraft_node::backup::Backup;

use super::restore::{NewReplica, create_cluster};
use crate::command_line::Globals;

/// The same from the data folder of a stopped replica, when the quorum is lost for good
#[derive(clap::Args)]
#[command(
    after_help = "gateraft cluster recover old-n1 --name n1 --data-dir n1 --advertise 10.0.0.1:7420"
)]
pub struct Args {
    surviving_dir: PathBuf,
    #[command(flatten)]
    new: NewReplica,
}

pub async fn run(Args { surviving_dir, new }: Args, globals: &Globals) -> Result<()> {
    create_cluster(Backup::of_folder(&surviving_dir).await?, new, globals.format()).await
}
