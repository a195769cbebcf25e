//! `node_statuses_transitions`: what the controller wants to be told about a node that has ended.

use drover_model::{Attributes, Transitions};

use crate::json::{Checked, Json};
use crate::limits;

pub(super) fn read(written: Json<'_>) -> Checked<Transitions> {
    let fields = written.fields(["successful", "failed", "stopped"])?;
    let [ready, error, stopped] =
        fields.map(|field| field.optional(attributes).map(Option::unwrap_or_default));
    Ok(Transitions { ready: ready?, error: error?, stopped: stopped? })
}

fn attributes(written: Json<'_>) -> Checked<Attributes> {
    written.within_limit(written.source().len(), limits::TRANSITION_BYTES, "bytes")?;
    let attributes: Attributes = written.parse()?;
    if attributes.contains_key("uid") {
        return Err(written.fault("must not set uid, which says whom a report is about"));
    }
    Ok(attributes)
}
