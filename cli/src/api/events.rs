//! Following the cluster's events.

use anyhow::Result;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use gateraft_proto::v1::{ClusterEvent, WatchRequest, WatchResponse};
use gateraft_proto::{Client, ClientError, RetryFor, is_transient};
use tonic::{Status, Streaming};

/// A stream of the cluster's events. After an outage it reconnects, and goes on from its cursor.
pub async fn follow(
    client: &Client,
    request: WatchRequest,
) -> Result<BoxStream<'static, Result<Vec<ClusterEvent>, ClientError>>> {
    let open = client.watch(request.clone()).await?;
    let left_behind = until_left_behind(client);
    let watch = Watch { client: client.retrying(RetryFor::Ever), request, open, left_behind };
    let next = async |mut watch: Watch| Ok(Some((watch.next().await?, watch)));
    Ok(stream::try_unfold(watch, next).boxed())
}

struct Watch {
    client: Client,
    request: WatchRequest,
    open: Streaming<WatchResponse>,
    left_behind: BoxFuture<'static, Status>,
}

fn until_left_behind(client: &Client) -> BoxFuture<'static, Status> {
    let (client, endpoint) = (client.clone(), client.preferred());
    Box::pin(async move { client.until_left_behind(endpoint).await })
}

impl Watch {
    async fn next(&mut self) -> Result<Vec<ClusterEvent>, ClientError> {
        loop {
            let message = tokio::select! {
                biased;
                message = self.open.message() => message,
                status = &mut self.left_behind => Err(status),
            };
            match message {
                Ok(Some(response)) => {
                    self.request.cursor = response.cursor;
                    return Ok(response.events);
                }
                Err(status) if !is_transient(&status) => return Err(ClientError::Refused(status)),
                Ok(None) | Err(_) => {
                    self.open = self.client.watch(self.request.clone()).await?;
                    self.left_behind = until_left_behind(&self.client);
                }
            }
        }
    }
}
