//! Following the cluster's events.

use anyhow::Result;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use gateraft_proto::v1::{ClusterEvent, WatchRequest, WatchResponse};
use gateraft_proto::{Client, ClientError, RetryFor, is_transient};
use tonic::Streaming;

/// A stream of the cluster's events. After an outage it reconnects, and goes on from its cursor.
pub async fn follow(
    client: &Client,
    request: WatchRequest,
) -> Result<BoxStream<'static, Result<Vec<ClusterEvent>, ClientError>>> {
    let open = client.watch(request.clone()).await?;
    let watch = Watch { client: client.retrying(RetryFor::Ever), request, open };
    let next = async |mut watch: Watch| Ok(Some((watch.next().await?, watch)));
    Ok(stream::try_unfold(watch, next).boxed())
}

struct Watch {
    client: Client,
    request: WatchRequest,
    open: Streaming<WatchResponse>,
}

impl Watch {
    async fn next(&mut self) -> Result<Vec<ClusterEvent>, ClientError> {
        loop {
            match self.open.message().await {
                Ok(Some(response)) => {
                    self.request.cursor = response.cursor;
                    return Ok(response.events);
                }
                Err(status) if !is_transient(&status) => return Err(ClientError::Refused(status)),
                Ok(None) | Err(_) => self.open = self.client.watch(self.request.clone()).await?,
            }
        }
    }
}
