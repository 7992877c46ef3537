//! Opening a session: the greeting, signing in, and the choice of model.

use std::path::Path;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Agent, Error, ErrorCode, Result, UntypedMessage};
use serde_json::{Value, json};

use crate::agents::settings::Environment;

const AUTH_REQUIRED: i32 = -32000;

pub(super) struct Opened {
    pub id: SessionId,
    /// Whether the agent is codex-acp, which signs in and counts tokens in a way of its own.
    pub is_codex: bool,
}

/// Opens a session in the checkout. `environment` holds the agent's variables.
pub(super) async fn open(
    agent: &ConnectionTo<Agent>,
    checkout: &Path,
    model: Option<&str>,
    environment: &Environment,
) -> Result<Opened> {
    let hello =
        agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
    if hello.protocol_version != ProtocolVersion::V1 {
        return Err(refusal("it does not speak version 1 of the protocol"));
    }
    let is_codex = hello.agent_info.is_some_and(|info| info.name.ends_with("codex-acp"));
    // The typed answer would drop `models`.
    let new_session = || call(agent, "session/new", json!(NewSessionRequest::new(checkout)));
    let answer = match new_session().await {
        Err(error) if i32::from(error.code) == AUTH_REQUIRED => {
            let request = sign_in(&hello.auth_methods, is_codex, environment).ok_or(error)?;
            call(agent, "authenticate", request).await?;
            new_session().await?
        }
        answer => answer?,
    };
    let has_models = answer["models"].is_object();
    let NewSessionResponse { session_id: id, config_options, .. } = serde_json::from_value(answer)
        .map_err(|error| refusal(&format!("its new session cannot be read: {error}")))?;
    let mut options = config_options.into_iter().flatten();
    match (model, options.find(|o| o.category == Some(SessionConfigOptionCategory::Model))) {
        (None, _) => {}
        (Some(model), Some(option)) => {
            let value = SessionConfigValueId::new(model.to_owned());
            let request = SetSessionConfigOptionRequest::new(id.clone(), option.id, value);
            agent.send_request(request).block_task().await?;
        }
        // Gemini CLI has this older way.
        (Some(model), None) if has_models => {
            call(agent, "session/set_model", json!({"sessionId": id, "modelId": model})).await?;
        }
        (Some(_), None) => return Err(refusal("it offers no choice of model; use `args`")),
    }
    Ok(Opened { id, is_codex })
}

/// The request that signs the agent in with a key from its variables. Any other way to sign in
/// needs a person.
fn sign_in(methods: &[AuthMethod], is_codex: bool, environment: &Environment) -> Option<Value> {
    let key = environment.get("CODEX_API_KEY").or(environment.get("OPENAI_API_KEY"));
    if let (true, Some(key), Some(address)) = (is_codex, key, environment.get("OPENAI_BASE_URL")) {
        // With the usual method, Codex would send the gateway's key to its default address.
        let headers = json!({"Authorization": format!("Bearer {key}")});
        let gateway = json!({"baseUrl": address, "headers": headers});
        return Some(json!({"methodId": "gateway", "_meta": {"gateway": gateway}}));
    }
    let ids = methods.iter().map(|method| method.id().to_string());
    // A method such as `gemini-api-key` is named after its variable, and `api-key` takes any.
    let mut usable = ids.filter(|id| {
        let ending = id.to_uppercase().replace('-', "_");
        ending.ends_with("API_KEY") && environment.names().any(|name| name.ends_with(&ending))
    });
    usable.next().map(|id| json!({"methodId": id}))
}

async fn call(agent: &ConnectionTo<Agent>, method: &str, params: Value) -> Result<Value> {
    agent.send_request(UntypedMessage::new(method, params)?).block_task().await
}

fn refusal(cause: &str) -> Error {
    Error::new(ErrorCode::INVALID_REQUEST, cause)
}
