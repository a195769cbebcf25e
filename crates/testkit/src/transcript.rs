//! What a controller learns from the reports on one request.

use std::collections::BTreeMap;

use serde_json::Value;

/// Reading a report that breaks the protocol panics, so each test that follows a request also checks the protocol.
#[derive(Clone, Debug, Default)]
pub struct Transcript {
    /// The method that the reports name, where they came through a queue.
    pub method: String,
    /// The `args` of each report, in order and without repeats.
    pub reports: Vec<Value>,
    /// How many reports came again.
    pub repeats: usize,
    /// The status of each node that has been given one.
    pub nodes: BTreeMap<String, String>,
    /// The latest status of each task, by node and id. The virtual node's uid is `null`.
    pub tasks: BTreeMap<(String, String), String>,
}

impl Transcript {
    /// The transcript of `drover run --reports`, whose output may have other lines between the reports.
    pub fn of_lines(text: &str) -> Self {
        let mut transcript = Self::default();
        let complete =
            text.split_inclusive('\n').filter(|line| line.starts_with('{') && line.ends_with('\n'));
        for line in complete {
            transcript.read(&serde_json::from_str::<Value>(line).expect("a report is JSON")["args"]);
        }
        transcript
    }

    pub fn read(&mut self, report: &Value) {
        let seq = report["seq"].as_u64().expect("a report has a seq") as usize;
        if let Some(original) = self.reports.get(seq - 1) {
            assert_eq!(report, original, "a repeated report differs");
            self.repeats += 1;
            return;
        }
        assert_eq!(seq, self.reports.len() + 1, "a report is missing before {report}");
        assert_eq!(self.status(), None, "the final report was followed by {report}");
        for entry in report["nodes"].as_array().into_iter().flatten() {
            self.read_entry(entry);
        }
        self.reports.push(report.clone());
    }

    fn read_entry(&mut self, entry: &Value) {
        let uid = entry["uid"].as_str().unwrap_or("null");
        if let (Some(id), Some(status)) =
            (entry["deployment_graph_task_name"].as_str(), entry["task_status"].as_str())
        {
            let before = self.tasks.insert((uid.to_owned(), id.to_owned()), status.to_owned());
            let is_allowed = matches!(
                (before.as_deref(), status),
                (None, "running" | "skipped") | (Some("running"), "ready" | "error" | "skipped")
            );
            assert!(is_allowed, "task {id} of node {uid} went from {before:?} to {status}");
        }
        if let Some(status) = entry["status"].as_str() {
            let before = self.nodes.insert(uid.to_owned(), status.to_owned());
            // The final report of a provisioning lists its nodes once more.
            let was_open = matches!(
                (before.as_deref(), status),
                (None | Some("provisioning"), _) | (Some("provisioned"), "provisioned")
            );
            assert!(was_open, "node {uid} got a second status, {status}");
        }
    }

    /// `ready` or `error`, once the final report has come.
    pub fn status(&self) -> Option<&str> {
        self.reports.last()?["status"].as_str().filter(|&status| status != "running")
    }

    /// The final report's error text, or else nothing.
    pub fn error(&self) -> &str {
        self.reports.last().and_then(|report| report["error"].as_str()).unwrap_or_default()
    }

    pub fn task(&self, uid: &str, id: &str) -> Option<&str> {
        self.tasks.get(&(uid.to_owned(), id.to_owned())).map(String::as_str)
    }

    /// All nodes' entries, in order.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.reports.iter().filter_map(|report| report["nodes"].as_array()).flatten()
    }

    /// Why the node failed or was blocked, or else nothing.
    pub fn cause(&self, uid: &str) -> &str {
        let mut entries = self.entries().filter(|entry| entry["uid"] == uid);
        entries.find_map(|entry| entry["error_msg"].as_str()).unwrap_or_default()
    }

    /// The end in one line, such as `error: 1=error 2=stopped`.
    pub fn outcome(&self) -> String {
        let nodes = self.nodes.iter().map(|(uid, status)| format!(" {uid}={status}"));
        format!("{}:{}", self.status().unwrap_or("running"), nodes.collect::<String>())
    }
}
