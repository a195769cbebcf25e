//! The controller's end of the queues.

use std::collections::HashMap;
use std::io::Write;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicGetOptions};
use lapin::types::FieldTable;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::request::{self, uuid_of};
use crate::{PATIENCE, Queue, Transcript};

/// Sends requests and follows their reports, across restarts of the broker. It is for tests that are not async.
#[derive(Debug)]
pub struct Controller {
    url: String,
    runtime: Runtime,
    inbox: Receiver<Arrival>,
    transcripts: HashMap<String, Transcript>,
    /// The `task_uuid` of each request that has had its final report, in the order of those reports.
    finished: Vec<String>,
}

/// A report that has not been read yet.
#[derive(Debug)]
pub struct Arrival {
    pub at: Instant,
    pub body: Vec<u8>,
    is_persistent_json: bool,
}

impl Controller {
    pub fn connect(url: &str) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
        let (sender, inbox) = mpsc::channel();
        let address = url.to_owned();
        runtime.spawn(async move {
            loop {
                // A failure means that the broker is down, which the test has arranged or will notice.
                let _ = receive(&address, &sender).await;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
        Self { url: url.to_owned(), runtime, inbox, transcripts: HashMap::new(), finished: Vec::new() }
    }

    /// Publishes a request, or a list of them.
    #[track_caller]
    pub fn send(&self, body: &Value) {
        let queue = if body["method"] == "stop_deploy_task" { Queue::Stops } else { Queue::Requests };
        self.send_bytes(queue, &deflate(body.to_string().as_bytes()), true);
    }

    /// Publishes any bytes. `deflated` only sets the header that says so.
    #[track_caller]
    pub fn send_bytes(&self, queue: Queue, body: &[u8], deflated: bool) {
        self.runtime.block_on(queue.publish(&self.url, body, deflated)).expect("to publish");
    }

    /// Sends a stop for `target`, and returns the stop.
    #[track_caller]
    pub fn stop(&self, target: &Value) -> Value {
        let stop = request::stop(target);
        self.send(&stop);
        stop
    }

    /// Sends a request and waits for its final report.
    #[track_caller]
    pub fn deploy(&mut self, request: &Value) -> Transcript {
        self.send(request);
        self.await_end(request)
    }

    #[track_caller]
    pub fn await_end(&mut self, request: &Value) -> Transcript {
        self.await_that(request, "the final report", |transcript| transcript.status().is_some())
    }

    #[track_caller]
    pub fn await_task(&mut self, request: &Value, uid: &str, id: &str, status: &str) -> Transcript {
        let what = format!("task {id} of node {uid} to be {status}");
        self.await_that(request, &what, |transcript| transcript.task(uid, id) == Some(status))
    }

    /// Reads reports until `condition` holds of those on `request`.
    #[track_caller]
    pub fn await_that(
        &mut self,
        request: &Value,
        what: &str,
        condition: impl Fn(&Transcript) -> bool,
    ) -> Transcript {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let transcript = self.transcripts.entry(uuid_of(request).to_owned()).or_default();
            if condition(transcript) {
                return transcript.clone();
            }
            let last = transcript.reports.last().cloned().unwrap_or_default();
            assert_eq!(
                transcript.status(),
                None,
                "waiting for {what}, but the request ended: {transcript:#?}"
            );
            match self.inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(arrival) => self.read(&arrival),
                Err(_) => panic!("waited {PATIENCE:?} for {what}. The last report was {last}"),
            }
        }
    }

    /// What has been reported on `request` so far.
    pub fn transcript(&mut self, request: &Value) -> Transcript {
        while let Ok(arrival) = self.inbox.try_recv() {
            self.read(&arrival);
        }
        self.transcripts.get(uuid_of(request)).cloned().unwrap_or_default()
    }

    /// Whether both requests have had their final reports, in this order.
    pub fn ended_in_order(&self, first: &Value, second: &Value) -> bool {
        let position = |request| self.finished.iter().position(|uuid| uuid == uuid_of(request));
        position(first).zip(position(second)).is_some_and(|(first, second)| first < second)
    }

    /// The next report, unread and kept from the transcripts: a measurement should not pay for judging it.
    pub fn next_unread(&self) -> Arrival {
        self.inbox.recv_timeout(PATIENCE).expect("a report")
    }

    /// How many messages wait on a queue, not counting those that a consumer holds.
    pub fn backlog(&self, queue: Queue) -> u32 {
        let count = async {
            let (connection, _, waiting) = queue.open(&self.url).await?;
            connection.close(200, "done".into()).await.map(|()| waiting)
        };
        self.runtime.block_on(count).expect("to reach the broker")
    }

    /// Takes one message from a queue that nobody consumes, as a slow controller would.
    pub fn take_from(&self, queue: &str) -> Option<Value> {
        let take = async {
            let (connection, channel, _) = Queue::Reports.open(&self.url).await?;
            let message = channel.basic_get(queue.into(), BasicGetOptions { no_ack: true }).await?;
            connection.close(200, "done".into()).await.map(|()| message)
        };
        let message = self.runtime.block_on(take).expect("to reach the broker")?;
        Some(serde_json::from_slice(&message.data).expect("a report is JSON"))
    }

    fn read(&mut self, arrival: &Arrival) {
        assert!(arrival.is_persistent_json, "a report is not persistent, or not application/json");
        assert!(arrival.body.len() <= 1 << 20, "a report is larger than 1 MiB");
        let message: Value = serde_json::from_slice(&arrival.body).expect("a report is JSON");
        let transcript = self.transcripts.entry(uuid_of(&message).to_owned()).or_default();
        let was_finished = transcript.status().is_some();
        assert!(
            !was_finished || message["args"]["status"] != transcript.status().unwrap_or_default(),
            "a final report came twice"
        );
        transcript.read(&message["args"]);
        transcript.method = message["method"].as_str().expect("a report has a method").to_owned();
        if !was_finished && transcript.status().is_some() {
            self.finished.push(uuid_of(&message).to_owned());
        }
    }
}

pub fn deflate(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory")
}

async fn receive(url: &str, inbox: &Sender<Arrival>) -> lapin::Result<()> {
    let (_connection, channel, _) = Queue::Reports.open(url).await?;
    let (queue, options) = (Queue::Reports.name().into(), BasicConsumeOptions::default());
    let mut deliveries = channel.basic_consume(queue, "".into(), options, FieldTable::default()).await?;
    while let Some(delivery) = deliveries.next().await {
        let Delivery { data, properties, acker, .. } = delivery?;
        let is_json =
            properties.content_type().as_ref().is_some_and(|kind| kind.as_str() == "application/json");
        let is_persistent_json = is_json && *properties.delivery_mode() == Some(2);
        let _ = inbox.send(Arrival { at: Instant::now(), body: data, is_persistent_json });
        acker.ack(BasicAckOptions::default()).await?;
    }
    Ok(())
}
