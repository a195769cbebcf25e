//! Events as Nailgun's reports.

mod entry;
mod own;
mod text;

use drover_model::{
    Event, Ledger, NodeIx, NodeState, PartKind, Recipient, ReportPart, Reporter, Reporting, StopReason,
    Timestamp,
};
use serde::Serialize;
use serde_json::Value;

use self::entry::{HookFailure, TaskEntry, Transition};
use crate::anonymous;

/// Writes reports. The body of a part is a piece of the report's JSON: entries, or a final report's fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reports;

impl Reporter for Reports {
    fn observe(&self, ledger: &Ledger, at: Timestamp, event: &Event, parts: &mut Vec<ReportPart>) {
        match (event, &ledger.plan().reporting) {
            (_, Reporting::Own(reply)) => own::observe(ledger, reply, event, parts),
            (Event::Began, _) => parts.push(running(0)),
            (&Event::TaskStarted { node, task }, Reporting::Tasks(_)) => {
                append(parts, ledger, &TaskEntry::started(ledger, node, task));
            }
            (Event::TaskEnded { node, task, status, cause }, Reporting::Tasks(_)) => {
                append(parts, ledger, &TaskEntry::ended(ledger, at, *node, *task, *status, cause.as_deref()));
            }
            (Event::NodeEnded { node, .. }, Reporting::Tasks(transitions)) => {
                append(parts, ledger, &Transition::new(ledger, *node, transitions));
            }
            (Event::Ended { error: Some(error) }, Reporting::Failures) => {
                failed_nodes(ledger).for_each(|node| append(parts, ledger, &HookFailure::new(ledger, node)));
                // Several of Nailgun's handlers show only this text, so it needs a cause of its own.
                let first_cause = failed_nodes(ledger).next().and_then(|node| cause_as_suffix(ledger, node));
                parts.push(self.final_part(Some(&format!("{error}{}", first_cause.unwrap_or_default()))));
            }
            (Event::Ended { error: Some(error) }, Reporting::Tasks(_))
                if ledger.plan().playbook().is_none() =>
            {
                if !ledger.has_begun() {
                    own::release(ledger, ledger.plan().members().map(|(_, node)| &node.uid), parts);
                }
                let cause = cause_of_breach(ledger).unwrap_or_default();
                parts.push(self.final_part(Some(&format!("{error}{cause}"))));
            }
            (Event::Ended { error }, _) => parts.push(self.final_part(error.as_deref())),
            _ => {}
        }
    }

    fn final_part(&self, error: Option<&str>) -> ReportPart {
        let fields = match error {
            None => r#""status":"ready""#.to_owned(),
            Some(error) => format!(r#""status":"error","error":{}"#, Value::from(text::ascii(error))),
        };
        ReportPart { kind: PartKind::Final, progress: 100, body: fields.into_bytes() }
    }

    fn abandoned_part(&self, ledger: &Ledger, error: &str) -> ReportPart {
        match &ledger.plan().reporting {
            Reporting::Own(reply) => own::final_part(ledger, reply, Some(error)),
            Reporting::Tasks(_) | Reporting::Failures => self.final_part(Some(error)),
        }
    }

    fn compose(&self, recipient: &Recipient, seq: u64, parts: &[ReportPart]) -> Vec<u8> {
        let method = Value::from(recipient.respond_to.as_str());
        let task_uuid =
            Value::from(Some(recipient.task_uuid.as_str()).filter(|uuid| !anonymous::is_made_up(uuid)));
        let progress = parts.last().map_or(0, |part| part.progress);
        let head = format!(
            r#"{{"method":{method},"args":{{"task_uuid":{task_uuid},"seq":{seq},"progress":{progress},"#
        );
        let bodies = parts.iter().map(|part| &part.body[..]).collect::<Vec<_>>().join(&b',');
        if parts.iter().all(|part| part.kind == PartKind::Entries) {
            [head.as_bytes(), br#""nodes":["#, &bodies, b"]}}"].concat()
        } else {
            [head.as_bytes(), &bodies, b"}}"].concat()
        }
    }
}

fn running(progress: u8) -> ReportPart {
    ReportPart { kind: PartKind::Opening, progress, body: br#""status":"running""#.into() }
}

/// That of a node that has spent the budget. A blocked one comes first, since its cause is in another group.
fn cause_of_breach(ledger: &Ledger) -> Option<String> {
    let StopReason::Budget(group) = ledger.stop()?.reason else { return None };
    let charged =
        ledger.plan().groups[group.index()].members.iter().filter(|&&node| ledger.node(node).charged);
    cause_as_suffix(ledger, *charged.min_by_key(|&&node| ledger.node(node).state != NodeState::Stopped)?)
}

fn cause_as_suffix(ledger: &Ledger, node: NodeIx) -> Option<String> {
    Some(format!("; node {}: {}", ledger.plan().node(node).uid, ledger.node(node).cause.as_ref()?))
}

fn failed_nodes(ledger: &Ledger) -> impl Iterator<Item = NodeIx> {
    ledger.plan().members().map(|(node, _)| node).filter(|&node| ledger.node(node).state == NodeState::Error)
}

/// Writes straight into the last part, and moves the entry to a new one only if it did not fit.
fn append(parts: &mut Vec<ReportPart>, ledger: &Ledger, entry: &impl Serialize) {
    let progress = ledger.progress();
    let body = match parts.last_mut().filter(|part| part.kind == PartKind::Entries) {
        None => written(entry, Vec::new()),
        Some(part) => {
            let end = part.body.len();
            part.body.push(b',');
            part.body = written(entry, std::mem::take(&mut part.body));
            if part.body.len() <= ReportPart::MAX_BYTES {
                part.progress = progress;
                return;
            }
            part.body.drain(end..).skip(1).collect()
        }
    };
    parts.push(ReportPart { kind: PartKind::Entries, progress, body });
}

fn written(entry: &impl Serialize, mut body: Vec<u8>) -> Vec<u8> {
    serde_json::to_writer(&mut body, entry).expect("an entry's keys are text, and memory takes any write");
    body
}
