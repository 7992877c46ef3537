//! `EventService`: streams the journal's events to clients, and manages webhooks.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use gateraft_proto::v1::event_service_server::EventService;
use gateraft_proto::v1::*;
use gateraft_statemachine::{
    ClientCommand, ClusterEventId, ClusterEventKind, Invalid, ProjectId, State,
};
use tokio::time::timeout;
use tonic::{Request, Status};

use super::{Answer, Api, LONG_POLL};
use crate::auth::Caller;
use crate::convert::{self, parse};
use crate::errors;
use crate::replica::Replica;

/// The most events in one response. Even with the longest texts, they fit in 4 MiB.
const EVENTS_PER_MESSAGE: usize = 200;
/// The most events that are read and filtered for one response, which bounds the time that it takes.
const EVENTS_READ_PER_MESSAGE: usize = 2_000;
/// The most event types that a watch may filter by.
const TYPES: usize = 100;

#[async_trait::async_trait]
impl EventService for Api {
    type WatchStream = BoxStream<'static, Result<WatchResponse, Status>>;

    async fn watch(&self, request: Request<WatchRequest>) -> Answer<Self::WatchStream> {
        let WatchRequest { project, cursor, types } = request.into_inner();
        if types.len() > TYPES {
            return Err(errors::invalid(Invalid::new("types", format!("there may be {TYPES}"))));
        }
        let project: Option<ProjectId> = project.as_deref().map(parse).transpose()?;
        let (term, state) = (self.leading()?.term, self.replica.read().await?);
        project.as_ref().map(|id| state.project(id)).transpose().map_err(errors::rejected)?;
        let cursor = match &*cursor {
            "" => state.journal().end(),
            "oldest" => state.journal().start(),
            id => parse(id)?,
        };
        let mut watch = Watch {
            replica: self.replica.clone(),
            caller: Caller::current(),
            term,
            project,
            types,
            cursor,
        };
        let first = watch.read_on(&state)?;
        let rest =
            stream::try_unfold(watch, async |mut watch| Ok(Some((watch.next().await?, watch))));
        Ok(stream::iter([Ok(first)]).chain(rest).boxed().into())
    }

    async fn set_webhook(&self, request: Request<SetWebhookRequest>) -> Answer<SetWebhookResponse> {
        let id = request.get_ref().request_id.clone();
        let write = convert::set_webhook(request.into_inner()).map_err(errors::invalid)?;
        self.write_once(&id, write).await?;
        Ok(SetWebhookResponse {}.into())
    }

    async fn remove_webhook(
        &self,
        request: Request<RemoveWebhookRequest>,
    ) -> Answer<RemoveWebhookResponse> {
        let RemoveWebhookRequest { request_id, name } = request.into_inner();
        self.write_once(&request_id, ClientCommand::RemoveWebhook { name: parse(&name)? }).await?;
        Ok(RemoveWebhookResponse {}.into())
    }

    async fn list_webhooks(&self, _: Request<ListWebhooksRequest>) -> Answer<ListWebhooksResponse> {
        let state = self.replica.read().await?;
        let problems = self.leading()?.webhook_problems().clone();
        let webhooks = state.webhooks().map(|(name, webhook)| {
            convert::webhook(&state, name, webhook, problems.get(name).cloned())
        });
        Ok(ListWebhooksResponse { webhooks: webhooks.collect() }.into())
    }
}

/// One client's stream of events. It holds a cursor and no events, so a slow reader costs no memory.
struct Watch {
    replica: Arc<Replica>,
    caller: Caller,
    term: u64,
    project: Option<ProjectId>,
    types: Vec<String>,
    cursor: ClusterEventId,
}

impl Watch {
    async fn next(&mut self) -> Result<WatchResponse, Status> {
        let mut commits = self.replica.state.clone();
        let has_news = |state: &State| state.journal().end() != self.cursor;
        while timeout(LONG_POLL, commits.wait_for(has_news)).await.is_err() {
            if !self.replica.group.has_quorum(self.term) {
                return Err(errors::no_quorum(self.replica.group.name()));
            }
        }
        self.read_on(&self.replica.view())
    }

    fn wants(&self, what: &ClusterEventKind) -> bool {
        let is_it = |name: &String| name.split_once('.') == Some(what.kind());
        (self.project.is_none() || what.project() == self.project.as_ref())
            && (self.types.is_empty() || self.types.iter().any(is_it))
    }

    fn read_on(&mut self, state: &State) -> Result<WatchResponse, Status> {
        self.caller.ensure_valid(state)?;
        if !state.journal().reaches(self.cursor) {
            return Err(Status::out_of_range(format!(
                "the cursor {} has expired, or is not of this cluster; read the tasks afresh, \
                 and watch from now or from \"oldest\"",
                self.cursor
            )));
        }
        let mut events = Vec::new();
        for event in state.journal().after(self.cursor.number).take(EVENTS_READ_PER_MESSAGE) {
            self.cursor = event.id;
            if self.wants(&event.what) {
                events.push(convert::cluster_event(event));
            }
            if events.len() == EVENTS_PER_MESSAGE {
                break;
            }
        }
        Ok(WatchResponse { events, cursor: self.cursor.to_string() })
    }
}
