//! `gateraft watch`.

use anyhow::Result;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use gateraft_proto::v1::{ClusterEvent, WatchRequest, WatchResponse};
use gateraft_proto::{Client, ClientError, Patience, is_transient};
use tonic::Streaming;

use crate::terminal::{self, Format};

pub async fn watch(
    client: &Client,
    project: Option<String>,
    cursor: String,
    format: Format,
) -> Result<()> {
    let mut events = events(client, WatchRequest { project, cursor, types: Vec::new() }).await?;
    while let Some(events) = events.try_next().await? {
        events.iter().try_for_each(|event| print(event, format))?;
    }
    Ok(())
}

/// It goes on through any outage, from where it was.
pub async fn events(
    client: &Client,
    request: WatchRequest,
) -> Result<BoxStream<'static, Result<Vec<ClusterEvent>, ClientError>>> {
    let open = client.watch(request.clone()).await?;
    let watch = Watch { client: client.with_patience(Patience::Endless), request, open };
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
                Ok(Some(news)) => {
                    self.request.cursor = news.cursor;
                    return Ok(news.events);
                }
                Err(status) if !is_transient(&status) => return Err(ClientError::Refused(status)),
                Ok(None) | Err(_) => self.open = self.client.watch(self.request.clone()).await?,
            }
        }
    }
}

fn print(event: &ClusterEvent, format: Format) -> std::io::Result<()> {
    if format == Format::Json {
        return terminal::json_line(&event.to_json());
    }
    let subject: Vec<_> =
        [&event.project, &event.task].into_iter().flatten().map(String::as_str).collect();
    let subject = if subject.is_empty() { "cluster".into() } else { subject.join("/") };
    terminal::line(&format!(
        "{}  {subject}  {}",
        terminal::time(event.unix_ms),
        terminal::deed(&event.message, &event.by)
    ))
}
