//! `reset_environment`: erases nodes as a removal does, but they stay in Cobbler, set to boot the bootstrap.

use super::{Procedure, only_the_start, removal};

pub(super) const RESET_ENVIRONMENT: Procedure = Procedure {
    method: "reset_environment",
    plan: |args, context, reply| removal::plan(args, context, reply, "fuel.cobbler_bootstrap"),
    follow: only_the_start,
    conclude: removal::conclude,
};
