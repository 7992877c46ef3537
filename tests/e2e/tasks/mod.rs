//! A task's way from its submission to its merge.

mod agents;
mod backlog_under_crashes;
mod branch_on_branch;
mod checkouts;
mod editing;
mod gates;
mod merge_queue;
mod merging;
mod retry_and_pause;
mod stacks;

use crate::harness::Cluster;

fn files_on_main(cluster: &Cluster) -> String {
    cluster.repo.git(&["ls-tree", "-r", "--name-only", "main"]).replace('\n', " ")
}

fn commits_on_main(cluster: &Cluster) -> String {
    cluster.repo.git(&["rev-list", "--count", "main"])
}
