use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use gateraft_proto::v1::event_service_server::EventService;
use gateraft_proto::v1::*;
use gateraft_statemachine::{Happening, Invalid, NoticeId, ProjectId, Request as Write, State};
use tokio::time::timeout;
use tonic::{Request, Status};

use super::{Answer, Api, LONG_POLL};
use crate::access::Caller;
use crate::convert::{self, parse};
use crate::errors;
use crate::node::Node;

/// With the longest messages, so many still fit in 4 MiB.
const EVENTS_PER_MESSAGE: usize = 200;
/// So many are looked at for one message, which bounds the time that it takes.
const NOTICES_PER_MESSAGE: usize = 2_000;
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
        let (term, state) = (self.0.leading()?.term, self.0.read().await?);
        project.as_ref().map(|id| state.project(id)).transpose().map_err(errors::rejected)?;
        let cursor = match &*cursor {
            "" => state.journal().end(),
            "oldest" => state.journal().start(),
            id => parse(id)?,
        };
        let mut watch =
            Watch { node: self.0.clone(), caller: Caller::current(), term, project, types, cursor };
        let first = watch.read_on(&state)?;
        let rest =
            stream::try_unfold(watch, async |mut watch| Ok(Some((watch.next().await?, watch))));
        Ok(stream::iter([Ok(first)]).chain(rest).boxed().into())
    }

    async fn set_webhook(&self, request: Request<SetWebhookRequest>) -> Answer<SetWebhookResponse> {
        let id = request.get_ref().request_id.clone();
        let write = convert::set_webhook(request.into_inner()).map_err(errors::invalid)?;
        self.0.write_once(&id, write).await?;
        Ok(SetWebhookResponse {}.into())
    }

    async fn remove_webhook(
        &self,
        request: Request<RemoveWebhookRequest>,
    ) -> Answer<RemoveWebhookResponse> {
        let RemoveWebhookRequest { request_id, name } = request.into_inner();
        self.0.write_once(&request_id, Write::RemoveWebhook { name: parse(&name)? }).await?;
        Ok(RemoveWebhookResponse {}.into())
    }

    async fn list_webhooks(&self, _: Request<ListWebhooksRequest>) -> Answer<ListWebhooksResponse> {
        let state = self.0.read().await?;
        let problems = self.0.leading()?.webhook_problems().clone();
        let webhooks = state.webhooks().map(|(name, webhook)| {
            convert::webhook(&state, name, webhook, problems.get(name).cloned())
        });
        Ok(ListWebhooksResponse { webhooks: webhooks.collect() }.into())
    }
}

/// It holds only a cursor, so a slow reader costs no memory.
struct Watch {
    node: Arc<Node>,
    caller: Caller,
    term: u64,
    project: Option<ProjectId>,
    types: Vec<String>,
    cursor: NoticeId,
}

impl Watch {
    async fn next(&mut self) -> Result<WatchResponse, Status> {
        let mut commits = self.node.state.clone();
        let has_news = |state: &State| state.journal().end() != self.cursor;
        while timeout(LONG_POLL, commits.wait_for(has_news)).await.is_err() {
            if !self.node.group.has_quorum(self.term) {
                return Err(errors::no_quorum(self.node.group.name()));
            }
        }
        self.read_on(&self.node.view())
    }

    fn wants(&self, what: &Happening) -> bool {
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
        for notice in state.journal().after(self.cursor.number).take(NOTICES_PER_MESSAGE) {
            self.cursor = notice.id;
            if self.wants(&notice.what) {
                events.push(convert::cluster_event(notice));
            }
            if events.len() == EVENTS_PER_MESSAGE {
                break;
            }
        }
        Ok(WatchResponse { events, cursor: self.cursor.to_string() })
    }
}
