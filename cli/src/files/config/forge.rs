//! The tables `[github]`, `[gitea]` and `[intake]`.

use std::time::Duration;

use gateraft_proto::v1 as pb;
use schemars::JsonSchema;
use serde::Deserialize;

use super::milliseconds;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Forge {
    /// OWNER/NAME.
    repository: String,
    /// For GitHub Enterprise Server, `https://HOST/api/v3`. For Gitea, `https://HOST/api/v1`, unless
    /// `repo` is an https address.
    api_url: Option<String>,
    /// The worker's variable that holds the token. Default: GITHUB_TOKEN or GITEA_TOKEN.
    token_env: Option<String>,
    /// The id of a GitHub App to log in as. `token_env` then holds its private key.
    app_id: Option<u64>,
    /// Default: squash.
    merge_method: Option<String>,
    /// Default: 30s.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    poll_interval: Option<Duration>,
    /// What a worker needs to talk to the forge.
    #[serde(default)]
    labels: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Intake {
    /// An issue becomes a task when someone with write access gives it this label.
    pub label: String,
}

impl Forge {
    pub fn into_request(self) -> pb::GitHub {
        let Self { repository, api_url, token_env, app_id, merge_method, poll_interval, labels } =
            self;
        let poll_interval_ms = poll_interval.map(milliseconds);
        let is_gitea = false;
        pb::GitHub {
            repository,
            api_url,
            token_env,
            merge_method,
            poll_interval_ms,
            labels,
            app_id,
            is_gitea,
        }
    }
}
