//! Tests of the `gateraft` binary, with real processes, real git and real disks.

mod checks;
mod cli;
mod cluster;
mod evidence;
mod forges;
#[path = "../harness/mod.rs"]
mod harness;
mod neighbours;
mod paid_work;
mod tasks;
mod upgrade;
mod worker;
