//! Conversations with a scripted agent that has the habits of codex-acp or of Gemini CLI.

use futures::channel::mpsc::unbounded;
use futures::{SinkExt, StreamExt};
use gateraft_proto::v1::Price;
use serde_json::{Value, json};

use super::*;

#[derive(Default)]
struct Script {
    name: &'static str,
    /// If it has any, it opens no session until one is used.
    sign_ins: &'static [&'static str],
    /// Its variables, as `NAME=value`.
    given: Vec<&'static str>,
    model: Option<&'static str>,
    before_answer: Vec<Value>,
    /// Beside the reason for stopping.
    answer: Value,
    /// A second passes before each.
    after_answer: Vec<Value>,
}

struct Outcome {
    run: AgentRun,
    cost: Option<u64>,
    /// By method.
    requests: HashMap<String, Value>,
}

/// A token of input costs a millionth of a dollar, and one of output a thousandth.
async fn play(script: Script) -> Outcome {
    let ((to_agent, mut inbox), (outbox, from_agent)) = (unbounded::<String>(), unbounded());
    let mut requests = HashMap::new();
    let send = |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        outbox.unbounded_send(Ok(message.to_string())).ok();
    };
    let tell = |update: &Value| {
        send(json!({"method": "session/update", "params": {"sessionId": "1", "update": update}}));
    };
    let agent = async {
        while let Some(line) = inbox.next().await {
            let request: Value = serde_json::from_str(&line).unwrap();
            let method = request["method"].as_str().unwrap();
            requests.insert(method.to_owned(), request["params"].clone());
            let answer = |result: Value| send(json!({"id": request["id"], "result": result}));
            match method {
                "initialize" => {
                    let methods = script.sign_ins.iter().map(|id| json!({"id": id, "name": id}));
                    let info = json!({"name": script.name, "version": "1"});
                    let methods = Vec::from_iter(methods);
                    answer(
                        json!({"protocolVersion": 1, "agentInfo": info, "authMethods": methods}),
                    );
                }
                "session/new"
                    if script.sign_ins.is_empty() || requests.contains_key("authenticate") =>
                {
                    answer(json!({"sessionId": "1", "models": {"currentModelId": "small"}}));
                }
                "session/new" => {
                    let error = json!({"code": -32000, "message": "Authentication required"});
                    send(json!({"id": request["id"], "error": error}));
                }
                "session/prompt" => {
                    script.before_answer.iter().for_each(tell);
                    let mut result = script.answer.clone();
                    result["stopReason"] = "end_turn".into();
                    answer(result);
                    for update in &script.after_answer {
                        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                        tell(update);
                    }
                }
                _ => answer(json!({})),
            }
        }
    };
    let price =
        Price { input_micros: 1_000_000, output_micros: 1_000_000_000, cached_input_micros: None };
    let tool =
        AgentTool { model: script.model.map(Into::into), price: Some(price), ..Default::default() };
    let given = script.given.iter().flat_map(|variable| variable.split_once('='));
    let given = given.map(|(name, value)| (name.into(), value.into())).collect();
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    let to_agent = to_agent.sink_map_err(io::Error::other);
    let client =
        converse(to_agent, from_agent, tool, "/w".into(), "Go.".into(), given, EventSender(sender));
    let run = tokio::join!(client, agent).0.unwrap();
    let costs = std::iter::from_fn(|| events.try_recv().ok()).filter_map(|event| match event {
        RunEvent::Cost(micros) => Some(micros),
        _ => None,
    });
    Outcome { run, cost: costs.max(), requests }
}

fn running(kind: &str) -> Value {
    json!({"sessionUpdate": "tool_call", "toolCallId": "1", "title": "Work", "kind": kind, "status": "in_progress"})
}

#[tokio::test]
async fn an_agent_that_asks_for_it_is_signed_in_with_a_key_that_it_was_given() {
    let (key, address) = ("OPENAI_API_KEY=key", "OPENAI_BASE_URL=http://127.0.0.1:1");
    let gateway =
        json!({"baseUrl": "http://127.0.0.1:1", "headers": {"Authorization": "Bearer key"}});
    for (name, sign_ins, given, expected) in [
        (
            "codex-acp",
            &["chat-gpt", "api-key"][..],
            vec![key],
            Some(json!({"methodId": "api-key"})),
        ),
        (
            "other",
            &["codex-api-key", "openai-api-key"],
            vec![key],
            Some(json!({"methodId": "openai-api-key"})),
        ),
        (
            "@a/codex-acp",
            &["api-key"],
            vec![key, address],
            Some(json!({"methodId": "gateway", "_meta": {"gateway": gateway}})),
        ),
        ("gemini-cli", &["oauth-personal", "gemini-api-key"], vec![key], None),
    ] {
        let Outcome { run, requests, .. } =
            play(Script { name, sign_ins, given, ..Script::default() }).await;

        assert_eq!(requests.get("authenticate"), expected.as_ref(), "{name}");
        let end = format!("{:?}", run.end);
        assert!(end.contains(expected.map_or("Authentication required", |_| "Finished")), "{end}");
    }
}

#[tokio::test]
async fn a_model_is_chosen_where_the_agent_offers_models_and_no_options() {
    let outcome = play(Script { model: Some("large"), ..Script::default() }).await;

    assert_eq!(
        outcome.requests["session/set_model"],
        json!({"sessionId": "1", "modelId": "large"})
    );
}

#[tokio::test]
async fn tokens_count_once_wherever_they_stand_and_a_part_is_not_taken_for_the_whole() {
    let usage = |total| json!({"usage": {"totalTokens": total, "inputTokens": 10, "outputTokens": 5, "thoughtTokens": 2}});
    let quota =
        json!({"_meta": {"quota": {"token_count": {"input_tokens": 10, "output_tokens": 5}}}});
    for (name, answer, cost, is_known) in [
        ("thoughts within output", usage(15), Some(5_010), true),
        ("thoughts apart", usage(17), Some(7_010), true),
        ("gemini-cli", quota, Some(5_010), true),
        ("codex-acp", usage(15), Some(5_010), false),
        ("silent", json!({}), None, false),
    ] {
        let before_answer = vec![running("execute")];
        let outcome = play(Script { name, answer, before_answer, ..Script::default() }).await;

        assert_eq!((outcome.cost, outcome.run.cost_is_known), (cost, is_known), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_subagent_is_waited_for_after_the_answer_but_not_a_command_or_a_forgotten_call() {
    let spent = json!({"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": {"amount": 2, "currency": "USD"}});
    let end =
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "completed"});
    for (kind, after_answer, cost) in [
        ("think", vec![spent.clone(), end], Some(2_000_000)),
        ("execute", vec![spent], None),
        ("think", vec![], None),
    ] {
        let before_answer = vec![running(kind)];
        let outcome = play(Script { before_answer, after_answer, ..Script::default() }).await;

        assert!(matches!(outcome.run.end, AgentEnd::Finished(_)), "{kind}");
        assert_eq!(outcome.cost, cost, "{kind}");
    }
}
