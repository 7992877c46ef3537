//! `gateraft cluster backup`.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use gateraft_node::backup::{Backup, START};
use gateraft_proto::v1::BackupRequest;
use serde_json::json;

use crate::command_line::Globals;
use crate::files::write::write_privately;

/// Write the whole state to a file, while the cluster runs
#[derive(clap::Args)]
#[command(after_help = "gateraft cluster backup monday.backup")]
pub struct Args {
    file: PathBuf,
}

pub async fn run(Args { file }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    if file.metadata().is_ok_and(|present| !present.is_file() || present.len() > 0) {
        let mut start = [0; START.len()];
        let is_backup =
            file.is_file() && File::open(&file)?.read_exact(&mut start).is_ok() && start == START;
        ensure!(is_backup, "{} exists and is no backup, so it is left as it is", file.display());
    }
    let (mut pieces, mut bytes) = (client.backup(BackupRequest {}).await?, Vec::new());
    let broken = |status: tonic::Status| {
        anyhow!("the backup broke off ({}); run the command again", status.message())
    };
    while let Some(piece) = pieces.message().await.map_err(broken)? {
        bytes.extend_from_slice(&piece.chunk);
    }
    let bytes = bytes::Bytes::from(bytes);
    let tasks =
        Backup::decode(bytes.clone()).context("what the cluster sent cannot be restored")?.tasks();
    write_privately(&file, &bytes)?;
    let text = format!(
        "{} holds {tasks} tasks in {}",
        file.display(),
        bytesize::ByteSize(bytes.len() as u64)
    );
    Ok(format.print(&text, json!({"file": file, "tasks": tasks, "bytes": bytes.len()}))?)
}
