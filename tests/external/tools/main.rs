//! Real agents, scanners, bubblewrap and other programs. It needs root. `.ci/run` runs this and `cargo test` does not:
//! `tests/external/tools/install.sh && cargo test --test tools`.

mod acp;
mod agents;
#[allow(dead_code, unused_imports)]
#[path = "../../harness/mod.rs"]
mod harness;
mod operations;
mod package;
mod sandbox;
mod scanners;

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::*;
use serde_json::Value;

const KEY: &str = "a-key-for-this-test";

fn in_repository(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    path.canonicalize()
        .unwrap_or_else(|_| panic!("no {path:?}; run tests/external/tools/install.sh"))
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

fn python() -> PathBuf {
    in_repository("target/tools").join("python/bin/python")
}

/// An example as it stands, but for the project's name and its repository.
fn example(name: &str) -> String {
    let config = read(&format!("examples/{name}.toml"));
    // Without its `repo`, a project is on the test's repository.
    config.split_inclusive('\n').filter(|line| !line.starts_with("repo =")).collect()
}

impl Cluster {
    fn link_tools(&self) {
        fs::create_dir_all(self.path("bin")).unwrap();
        for tool in fs::read_dir(in_repository("target/tools/bin")).unwrap().map(Result::unwrap) {
            let program = tool.path().canonicalize().unwrap();
            symlink(program, self.path("bin").join(tool.file_name())).unwrap();
        }
    }

    /// Starts the scripted model, and a worker that has the tools and reaches only that model.
    fn with_model(replies: Value) -> (Self, Port) {
        Self::with_model_at("OPENAI_BASE_URL", &[], replies)
    }

    /// Like `with_model`, but the worker has these flags, and the model's address in this variable.
    fn with_model_at(variable: &str, flags: &[&str], replies: Value) -> (Self, Port) {
        let (mut cluster, port) = (Self::start(1), Port::claim());
        cluster.sandbox = None;
        cluster.link_tools();
        fs::write(cluster.path("replies"), replies.to_string()).unwrap();
        let mut server = Command::new(python());
        server
            .arg(in_repository("tests/external/tools/model_server.py"))
            .current_dir(cluster.path(""));
        server.args([port.address.split_once(':').unwrap().1, "replies", "requests", "refused"]);
        cluster
            .processes
            .insert("model".into(), Process::spawn(&mut server, cluster.path("model.log")));
        until("the model to listen", || TcpStream::connect(&port.address).is_ok());

        let (proxy, url) =
            (format!("http://{}", port.address), format!("http://{}/v1", port.address));
        let variables = [
            ("OPENAI_API_KEY", KEY),
            (variable, &url),
            ("HTTPS_PROXY", &proxy),
            ("NO_PROXY", "127.0.0.1"),
        ];
        cluster.spawn_worker("w1", flags, &variables.map(|(name, value)| (name, value.as_ref())));
        (cluster, port)
    }

    /// The other hosts that a tool has asked the proxy for.
    fn refused_hosts(&self) -> String {
        fs::read_to_string(self.path("refused")).unwrap()
    }

    /// The body of each request to the model.
    fn requests(&self) -> Vec<String> {
        let body = |line| {
            let request: Value = serde_json::from_str(line).unwrap();
            assert_eq!(request["key"], format!("Bearer {KEY}"));
            text(&request["body"]).into()
        };
        fs::read_to_string(self.path("requests")).unwrap().lines().map(body).collect()
    }
}

/// An edit in the format that aider asks its model for.
fn edit(file: &str, old: &str, new: &str) -> Value {
    let block = format!("{file}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n");
    serde_json::json!({ "text": block })
}
