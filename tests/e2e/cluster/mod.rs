//! Replicas: their API, access, membership, storage and failures.

mod api;
mod auth;
mod backups;
mod disks;
mod events;
mod failover;
mod leader_crash;
mod local_token;
mod membership;
mod monitoring;
mod overload;
mod own_workers;
mod replica_failures;
