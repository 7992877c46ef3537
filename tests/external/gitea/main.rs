//! The forges' shared suite, against the real Gitea. `.ci/run` runs this and `cargo test` does not:
//! `tests/external/tools/install.sh && cargo test --workspace --test gitea`.

mod bed;
#[allow(dead_code, unused_imports)]
#[path = "../../harness/mod.rs"]
mod harness;
mod own;
#[path = "../../e2e/forges/shared/mod.rs"]
mod shared;
#[path = "../../e2e/forges/shop.rs"]
mod shop;

use gateraft_test_forges::gitea::{Gitea, Owner};

use crate::harness::Cluster;

/// The forge that `shop` and `shared` use.
type Bed = Gitea;

fn start_forge(_: &Cluster) -> Bed {
    Gitea::start(Owner::User)
}
