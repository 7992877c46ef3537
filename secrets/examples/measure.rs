//! Measures the rules, for `benchmarks/secrets.sh`: `measure SEED RELEASES`.
//!
//! It prints a name, a tab and a figure on each line. Each alarm and each missed token goes to
//! standard error.

#[path = "../tests/samples/mod.rs"]
mod samples;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use gateraft_secrets::scan_change;
use rand::SeedableRng;
use rand::rngs::StdRng;
use samples::{fill, samples};
use walkdir::WalkDir;

/// How many tokens are made of each template in each place.
const ROUNDS: u64 = 10;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, seed, releases] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: measure SEED RELEASES".into());
    };
    let start = Instant::now();
    scan_change(b"", b"The first line");
    println!("first scan, ms\t{:.1}", start.elapsed().as_secs_f64() * 1000.0);
    recall_by_form(seed.parse()?);
    recall_by_place(seed.parse()?);
    for set in ["tuning", "held-out"] {
        alarms(set, &Path::new(releases).join(set))?;
    }
    Ok(())
}

/// The share of `true`, in per cent.
fn share(outcomes: &[bool]) -> f64 {
    100.0 * outcomes.iter().filter(|found| **found).count() as f64 / outcomes.len() as f64
}

fn recall_by_form(seed: u64) {
    let [mut providers, mut places]: [BTreeMap<_, Vec<_>>; 2] = Default::default();
    for sample in (0..ROUNDS).flat_map(|round| samples(seed.wrapping_add(round))) {
        let found = sample.is_found();
        providers.entry(sample.provider).or_default().push(found);
        places.entry(sample.place).or_default().push(found);
        if !found {
            eprintln!("missed\t{}\t{}", sample.provider, sample.place);
        }
    }
    for (place, outcomes) in &places {
        println!("% found: {place}\t{:.1}", share(outcomes));
    }
    let all: Vec<_> = places.into_values().flatten().collect();
    println!("% found of {} tokens\t{:.2}", all.len(), share(&all));
    let known = providers.values().filter(|outcomes| share(outcomes) >= 95.0).count();
    println!("providers at 95% or more, of {}\t{known}", providers.len());
}

/// Recall of secrets that have no form. It shows whether fewer alarms cost real findings.
fn recall_by_place(seed: u64) {
    let lines = [
        "API_KEY=@@",
        "password: \"@@\"",
        "{\"client_secret\": \"@@\"}",
        "accessToken = '@@'",
        "postgres://app:@@@db/shop",
        "Authorization: Bearer @@",
    ];
    let (mut rng, mut outcomes) = (StdRng::seed_from_u64(seed), Vec::new());
    for template in ["{a20}", "{a32}", "{l24}", "{h32}", "{h64}", "{u43}", "{g}"] {
        for line in lines.repeat(100) {
            let line = line.replacen("@@", &fill(template, &mut rng), 1);
            outcomes.push(!scan_change(b"", line.as_bytes()).is_empty());
        }
    }
    println!("% found of {} secrets with no form\t{:.1}", outcomes.len(), share(&outcomes));
}

/// Counts the alarms in each release of the set, as if a change added all its files.
fn alarms(set: &str, folder: &Path) -> Result<(), Box<dyn Error>> {
    let (mut total, mut keys, mut bytes, mut time) = (0, 0, 0, Duration::ZERO);
    for release in WalkDir::new(folder).min_depth(1).max_depth(1).sort_by_file_name() {
        let (release, mut count) = (release?, 0);
        for entry in WalkDir::new(release.path()).sort_by_file_name() {
            let entry = entry?;
            if !entry.file_type().is_file() {
                continue;
            }
            let (file, start) = (fs::read(entry.path())?, Instant::now());
            let found = scan_change(b"", &file);
            time += start.elapsed();
            bytes += file.len();
            count += found.len();
            for (line, kind) in found {
                keys += usize::from(kind == "a private key");
                eprintln!("alarm\t{}\t{line}\t{kind}", entry.path().display());
            }
        }
        println!("alarms: {}\t{count}", release.file_name().display());
        total += count;
    }
    let megabytes = bytes as f64 / 1e6;
    println!("{set}: all alarms\t{total}");
    println!("{set}: private keys among them\t{keys}");
    println!("{set}: MB/s over {megabytes:.0} MB\t{:.0}", megabytes / time.as_secs_f64());
    Ok(())
}
