//! The moments of which webhooks can be told.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    IntoStaticStr,
    EnumString,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Occasion {
    Started,
    Waiting,
    Resumed,
    NodeFailed,
    Ready,
    Error,
    /// It has ended, and has changed a host or as a check would.
    Changed,
    /// These two are about an entry of the audit trail, and need no deployment.
    Action,
    Skipped,
}
