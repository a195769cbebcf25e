//! Reports that are not those of a graph's tasks: a method's own replies, and those for a graph that runs nothing.

use drover_model::{Event, Ledger, PartKind, Reply, ReportPart, Reporter};
use serde_json::{Value, json};

use super::{Reports, append, running, text};
use crate::lifecycle::{self, Ending, News};

pub(super) fn observe(ledger: &Ledger, reply: &Reply, event: &Event, parts: &mut Vec<ReportPart>) {
    let procedure = lifecycle::find(&reply.method);
    match (event, procedure) {
        (Event::Ended { error }, _) => {
            if procedure.is_none() {
                release(ledger, reply.uids.iter(), parts);
            }
            // If it ran to its end, only its nodes have failed, and the reply has its own words for those.
            let was_cut_short = ledger.stop().is_some() || !ledger.has_begun();
            parts.push(final_part(ledger, reply, error.as_deref().filter(|_| was_cut_short)));
        }
        (Event::Began, None) => parts.push(running(0)),
        (_, None) => {}
        (_, Some(procedure)) => match (procedure.follow)(ledger, event) {
            Some(News::Running(progress)) => parts.push(running(progress)),
            Some(News::Node(entry)) => append(parts, ledger, &entry.as_object().map(text::without_nul)),
            None => {}
        },
    }
}

/// Nailgun puts a graph's nodes at 1% when it sends the graph, and only a report moves them on.
pub(super) fn release<'a>(
    ledger: &Ledger,
    uids: impl Iterator<Item = &'a String>,
    parts: &mut Vec<ReportPart>,
) {
    let mut uids = uids.filter(|uid| lifecycle::is_number(uid)).peekable();
    if uids.peek().is_some() && !ledger.has_begun() {
        parts.push(running(0));
    }
    uids.for_each(|uid| append(parts, ledger, &json!({"uid": uid, "progress": 100})));
}

pub(super) fn final_part(ledger: &Ledger, reply: &Reply, error: Option<&str>) -> ReportPart {
    let Some(procedure) = lifecycle::find(&reply.method) else {
        return Reports.final_part(error);
    };
    let mut fields = text::without_nul(&(procedure.conclude)(&Ending { ledger, reply, error }));
    let error = fields.get("error").and_then(Value::as_str).map(text::ascii);
    fields.insert("status".to_owned(), if error.is_some() { "error" } else { "ready" }.into());
    fields.extend(error.map(|error| ("error".to_owned(), error.into())));
    let object = Value::from(fields).to_string();
    ReportPart { kind: PartKind::Final, progress: 100, body: object.as_bytes()[1..object.len() - 1].into() }
}
