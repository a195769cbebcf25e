//! `node_statuses_transitions`: what the controller wants to be told about a node that has ended.

use drover_model::{Attributes, Transitions};
use serde::Deserialize;

use crate::json::{Checked, Json, optional};
use crate::limits;

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Written<'a> {
    successful: Option<Json<'a>>,
    failed: Option<Json<'a>>,
    stopped: Option<Json<'a>>,
}

pub(super) fn read<'a>(written: Json<'a>) -> Checked<'a, Transitions> {
    let written: Written<'a> = written.object()?;
    Ok(Transitions {
        ready: optional("successful", written.successful, attributes)?.unwrap_or_default(),
        error: optional("failed", written.failed, attributes)?.unwrap_or_default(),
        stopped: optional("stopped", written.stopped, attributes)?.unwrap_or_default(),
    })
}

fn attributes(written: Json<'_>) -> Checked<'_, Attributes> {
    written.within_limit(written.source().len(), limits::TRANSITION_BYTES, "bytes")?;
    written.fit_for_a_tree()?;
    let attributes: Attributes = written.object()?;
    if attributes.contains_key("uid") {
        return Err(written.fault("must not set uid, which says whom a report is about"));
    }
    Ok(attributes)
}
