//! The real Gitea, on loopback. `tests/external/tools/install.sh` installs it.

mod actions;
mod client;
mod people;
mod server;
mod template;

use std::fs;
use std::sync::{Mutex, OnceLock};

use serde_json::Value;

use self::actions::Runner;
use self::client::Client;
use self::server::Server;
use crate::git::Checkout;
use crate::http::{Request, Response};
use crate::{Api, Fault};

/// What `acme` is.
#[derive(Clone, Copy, Debug)]
pub enum Owner {
    /// An account, and the people are the repository's collaborators.
    User,
    /// An organisation, and the people have their access through the teams `read`, `write` and
    /// `admin`.
    Organisation,
}

/// A Gitea for one test. It ends when it is dropped, or when the thread that started it ends.
pub struct Gitea {
    /// Declared first, so that the calls which it passes on fail at once when this is dropped.
    server: Server,
    api: Api,
    client: Client,
    checkout: Checkout,
    owner: Owner,
    /// The repository's present name under `acme`.
    repository: Mutex<String>,
    fork: OnceLock<()>,
    runner: OnceLock<Runner>,
}

impl Gitea {
    pub fn start(owner: Owner) -> Self {
        let template = template::folder(owner);
        let server = Server::prepare(Some(&template));
        server.start();
        let tokens = serde_json::from_slice(&fs::read(template.join(template::TOKENS)).unwrap());
        let (address, client) =
            (server.address(), Client { address: server.address(), tokens: tokens.unwrap() });
        let login = format!("echo username=bot; echo password={}", client.tokens["bot"]);
        let settings = format!("[credential \"http://{address}\"]\nhelper = \"!{login}; :\"\n");
        fs::write(server.path("bot.gitconfig"), settings).unwrap();
        Self {
            server,
            api: Api::start(move |request, fault| pass_on(&address, request, fault)),
            client,
            checkout: Checkout::new(),
            owner,
            repository: Mutex::new("shop".into()),
            fork: OnceLock::new(),
            runner: OnceLock::new(),
        }
    }

    /// Makes any call as `user`, to a path below `/api/v1/`. A `body` of null is not sent.
    pub fn send(&self, user: &str, method: &str, path: &str, body: &Value) -> Response {
        self.client.send(user, method, path, body)
    }

    fn full_name(&self) -> String {
        format!("acme/{}", self.repository.lock().unwrap())
    }

    /// Calls a path below the repository.
    fn try_call(
        &self,
        user: &str,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<Value, String> {
        let path = format!("repos/{}/{path}", self.full_name());
        self.client.try_call(user, method, path.trim_end_matches('/'), body)
    }

    #[track_caller]
    fn call(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        self.try_call(user, method, path, &body).unwrap()
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.call("bo", "GET", path, Value::Null)
    }

    /// Reads every page of a list. `path` ends in `?` or `&`.
    fn list(&self, path: &str) -> Vec<Value> {
        let pages = (1..).map(|page| self.get(&format!("{path}limit=50&page={page}")));
        let pages = pages.map(|page| page.as_array().cloned().unwrap_or_default());
        pages.take_while(|page| !page.is_empty()).flatten().collect()
    }
}

/// Passes a call on to Gitea at `address`. Links and redirects in the answer lead back to the proxy.
fn pass_on(address: &str, request: &Request, fault: Option<Fault>) -> Option<Response> {
    assert!(matches!(fault, None | Some(Fault::LostReply | Fault::Hang)), "Gitea has no {fault:?}");
    let mut passed = request.clone().with("host", address);
    passed.headers.remove("accept-encoding");
    let mut response = passed.send().ok()?;
    for value in response.headers.values_mut() {
        *value = value.replace(address, request.header("host"));
    }
    Some(response)
}
