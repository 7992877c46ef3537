//! `gateraft cluster credentials`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use gateraft_proto::credentials::*;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use serde_json::json;

use crate::api::tokens::{OPERATOR, new_token};
use crate::command_line::Globals;
use crate::command_line::values::{DAY, replica_name};
use crate::files::read_text;
use crate::files::write::{write_privately, write_whole};

const LIFE_DAYS: u32 = 3_653;
const AUTHORITY_KEY_FILE: &str = "ca.key";
/// The mode of a file that holds no secret.
const PUBLIC: u32 = 0o666;

/// Make a cluster's certificates and first tokens; run again, it makes only what is missing
#[derive(clap::Args)]
#[command(after_help = "gateraft cluster credentials credentials")]
pub struct Args {
    dir: PathBuf,
    /// A worker to make a token for
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = replica_name)]
    worker: Vec<String>,
    /// A name or an IP address for the certificate, which only other gRPC clients need
    #[arg(long, value_name = "HOST,...", value_delimiter = ',')]
    host: Vec<String>,
    /// Replace the token `operator`, once the replicas restart with their new folder
    #[arg(long)]
    reset_operator: bool,
}

pub async fn run(args: Args, globals: &Globals) -> Result<()> {
    let Args { dir: top, worker: workers, host: hosts, reset_operator } = args;
    ensure!(!workers.iter().any(|name| name == OPERATOR), "a worker cannot be named {OPERATOR}");
    let (authority, replica) = (top.join("authority"), top.join("replica"));
    let issuer = open_authority(&authority, &replica)?;
    let trusted = fs::read(authority.join(AUTHORITY_FILE))?;
    let open = |folder: &Path| {
        fs::create_dir_all(folder)?;
        if is_missing_or_empty(&folder.join(AUTHORITY_FILE)) {
            write_whole(&folder.join(AUTHORITY_FILE), &trusted, PUBLIC)?;
        }
        anyhow::Ok(())
    };
    open(&replica)?;
    ensure!(
        read_text(&replica.join(AUTHORITY_FILE))?
            .contains(read_text(&authority.join(AUTHORITY_FILE))?.trim()),
        "the replicas do not trust the authority in {}; put the one that they use there",
        authority.display()
    );
    let mut made = Vec::new();
    if is_missing_or_empty(&replica.join(CERTIFICATE_FILE)) || !hosts.is_empty() {
        let names = [REPLICA_NAME.into()].into_iter().chain(hosts).collect();
        let (mut params, key) = (params("gateraft replica", names)?, KeyPair::generate()?);
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        params.use_authority_key_identifier_extension = true;
        write_privately(&replica.join(KEY_FILE), key.serialize_pem().as_bytes())?;
        let certificate = params.signed_by(&key, &issuer)?.pem();
        write_whole(&replica.join(CERTIFICATE_FILE), certificate.as_bytes(), PUBLIC)?;
        made.push("the replicas' certificate and its key".to_owned());
    }

    let list = replica.join(FIRST_TOKENS_FILE);
    let mut lines = if list.exists() { read_text(&list)? } else { String::new() };
    let of_workers = workers.iter().map(|name| (&**name, "worker", top.join("workers").join(name)));
    for (name, role, folder) in
        [(OPERATOR, "operator", top.join(OPERATOR))].into_iter().chain(of_workers)
    {
        // A listed token is kept even if its folder is gone. Its holder may have taken the folder,
        // and a new token would revoke theirs.
        let is_listed = lines.lines().any(|line| line.split(' ').next() == Some(name));
        if is_listed && !(reset_operator && name == OPERATOR) {
            continue;
        }
        let token = new_token();
        open(&folder)?;
        write_privately(&folder.join(TOKEN_FILE), format!("{token}\n").as_bytes())?;
        made.push(format!("the token {name}"));
        let line = format!("{name} {role} {}", hash(&token));
        let others = lines.lines().filter(|line| line.split(' ').next() != Some(name));
        lines = others.chain([&*line]).flat_map(|line| [line, "\n"]).collect();
    }
    write_whole(&list, lines.as_bytes(), PUBLIC)?;

    let text = format!(
        "Made: {1}.\n\
         Give each its own folder with --credentials:\n  \
         {0}/replica       every replica; one that runs reads it at its next start\n  \
         {0}/operator      you\n  \
         {0}/workers/NAME  that worker; `gateraft token create` makes more\n\
         Keep {0}/authority off the cluster's machines. Only this command needs it.",
        top.display(),
        if made.is_empty() { "nothing new".into() } else { made.join(", ") }
    );
    Ok(globals.format().print(&text, json!({"dir": top, "workers": workers}))?)
}

fn is_missing_or_empty(file: &Path) -> bool {
    !file.metadata().is_ok_and(|file| file.len() > 0)
}

fn open_authority(folder: &Path, replica: &Path) -> Result<Issuer<'static, KeyPair>> {
    let mut params = params("gateraft authority", Vec::new())?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key_file = folder.join(AUTHORITY_KEY_FILE);
    if !key_file.exists() {
        ensure!(
            !replica.join(AUTHORITY_FILE).exists(),
            "{} is missing; put it back, or make new credentials in another folder",
            key_file.display()
        );
        let key = KeyPair::generate()?;
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let certificate = params.self_signed(&key)?.pem();
        write_whole(&folder.join(AUTHORITY_FILE), certificate.as_bytes(), PUBLIC)?;
        write_privately(&key_file, key.serialize_pem().as_bytes())?;
    }
    let key = KeyPair::from_pem(&read_text(&key_file)?).map_err(in_file(&key_file))?;
    Ok(Issuer::new(params, key))
}

fn params(title: &str, names: Vec<String>) -> Result<CertificateParams> {
    let mut params =
        CertificateParams::new(names).context("--host takes DNS names and IP addresses")?;
    params.distinguished_name.push(DnType::CommonName, title);
    // The certificate is valid from yesterday, so that a machine whose clock is behind accepts it.
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = (SystemTime::now() + DAY * LIFE_DAYS).into();
    Ok(params)
}
