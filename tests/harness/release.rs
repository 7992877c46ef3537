//! Running the binary of a release in place of the one that was built with the tests.

use super::Cluster;
use super::process::THIS_BUILD;

impl Cluster {
    pub fn use_release(&mut self) {
        let path = std::env::var("GATERAFT_RELEASE").expect(
            "GATERAFT_RELEASE must hold the absolute path of a release's binary; see .ci/upgrade",
        );
        self.binary = std::fs::canonicalize(&path)
            .unwrap_or_else(|error| panic!("GATERAFT_RELEASE is {path}: {error}"));
    }

    pub fn use_this_build(&mut self) {
        self.binary = THIS_BUILD.into();
    }
}
