//! One worker, as an owner sees it for the length of a session.

use std::collections::HashMap;
use std::sync::Arc;

use drover_access::Values;
use drover_model::{DeploymentId, Timestamp};
use drover_transport::History;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::messages::{About, Order, Payload, Reply, Request};
use crate::seal::Header;
use crate::session::{Awaited, Session};

pub(crate) struct Peer {
    pub(super) session: Arc<Session>,
    pub(super) header: Header,
    /// None until it has answered in this session. Only that shows that its letters are no old ones.
    pub(super) about: Mutex<Option<About>>,
    calls: Awaited<Result<Payload, String>>,
    /// Which reading of each deployment's journal it has been sent.
    histories: Mutex<HashMap<DeploymentId, Timestamp>>,
}

pub(super) enum Unanswered {
    /// The session has ended. The worker may have done the work, or may yet.
    Lost,
    Failed(String),
}

/// Tells the worker to let go of a call that it still holds.
struct Release<'a>(&'a Arc<Session>, Option<u64>);

impl Peer {
    pub(super) fn new(session: Arc<Session>, header: Header) -> Self {
        Self {
            session,
            header,
            about: Mutex::default(),
            calls: Awaited::default(),
            histories: Mutex::default(),
        }
    }

    pub(super) fn is_live(&self) -> bool {
        !self.session.ended.is_cancelled() && self.about.lock().is_some()
    }

    pub(super) fn is_on(&self, machine_id: &str) -> bool {
        self.about.lock().as_ref().is_some_and(|about| about.machine_id == machine_id)
    }

    pub(super) fn hear(&self, reply: Reply) {
        match reply {
            Reply::Pong(about) => *self.about.lock() = Some(about),
            Reply::Answer(id, answer) => self.calls.answer(id, answer),
            Reply::Fetch(fetch) => self.session.serve(fetch),
            Reply::Leave => self.session.ended.cancel(),
        }
    }

    pub(super) fn share(&self, history: &History) {
        let mut histories = self.histories.lock();
        if histories.insert(history.deployment, history.read_at) != Some(history.read_at) {
            self.session.send(&Order::History(history.clone()));
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        request: Request,
        credentials: Option<Arc<Values>>,
        kill: Option<&CancellationToken>,
    ) -> Result<T, Unanswered> {
        let (session, mut question) = (&self.session, self.calls.ask());
        let (id, request) = (question.id, Box::new(request));
        session.send(&Order::Call { id, request, credentials });
        let mut release = Release(session, Some(id));
        let answer = async {
            let unless_killed = match kill {
                Some(kill) => kill.run_until_cancelled(question.answer()).await,
                None => Some(question.answer().await),
            };
            let payload = match unless_killed {
                Some(answer) => answer,
                None => {
                    session.send(&Order::Kill(id));
                    question.answer().await
                }
            };
            release.1 = matches!(payload, Ok(Payload::Offered(_))).then_some(id);
            payload?.read(|digest, index| Box::pin(session.fetch(Order::Fetch, digest, index))).await
        };
        session.ended.run_until_cancelled(answer).await.ok_or(Unanswered::Lost)?.map_err(Unanswered::Failed)
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.1.filter(|_| !self.0.ended.is_cancelled()) {
            self.0.send(&Order::Drop(id));
        }
    }
}
