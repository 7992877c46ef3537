//! The record of the stand-in's exchanges, which `tests/external/openapi` checks.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::http::{Request, Response};

/// The variable that names the folder for the records. Without it, nothing is recorded.
const FOLDER_VARIABLE: &str = "GATERAFT_GITHUB_EXCHANGES";

/// One stand-in's file, which has a line of JSON for each exchange.
pub(super) struct Recording(Option<File>);

impl Recording {
    pub fn start() -> Self {
        Self(std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from).map(|folder| {
            fs::create_dir_all(&folder).unwrap();
            File::create_new(folder.join(format!("{:016x}.jsonl", rand::random::<u64>()))).unwrap()
        }))
    }

    pub fn add(&self, request: &Request, response: &Response) {
        let Some(mut file) = self.0.as_ref() else { return };
        let body = |text: &str| match text {
            "" => Value::Null,
            _ => serde_json::from_str(text).unwrap_or(text.into()),
        };
        let exchange = json!({
            "method": request.method,
            "path": request.path().trim_start_matches("/api/v3"),
            "query": request.query(),
            "request": body(&request.body),
            "status": response.status,
            "response": body(&response.body),
        });
        file.write_all(format!("{exchange}\n").as_bytes()).unwrap();
    }
}
