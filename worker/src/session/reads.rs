//! What the leader asks of a worker outside any step: a log, a diff, a sweep, a poll, a draft or the
//! doctor's tests. The API calls each of these a read.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use gateraft_proto::Client;
use gateraft_proto::v1::session_request::Message as Up;
use gateraft_proto::v1::{PushOutcome, Read, ReadReply, SessionRequest, read, read_reply};
use prost::Message;
use tokio::sync::mpsc;

use crate::Host;
use crate::attempt::ref_cleanup::delete_released_refs;
use crate::attempt::save_requests::SaveRequester;
use crate::forge::{intake, sync};
use crate::host::forge_of;

/// `saves` is the way to the attempt that the read asks for a draft, if this worker holds it.
pub(super) async fn answer_read(
    client: Client,
    host: Arc<dyn Host>,
    saves: Option<SaveRequester>,
    read: Read,
    up: mpsc::Sender<SessionRequest>,
) {
    let data = match read.subject {
        Some(read::Subject::Log(attempt)) => host.read_log(attempt, read.offset).await,
        Some(read::Subject::Diff(subject)) => host.read_diff(subject, read.offset).await,
        Some(read::Subject::Sweep(sweep)) => {
            delete_released_refs(&client, &*host, &sweep).await.map(|()| Bytes::new())
        }
        Some(read::Subject::Poll(order)) => {
            encoded(async { sync::poll(&*forge_of(&*host, &order.github)?, &order).await }).await
        }
        Some(read::Subject::IssueSearch(search)) => {
            encoded(async { intake::search(&*forge_of(&*host, &search.forge)?, &search).await })
                .await
        }
        Some(read::Subject::Issue(order)) => {
            encoded(async { intake::visit(&*forge_of(&*host, &order.forge)?, &order).await }).await
        }
        Some(read::Subject::Examination(examination)) => {
            encoded(host.run_doctor(&examination)).await
        }
        Some(read::Subject::GateTrial(trial)) => encoded(host.try_gate(&trial)).await,
        Some(read::Subject::BaseTip(branch)) => host.base_tip(&branch).await.map(Bytes::from),
        Some(read::Subject::DoubtfulPush(push)) => {
            let outcome = host.has_landed(&push).await.map(|has_landed| PushOutcome { has_landed });
            outcome.map(|outcome| outcome.encode_to_vec().into())
        }
        Some(read::Subject::SaveDraft(_)) => {
            if let Some(saves) = saves {
                saves.save().await;
            }
            Ok(Bytes::new())
        }
        None => Err(anyhow!("this worker is too old for that")),
    };
    let data = data.map_err(|error| format!("{error:#}"));
    let result = Some(data.map_or_else(read_reply::Result::Error, read_reply::Result::Data));
    let reply = Up::ReadReply(ReadReply { id: read.id, result });
    up.send(SessionRequest { message: Some(reply) }).await.ok();
}

async fn encoded(answer: impl Future<Output = Result<impl Message>>) -> Result<Bytes> {
    Ok(Box::pin(answer).await?.encode_to_vec().into())
}
