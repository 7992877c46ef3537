//! `gateraft cluster restore`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gateraft_node::Member;
use gateraft_node::backup::Backup;
use serde_json::json;

use crate::command_line::Globals;
use crate::command_line::values::{reachable_address, replica_name};
use crate::output::terminal::{self, Format};

/// Make a new, paused cluster of one replica from a backup
#[derive(clap::Args)]
#[command(
    after_help = "gateraft cluster restore monday.backup --name n1 --data-dir n1 --advertise 10.0.0.1:7420"
)]
pub struct Args {
    file: PathBuf,
    #[command(flatten)]
    new: NewReplica,
}

#[derive(clap::Args)]
pub(super) struct NewReplica {
    /// The new replica's name
    #[arg(long, value_parser = replica_name)]
    name: String,
    /// Its data folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The address at which others will reach it
    #[arg(long, value_name = "HOST:PORT", value_parser = reachable_address)]
    advertise: String,
}

pub async fn run(Args { file, new }: Args, globals: &Globals) -> Result<()> {
    let backup = fs::read(&file).and_then(|bytes| Backup::decode(bytes.into()));
    let backup = backup.with_context(|| format!("cannot restore {}", file.display()))?;
    create_cluster(backup, new, globals.format()).await
}

/// Writes the data folder of a new cluster of one replica, and prints what to do next.
pub(super) async fn create_cluster(backup: Backup, new: NewReplica, format: Format) -> Result<()> {
    let NewReplica { name, data_dir, advertise } = new;
    let (tasks, time) = (backup.tasks(), terminal::time(backup.time()));
    backup.restore(&data_dir, Member { name: name.clone(), address: advertise.clone() }).await?;
    let text = format!(
        "{0} is a new cluster of one, with {tasks} tasks as of {time}. It is paused.\n\
         1. Stop every replica of the old cluster, for good.\n\
         2. gateraft serve --name {name} --data-dir {0} --advertise {advertise}   (and its --listen and --credentials)\n\
         3. Start the others with empty folders and --join {advertise}. From then on, give {name} --join too.\n\
         4. Revoke again any token that was revoked after that time, and close with `task done` what was merged.\n\
         5. gateraft cluster resume",
        data_dir.display()
    );
    Ok(format.print(&text, json!({"data_dir": data_dir, "tasks": tasks, "as_of": time}))?)
}
