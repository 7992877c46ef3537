//! The client's side of the Agent Client Protocol, version 1: one session, with one prompt.
//!
//! It offers the agent no files and no terminal. The agent uses its own, so a sandbox covers them.

mod opening;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{
    Agent, Client, Error, Lines, Result, is_connection_terminated, is_incoming_transport_closed,
    on_receive_notification, on_receive_request,
};
use futures::{Sink, Stream, TryStreamExt};
use gateraft_proto::v1::AgentTool;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::{Environment, Event, Events, LINGER, allow_list, api_failure, micros};
use crate::{AgentEnd, AgentRun};

const MESSAGE_BYTES: usize = 1024 * 1024;

struct Session {
    tool: AgentTool,
    checkout: PathBuf,
    events: Events,
    heard: Mutex<Heard>,
    /// Woken by each update.
    news: Notify,
}

#[derive(Default)]
struct Heard {
    /// The calls that have not ended. A request for permission may name no more than an id.
    calls: HashMap<ToolCallId, ToolCallUpdateFields>,
    /// Its last message, which comes in pieces, and how much of that is in the log.
    message: String,
    logged: usize,
    is_message_over: bool,
    has_cost: bool,
    has_called_a_tool: bool,
    /// codex-acp gives the tokens of only its last call of the model.
    counts_last_call_only: bool,
}

/// `None` if the agent went away without an answer. `given` holds its variables.
pub(crate) async fn converse(
    to_agent: impl Sink<String, Error = io::Error> + Send + 'static,
    from_agent: impl Stream<Item = io::Result<String>> + Send + 'static,
    tool: AgentTool,
    checkout: PathBuf,
    prompt: String,
    given: Environment,
    events: Events,
) -> Option<AgentRun> {
    let session = Arc::new(Session {
        tool,
        checkout,
        events: events.clone(),
        heard: Mutex::default(),
        news: Notify::new(),
    });
    // Some agents print a banner where the protocol belongs.
    let from_agent = from_agent.try_filter(move |line| {
        let is_protocol = line.trim_start().starts_with('{');
        (!is_protocol).then(|| events.say(line));
        std::future::ready(is_protocol)
    });
    let (listener, doorkeeper) = (session.clone(), session.clone());
    let answer = Client
        .v1()
        .on_receive_notification(
            async move |note: SessionNotification, _| {
                listener.hear(note.update);
                listener.news.notify_one();
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest,
                        responder,
                        connection: ConnectionTo<Agent>| {
                let decision = doorkeeper.decide(request.tool_call);
                // Its other messages must be read meanwhile.
                connection.spawn(async move {
                    let outcome = choose(&request.options, decision.await.unwrap_or(false));
                    responder.respond(RequestPermissionResponse::new(outcome))
                })
            },
            on_receive_request!(),
        )
        .connect_with(Lines::new(to_agent, from_agent), async |agent| {
            session.ask(&agent, prompt, &given).await
        })
        .await;
    session.conclude(answer)
}

fn choose(options: &[PermissionOption], allowed: bool) -> RequestPermissionOutcome {
    use PermissionOptionKind::*;
    let kinds = if allowed { [AllowOnce, AllowAlways] } else { [RejectOnce, RejectAlways] };
    let chosen = kinds.iter().find_map(|kind| options.iter().find(|option| option.kind == *kind));
    chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    })
}

impl Session {
    async fn ask(
        &self,
        agent: &ConnectionTo<Agent>,
        prompt: String,
        given: &Environment,
    ) -> Result<PromptResponse> {
        let opened =
            opening::open(agent, &self.checkout, self.tool.model.as_deref(), given).await?;
        self.heard().counts_last_call_only = opened.is_codex;
        let prompt = vec![ContentBlock::Text(TextContent::new(prompt))];
        let response =
            agent.send_request(PromptRequest::new(opened.id, prompt)).block_task().await?;
        // An agent may also just forget to close a call, so silence ends the wait.
        while response.stop_reason == StopReason::EndTurn && self.heard().is_at_work() {
            if timeout(LINGER, self.news.notified()).await.is_err() {
                self.events
                    .say("the agent has answered and is silent, so its open calls are ended");
                break;
            }
        }
        Ok(response)
    }

