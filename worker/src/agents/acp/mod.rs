//! The client's side of the Agent Client Protocol, version 1: one session, with one prompt.
//!
//! It offers the agent no files and no terminal. The agent uses its own, so a sandbox covers them.

mod allow_list;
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
use gateraft_proto::money::micros;
use gateraft_proto::v1::AgentTool;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::settings::Environment;
use super::{EXIT_WAIT, EventSender, RunEvent, api_failure};
use crate::{AgentEnd, AgentRun};

const MESSAGE_BYTES: usize = 1024 * 1024;

struct Conversation {
    tool: AgentTool,
    checkout: PathBuf,
    events: EventSender,
    state: Mutex<ConversationState>,
    /// Woken by each update.
    updated: Notify,
}

#[derive(Default)]
struct ConversationState {
    /// The tool calls that have not ended. They are kept since a request for permission may give
    /// only a call's id.
    calls: HashMap<ToolCallId, ToolCallUpdateFields>,
    /// The agent's last message, which comes in pieces.
    message: String,
    /// How many bytes of that message are in the log.
    logged: usize,
    is_message_over: bool,
    has_cost: bool,
    has_called_a_tool: bool,
    /// Whether the agent reports the tokens of only its last call of the model, as codex-acp does.
    counts_last_call_only: bool,
}

/// Gives the agent its prompt, and follows it until it answers. `None` if it went away without an
/// answer. `environment` holds the agent's variables.
pub(crate) async fn converse(
    to_agent: impl Sink<String, Error = io::Error> + Send + 'static,
    from_agent: impl Stream<Item = io::Result<String>> + Send + 'static,
    tool: AgentTool,
    checkout: PathBuf,
    prompt: String,
    environment: Environment,
    events: EventSender,
) -> Option<AgentRun> {
    let conversation = Arc::new(Conversation {
        tool,
        checkout,
        events: events.clone(),
        state: Mutex::default(),
        updated: Notify::new(),
    });
    // Some agents print a banner among the protocol's messages.
    let from_agent = from_agent.try_filter(move |line| {
        let is_protocol = line.trim_start().starts_with('{');
        (!is_protocol).then(|| events.log(line));
        std::future::ready(is_protocol)
    });
    let (listener, permissions) = (conversation.clone(), conversation.clone());
    let answer = Client
        .v1()
        .on_receive_notification(
            async move |note: SessionNotification, _| {
                listener.handle_update(note.update);
                listener.updated.notify_one();
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest,
                        responder,
                        connection: ConnectionTo<Agent>| {
                let decision = permissions.decide(request.tool_call);
                // The agent's other messages must be read while this one waits for its answer.
                connection.spawn(async move {
                    let outcome = choose(&request.options, decision.await.unwrap_or(false));
                    responder.respond(RequestPermissionResponse::new(outcome))
                })
            },
            on_receive_request!(),
        )
        .connect_with(Lines::new(to_agent, from_agent), async |agent| {
            conversation.ask(&agent, prompt, &environment).await
        })
        .await;
    conversation.conclude(answer)
}

/// The agent's option that best fits the decision.
fn choose(options: &[PermissionOption], allowed: bool) -> RequestPermissionOutcome {
    use PermissionOptionKind::*;
    let kinds = if allowed { [AllowOnce, AllowAlways] } else { [RejectOnce, RejectAlways] };
    let chosen = kinds.iter().find_map(|kind| options.iter().find(|option| option.kind == *kind));
    chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    })
}

impl Conversation {
    async fn ask(
        &self,
        agent: &ConnectionTo<Agent>,
        prompt: String,
        environment: &Environment,
    ) -> Result<PromptResponse> {
        let opened =
            opening::open(agent, &self.checkout, self.tool.model.as_deref(), environment).await?;
        self.state().counts_last_call_only = opened.is_codex;
        let prompt = vec![ContentBlock::Text(TextContent::new(prompt))];
        let response =
            agent.send_request(PromptRequest::new(opened.id, prompt)).block_task().await?;
        // Calls that still run are waited for. An agent may forget to close one, so silence ends
        // the wait.
        while response.stop_reason == StopReason::EndTurn && self.state().is_at_work() {
            if timeout(EXIT_WAIT, self.updated.notified()).await.is_err() {
                self.events
                    .log("the agent has answered and is silent, so its open calls are ended");
                break;
            }
        }
        Ok(response)
    }

