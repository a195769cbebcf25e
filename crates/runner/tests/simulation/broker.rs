//! A broker that refuses reports, or takes them and fails to say so.

use std::sync::Arc;

use async_trait::async_trait;
use drover_runner::{SendError, Sink};

use crate::world::{Fault, World};

pub(crate) struct Broker(pub(crate) Arc<World>);

#[async_trait]
impl Sink for Broker {
    async fn send(&self, report: &[u8]) -> Result<(), SendError> {
        self.0.travel().await;
        if self.0.strikes(Fault::BrokerDown, 8) {
            return Err(SendError("down".into()));
        }
        self.0.state().reports.push(report.to_vec());
        self.0.travel().await;
        if self.0.strikes(Fault::ConfirmLost, 15) { Err(SendError("no confirm".into())) } else { Ok(()) }
    }
}
