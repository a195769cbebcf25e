//! Astute's methods that come without a graph. Each has a file that plans it as one, and words its replies.

mod dhcp;
mod dump;
mod ending;
mod networks;
mod nodes;
mod provision;
mod removal;
mod repositories;
mod reset;
mod subtask;

use drover_model::{Attributes, Event, Ledger, Plan, Reply};
use serde_json::Value;

pub(crate) use self::ending::Ending;
pub(crate) use self::nodes::{is_number, readable_uids};
use crate::Context;
use crate::json::{Checked, Json};

pub(crate) struct Procedure {
    pub(crate) method: &'static str,
    /// The `reply` lacks only its notes.
    plan: for<'a> fn(Json<'a>, &Context<'_>, Reply) -> Checked<Plan>,
    /// What an event before the end is worth telling.
    pub(crate) follow: fn(&Ledger, &Event) -> Option<News>,
    /// The fields of the final report, also for a refusal. With an `error` among them it has failed.
    pub(crate) conclude: fn(&Ending<'_>) -> Attributes,
}

pub(crate) enum News {
    /// That it runs, and how far it is.
    Running(u8),
    /// An entry of `nodes`.
    Node(Value),
}

const PROCEDURES: &[Procedure] = &[
    removal::REMOVE_NODES,
    reset::RESET_ENVIRONMENT,
    networks::VERIFY_NETWORKS,
    dhcp::CHECK_DHCP,
    repositories::CHECK_REPOSITORIES,
    repositories::CHECK_REPOSITORIES_WITH_SETUP,
    dump::DUMP_ENVIRONMENT,
    provision::IMAGE_PROVISION,
];

/// The method whose envelope may hold further ones, in `subtasks`.
pub(crate) const WITH_SUBTASKS: &str = networks::VERIFY_NETWORKS.method;

pub(crate) fn find(method: &str) -> Option<&'static Procedure> {
    PROCEDURES.iter().find(|procedure| procedure.method == method)
}

impl Procedure {
    pub(crate) fn plan(&self, args: Json<'_>, context: &Context<'_>) -> Checked<Plan> {
        for flag in args.fields(["dry_run", "noop_run"])? {
            if flag.flag_or(false)? {
                return Err(flag.fault(format!("{} has no such mode; use --simulate", self.method)));
            }
        }
        // Nailgun deletes even a cluster without nodes in this way, and a refusal would leave it in error.
        let is_idle = self.method == removal::REMOVE_NODES.method && nodes::is_empty(args);
        if !(context.lifecycle || context.simulated || is_idle) {
            return Err(args.fault(format!("{} needs the setting fuel.lifecycle, which is off", self.method)));
        }
        (self.plan)(args, context, self.reply(args))
    }

    /// This takes what it can from a request that is wrong.
    pub(crate) fn reply(&self, args: Json<'_>) -> Reply {
        Reply { method: self.method.to_owned(), uids: nodes::readable_uids(args), notes: Value::Null }
    }
}

fn only_the_start(_: &Ledger, event: &Event) -> Option<News> {
    matches!(event, Event::Began).then_some(News::Running(0))
}