    fn handle_update(&self, update: SessionUpdate) {
        let mut state = self.state();
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(text),
                ..
            }) => {
                if state.is_message_over || state.message.len() > MESSAGE_BYTES {
                    state.end_message(&self.events);
                    (state.message, state.logged, state.is_message_over) = Default::default();
                }
                state.message += &text.text;
                // Only whole lines are logged, so that a secret is masked in one piece.
                if let Some(last) = text.text.rfind('\n') {
                    let end = state.message.len() - text.text.len() + last + 1;
                    state.log_up_to(end, &self.events);
                }
            }
            SessionUpdate::ToolCall(call) => drop(self.follow_call(&mut state, call.into())),
            SessionUpdate::ToolCallUpdate(call) if state.calls.contains_key(&call.tool_call_id) => {
                self.follow_call(&mut state, call);
            }
            SessionUpdate::UsageUpdate(UsageUpdate { cost: Some(cost), .. }) => {
                let is_usd = cost.currency.eq_ignore_ascii_case("USD");
                state.has_cost |= self.events.cost(micros(cost.amount).filter(|_| is_usd));
            }
            _ => {}
        }
    }

    /// Records an update of a tool call, and returns all that is known of the call.
    fn follow_call(
        &self,
        state: &mut ConversationState,
        call: ToolCallUpdate,
    ) -> ToolCallUpdateFields {
        let (mut now, earlier) = (call.fields, state.calls.remove(&call.tool_call_id));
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
                state.end_message(&self.events);
                self.events.log(format!("> {}", now.title.as_deref().unwrap_or("a tool")));
                self.events.send(RunEvent::Iteration);
                state.has_called_a_tool = true;
            }
        }
        if !matches!(now.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed)) {
            state.calls.insert(call.tool_call_id, now.clone());
        }
        now
    }

    /// Allows a call that `allowed_tools` covers, and asks a person about any other.
    fn decide(&self, call: ToolCallUpdate) -> oneshot::Receiver<bool> {
        let call = self.follow_call(&mut self.state(), call);
        let (answer, decision) = oneshot::channel();
        if allow_list::covers(&self.tool.allowed_tools, &call, &self.checkout) {
            answer.send(true).ok();
        } else {
            self.events.send(RunEvent::Permission(allow_list::describe(&call), answer));
        }
        decision
    }

    fn conclude(&self, answer: Result<PromptResponse>) -> Option<AgentRun> {
        let mut state = self.state();
        state.end_message(&self.events);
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
                // A call that the API refused has cost nothing.
                let was_refused = !state.has_called_a_tool && state.message.is_empty();
                return Some(AgentRun { end, cost_is_known: state.has_cost || was_refused });
            }
        };
        let priced = usage::tokens(&response).and_then(|used| used.cost(self.tool.price));
        let is_whole = !(state.counts_last_call_only && state.has_called_a_tool);
        let cost_is_known = state.has_cost || self.events.cost(priced) && is_whole;
        let end = match response.stop_reason {
            StopReason::EndTurn => AgentEnd::Finished(std::mem::take(&mut state.message)),
            reason => AgentEnd::Failed(format!("the agent stopped early: {reason:?}")),
        };
        Some(AgentRun { end, cost_is_known })
    }

    fn state(&self) -> MutexGuard<'_, ConversationState> {
        self.state.lock().expect("no holder of the session panics")
    }
}

impl ConversationState {
    /// Whether a call such as a subagent still runs. A command that the agent leaves running, such as
    /// a server, does not count.
    fn is_at_work(&self) -> bool {
        self.calls.values().any(|call| {
            call.status == Some(ToolCallStatus::InProgress) && call.kind != Some(ToolKind::Execute)
        })
    }

    fn log_up_to(&mut self, end: usize, events: &EventSender) {
        if end > self.logged {
            events.log(&self.message[std::mem::replace(&mut self.logged, end)..end]);
        }
    }

    fn end_message(&mut self, events: &EventSender) {
        self.log_up_to(self.message.len(), events);
        self.is_message_over = true;
    }
}
