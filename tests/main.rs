//! Tests of the `gateraft` binary, with real processes, real git and real disks.

mod access;
mod agents;
mod api;
mod backups;
mod bad_days;
mod bench;
mod commands;
mod disks;
mod distrust;
mod events;
mod gates;
mod harness;
mod leader_crash;
mod membership;
mod merging;
mod monitoring;
mod newcomer;
mod overload;
mod presets;
mod replicas;
mod repositories;
mod reviewers;
mod scanners;
mod team;
mod worker_crash;
mod workspaces;
