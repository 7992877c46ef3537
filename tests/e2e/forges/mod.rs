//! Pull requests, against the stand-in for GitHub. The target `gitea` runs `shared` against Gitea.

mod faults;
mod github;
mod shared;
mod shop;

use gateraft_test_forges::github::FakeGitHub;

use crate::harness::Cluster;

/// The forge that `shop` and `shared` use.
type Bed = FakeGitHub;

fn start_forge(cluster: &Cluster) -> Bed {
    FakeGitHub::start(cluster.repo.remote.clone())
}
