//! Generates the gRPC code with protox, so that building needs no `protoc`.

use std::path::PathBuf;

use protox::prost::Message;

const PUBLIC: [&str; 14] = [
    "gateraft/v1/access.proto",
    "gateraft/v1/admin.proto",
    "gateraft/v1/agent.proto",
    "gateraft/v1/approval.proto",
    "gateraft/v1/check.proto",
    "gateraft/v1/cluster.proto",
    "gateraft/v1/event.proto",
    "gateraft/v1/examination.proto",
    "gateraft/v1/issue.proto",
    "gateraft/v1/project.proto",
    "gateraft/v1/pull_request.proto",
    "gateraft/v1/report.proto",
    "gateraft/v1/task.proto",
    "gateraft/v1/worker.proto",
];
const PEER: &str = "gateraft/peer/v1/peer.proto";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=gateraft");
    let public = protox::compile(PUBLIC, ["."])?;
    let out_dir = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out_dir.join("descriptors.bin"), public.encode_to_vec())?;
    for files in [public, protox::compile([PEER], ["."])?] {
        let code = tonic_prost_build::configure().codec_path("crate::codec::Codec");
        // A session queues its messages in blocks, whose every place is as large as the largest kind.
        let code = code.boxed(".gateraft.v1.SessionResponse.message.assignment");
        let code = code.boxed(".gateraft.v1.SessionRequest.message.call");
        let code = code.boxed(".gateraft.v1.Read.subject.poll");
        let code = code.boxed(".gateraft.v1.Read.subject.issue_search");
        let code = code.boxed(".gateraft.v1.Read.subject.issue");
        let code = code.boxed(".gateraft.v1.Read.subject.examination");
        let code = code.boxed(".gateraft.v1.Read.subject.gate_trial");
        code.btree_map(".").bytes(".").build_transport(false).compile_fds(files)?;
    }
    Ok(())
}
