//! A fake receiver of a webhook. A request may be lost on its way there, and so may its answer.

use std::time::Duration;

use async_trait::async_trait;
use gateraft_node::{Undelivered, WebhookRequest, WebhookSender};

use crate::world::world;

pub struct SimWebhookReceiver;

async fn travel() -> Result<(), Undelivered> {
    let time = world().between(1..=60);
    tokio::time::sleep(Duration::from_millis(time)).await;
    let mut world = world();
    if !world.faults_have_ended && world.chance(0.02) {
        return Err(Undelivered { cause: "no answer".into(), retry_after: None });
    }
    Ok(())
}

#[async_trait]
impl WebhookSender for SimWebhookReceiver {
    async fn post(&self, request: WebhookRequest) -> Result<(), Undelivered> {
        travel().await?;
        let id = request.headers.iter().find(|(name, _)| *name == "webhook-id");
        world().saw_event_received(id.map_or("", |(_, id)| id));
        travel().await
    }
}