    fn hear(&self, update: SessionUpdate) {
        let mut heard = self.heard();
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(text),
                ..
            }) => {
                if heard.is_message_over || heard.message.len() > MESSAGE_BYTES {
                    heard.end_message(&self.events);
                    (heard.message, heard.logged, heard.is_message_over) = Default::default();
                }
                heard.message += &text.text;
                // Only whole lines are logged, so that a secret is masked in one piece.
                if let Some(last) = text.text.rfind('\n') {
                    let end = heard.message.len() - text.text.len() + last + 1;
                    heard.log_up_to(end, &self.events);
                }
            }
            SessionUpdate::ToolCall(call) => drop(self.follow_call(&mut heard, call.into())),
            SessionUpdate::ToolCallUpdate(call) if heard.calls.contains_key(&call.tool_call_id) => {
                self.follow_call(&mut heard, call);
            }
            SessionUpdate::UsageUpdate(UsageUpdate { cost: Some(cost), .. }) => {
                let is_usd = cost.currency.eq_ignore_ascii_case("USD");
                heard.has_cost |= self.events.cost(micros(cost.amount).filter(|_| is_usd));
            }
            _ => {}
        }
    }

    /// Returns all that is known of the call.
    fn follow_call(&self, heard: &mut Heard, call: ToolCallUpdate) -> ToolCallUpdateFields {
        let (mut now, earlier) = (call.fields, heard.calls.remove(&call.tool_call_id));
        for content in now.content.take().into_iter().flatten() {
            if let ToolCallContent::Diff(diff) = content {
                now.locations.get_or_insert_default().push(ToolCallLocation::new(diff.path));
            }
        }
        now.raw_output = None;
        match earlier {
            Some(earlier) => {
                now.kind = now.kind.or(earlier.kind);
                now.status = now.status.or(earlier.status);
                now.title = now.title.or(earlier.title);
                now.locations = now.locations.or(earlier.locations);
                now.raw_input = now.raw_input.or(earlier.raw_input);
            }
            None => {
                heard.end_message(&self.events);
                self.events.say(format!("> {}", now.title.as_deref().unwrap_or("a tool")));
                self.events.send(Event::Iteration);
                heard.has_called_a_tool = true;
            }
        }
        if !matches!(now.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed)) {
            heard.calls.insert(call.tool_call_id, now.clone());
        }
        now
    }

    fn decide(&self, call: ToolCallUpdate) -> oneshot::Receiver<bool> {
        let call = self.follow_call(&mut self.heard(), call);
        let (answer, decision) = oneshot::channel();
        if allow_list::covers(&self.tool.allowed_tools, &call, &self.checkout) {
            answer.send(true).ok();
        } else {
            self.events.send(Event::Permission(allow_list::describe(&call), answer));
        }
        decision
    }

    fn conclude(&self, answer: Result<PromptResponse>) -> Option<AgentRun> {
        let mut heard = self.heard();
        heard.end_message(&self.events);
        let response = match answer {
            Ok(response) => response,
            Err(error)
                if is_incoming_transport_closed(&error) || is_connection_terminated(&error) =>
            {
                return None;
            }
            Err(Error { code, message, data, .. }) => {
                let data = data.map_or(String::new(), |data| format!(" {data}"));
                let end = api_failure(format!("code {}: {message}{data}", i32::from(code)));
                return Some(AgentRun { end, cost_is_known: heard.has_cost });
            }
        };
        let priced = usage::tokens(&response).and_then(|used| used.cost(self.tool.price));
        let is_whole = !(heard.counts_last_call_only && heard.has_called_a_tool);
        let cost_is_known = heard.has_cost || self.events.cost(priced) && is_whole;
        let end = match response.stop_reason {
            StopReason::EndTurn => AgentEnd::Finished(std::mem::take(&mut heard.message)),
            reason => AgentEnd::Failed(format!("the agent stopped early: {reason:?}")),
        };
        Some(AgentRun { end, cost_is_known })
    }

    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().expect("no holder of the session panics")
    }
}

impl Heard {
    /// Whether a call such as a subagent still runs. A command that the agent leaves running, such as
    /// a server, does not count.
    fn is_at_work(&self) -> bool {
        self.calls.values().any(|call| {
            call.status == Some(ToolCallStatus::InProgress) && call.kind != Some(ToolKind::Execute)
        })
    }

    fn log_up_to(&mut self, end: usize, events: &Events) {
        if end > self.logged {
            events.say(&self.message[std::mem::replace(&mut self.logged, end)..end]);
        }
    }

    fn end_message(&mut self, events: &Events) {
        self.log_up_to(self.message.len(), events);
        self.is_message_over = true;
    }
}
