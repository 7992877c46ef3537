//! The config that `gateraft init` writes, run by `gateraft dev` with each real toolchain.
//! `.ci/run` runs this and `cargo test` does not:
//! `tests/external/toolchains/install.sh && cargo test --workspace --test toolchains`.

mod cargo;
mod go;
#[allow(dead_code, unused_imports)]
#[path = "../../harness/mod.rs"]
mod harness;
mod make;
mod mirrors;
mod node;
mod python;
mod user;
