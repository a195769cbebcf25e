//! The arguments of the commands that talk to a daemon.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use drover_model::{DeploymentState, NodeState};
use serde::Serialize;
use strum::VariantArray;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Send a request or a playbook to a daemon
    Submit(Box<Submission>),
    /// List the jobs, with their inputs, their last run and their next
    #[command(args_conflicts_with_subcommands = true)]
    Jobs {
        #[command(subcommand)]
        schedule: Option<ScheduleOrder>,
        #[command(flatten)]
        common: Common,
    },
    /// Launch a job, or preview what that would do
    Launch(Box<Launch>),
    /// List deployments, newest first
    List {
        /// A part of the name or task_uuid, or the start of the id
        search: Option<String>,
        /// Only those in these states
        #[arg(long, value_delimiter = ',', value_parser = names::<DeploymentState>())]
        state: Vec<String>,
        /// Only those with this label
        #[arg(long = "label", value_name = "KEY[=VALUE]")]
        labels: Vec<String>,
        /// Only those with a failed node, even if they ended ready
        #[arg(long)]
        failed_nodes: bool,
        /// How many to list
        #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
        limit: usize,
        #[command(flatten)]
        common: Common,
    },
    /// Show a deployment's state, budgets and failures
    Status(Subject),
    /// Show what a deployment was asked to run, where, with which variables, and by whom
    Show(Subject),
    /// Follow a deployment to its end, and exit with 0 if it is ready or 2 if not
    Watch {
        #[command(flatten)]
        subject: Subject,
        /// Exit with 2 if a task has changed something, or in a check would
        #[arg(long)]
        fail_on_change: bool,
    },
    /// List a deployment's nodes
    Nodes {
        #[command(flatten)]
        subject: Subject,
        /// Only those in these states
        #[arg(long, value_delimiter = ',', value_parser = names::<NodeState>())]
        state: Vec<String>,
        /// Only this group's members
        #[arg(long)]
        group: Option<String>,
    },
    /// List a node's tasks
    Tasks {
        #[command(flatten)]
        subject: Subject,
        /// The node's uid
        node: String,
    },
    /// Print the output of a node's tasks
    Logs {
        #[command(flatten)]
        subject: Subject,
        /// The node's uid
        node: String,
        /// Only this task's
        task: Option<String>,
        /// Go on printing until the node has ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Fetch the files that a deployment's tasks have written on the daemon, as `fetch` does
    Files {
        #[command(flatten)]
        subject: Subject,
        /// Where to put them [default: a folder named by the deployment's id]
        #[arg(long, value_name = "FOLDER")]
        into: Option<PathBuf>,
        /// Only list them
        #[arg(long, conflicts_with = "into")]
        list: bool,
    },
    /// Say what a node is waiting for, or trace its failure to the root cause
    Why {
        #[command(flatten)]
        subject: Subject,
        /// The node's uid
        node: String,
    },
    /// Start no further task, await the running ones, and end the deployment
    Stop {
        #[command(flatten)]
        order: Order,
        /// End the running tasks at once
        #[arg(long)]
        kill: bool,
        #[command(flatten)]
        after: After,
    },
    /// Start no further task until a resume
    Pause {
        #[command(flatten)]
        order: Order,
        #[command(flatten)]
        after: After,
    },
    /// Give one of the approvals that a deployment awaits
    Approve {
        #[command(flatten)]
        order: Order,
        /// The hold to approve, as `drover status` names it [default: all that await you]
        #[arg(long, value_name = "NAME")]
        hold: Option<String>,
    },
    /// End a deployment that awaits approvals
    Reject(Order),
    /// End one hold of a paused deployment, or take back one that is set aside
    Resume {
        #[command(flatten)]
        order: Order,
        /// The hold to end, as `drover status` names it [default: an operator's pause, or else the oldest]
        #[arg(long, value_name = "NAME")]
        hold: Option<String>,
    },
    /// Start a new deployment with the work that did not pass
    Retry(Box<Retry>),
    /// Run a deployment's stored files and variables again, as to go back to an earlier release
    Redeploy {
        #[command(flatten)]
        repeat: Repeat,
        /// The hosts to run on, in place of the original's limit
        #[arg(short, long, value_name = "PATTERN")]
        limit: Option<String>,
        /// Only list the hosts that it would run on, and mark those that the original never had
        #[arg(long, conflicts_with = "watch")]
        list_hosts: bool,
    },
    /// List each host's last deployment, its state, and its labels
    Fleet {
        /// A host pattern
        pattern: Option<String>,
        /// Show this label of the last deployment in which each host ended ready
        #[arg(long = "label", value_name = "KEY")]
        labels: Vec<String>,
        /// Only the hosts on which a job's last check would change something
        #[arg(long)]
        drifted: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Show each guard, who is down and who waits
    Guards(Common),
    /// Let no host of a guard begin until it is thawed
    Freeze(GuardOrder),
    /// End a guard's freeze
    Thaw(GuardOrder),
    /// List the workers that the daemon hears
    Workers(Common),
    /// Show what the webhooks have not taken
    #[command(args_conflicts_with_subcommands = true)]
    Webhooks {
        #[command(subcommand)]
        test: Option<WebhookTest>,
        #[command(flatten)]
        common: Common,
    },
    /// Show who has a node now, and the deployments that it was in
    History {
        /// The node's uid
        node: String,
        /// Only what has happened since then: a span such as 7d, or a time
        #[arg(long, value_name = "TIME", value_parser = crate::terms::past)]
        since: Option<drover_api::Time>,
        /// Add the tasks that changed something, with their diffs
        #[arg(long, conflicts_with = "json")]
        changes: bool,
        /// How many deployments to list, up to 1000
        #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
        limit: u32,
        #[command(flatten)]
        common: Common,
    },
    /// Print who has done what, and why, newest first
    Audit {
        /// Only what was done since then: a span such as 90d, or a time
        #[arg(long, value_name = "TIME", value_parser = crate::terms::past)]
        since: Option<drover_api::Time>,
        /// How many actions to print [default: 100, or all with --since]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
        #[command(flatten)]
        common: Common,
    },
    /// Sign in to a daemon with a browser, at its OpenID provider
    Login {
        /// The provider's name in the daemon's settings, if it has several
        provider: Option<String>,
        /// The port of this machine to which the browser comes back, or 0 for any
        #[arg(long, value_name = "N", default_value_t = 7441)]
        port: u16,
        #[command(flatten)]
        common: Common,
    },
    /// Forget what `drover login` has stored for a daemon
    Logout(Common),
    /// List the queue's messages that could not be answered, or print one
    Parked {
        /// The message whose body to print
        id: Option<i64>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Submission {
    /// A request (JSON or YAML; one envelope or a list), or one or more playbooks
    #[arg(required = true)]
    pub(super) file: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) following: Following,
    /// Run it under a new task_uuid, even if it has run before
    #[arg(long)]
    pub(super) again: bool,
    /// What to call it [default: the file's name]
    #[arg(long)]
    pub(super) name: Option<String>,
    #[command(flatten)]
    pub(super) terms: crate::terms::TermFlags,
    /// An inventory to send with a playbook [default: the daemon's]
    #[arg(short, long, value_name = "FILE")]
    pub(super) inventory: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) common: Common,
    #[command(flatten)]
    pub(super) playbook: crate::input::PlaybookFlags,
}

#[derive(Debug, Args)]
pub(crate) struct Following {
    /// Follow it, as `drover watch` does
    #[arg(short, long)]
    pub(super) watch: bool,
    /// Exit with 2 if a task has changed something, or in a check would
    #[arg(long, requires = "watch")]
    pub(super) fail_on_change: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Launch {
    /// As PROJECT/NAME
    #[arg(value_parser = job_name)]
    pub(super) job: (String, String),
    /// The job's inputs
    #[arg(value_name = "NAME=VALUE")]
    pub(super) inputs: Vec<String>,
    /// An input from a file, or with `-` from standard input, which keeps a secret out of process lists
    #[arg(long = "input-file", value_name = "NAME=FILE")]
    pub(super) input_files: Vec<String>,
    /// Show the commit, the hosts, the batches and the guards, and start nothing
    #[arg(long, conflicts_with = "watch")]
    pub(super) preview: bool,
    /// A branch or a tag that the project's `refs` allow [default: its `ref`]
    #[arg(long = "ref", value_name = "REF")]
    pub(super) reference: Option<String>,
    /// Refuse to start unless the ref is at this commit, as a preview has shown it
    #[arg(long, value_name = "ID")]
    pub(super) commit: Option<String>,
    /// Change no host, and tell what would change
    #[arg(short = 'C', long)]
    pub(super) check: bool,
    /// Begin no sooner: 2027-01-31T22:00+01:00, a local `2027-01-31 22:00` or 22:00, or a span such as 2h
    #[arg(long, value_name = "TIME", value_parser = crate::terms::future)]
    pub(super) at: Option<drover_api::Time>,
    /// Why, for the record
    #[arg(long)]
    pub(super) reason: Option<String>,
    /// Pass this guard, which is recorded and shown
    #[arg(long = "override", value_name = "GUARD", requires = "reason")]
    pub(super) overrides: Vec<String>,
    #[command(flatten)]
    pub(super) following: Following,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Subcommand)]
pub(crate) enum ScheduleOrder {
    /// Let a job's schedule start nothing until it is resumed
    Pause(JobOrder),
    /// Go on with a job's schedule, from its next due time
    Resume(JobOrder),
}

#[derive(Debug, Args)]
pub(crate) struct JobOrder {
    /// As PROJECT/NAME
    #[arg(value_parser = job_name)]
    pub(super) job: (String, String),
    /// Why, for the record
    #[arg(long)]
    pub(super) reason: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Args)]
pub(crate) struct Subject {
    /// The deployment's id, a unique prefix of it, or its task_uuid
    pub(super) id: String,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Args)]
pub(crate) struct Order {
    #[command(flatten)]
    pub(super) subject: Subject,
    /// Why, for the record
    #[arg(long)]
    pub(super) reason: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Common {
    /// Print JSON, for scripts
    #[arg(long, display_order = 100)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) flags: ServerFlags,
}

/// There is no flag for the token itself, because process lists would show it.
#[derive(Debug, Args, Serialize)]
pub(crate) struct ServerFlags {
    /// The daemon's address [default: http://127.0.0.1:7440]
    #[arg(long, value_name = "URL", display_order = 101)]
    server: Option<String>,
    /// A file that holds a token [default: DROVER_TOKEN, else that of `drover login`, else the local daemon's]
    #[arg(long, value_name = "FILE", display_order = 102)]
    token_file: Option<PathBuf>,
    /// Send the token and any passwords to another machine without TLS
    #[arg(long, display_order = 103)]
    allow_plain_http: bool,
}

impl ServerFlags {
    pub(crate) fn names_a_server(&self) -> bool {
        self.server.is_some()
    }
}

#[derive(Debug, Args)]
pub(crate) struct After {
    /// With `host`, the hosts that have begun their play finish it, and no other begins
    #[arg(long, value_name = "WHAT", value_parser = ["task", "host"], default_value = "task")]
    after: String,
}

impl After {
    pub(super) fn is_host(&self) -> bool {
        self.after == "host"
    }
}

#[derive(Debug, Args)]
pub(crate) struct Repeat {
    #[command(flatten)]
    pub(super) order: Order,
    #[command(flatten)]
    pub(super) following: Following,
    /// Pass this guard, which is recorded and shown
    #[arg(long = "override", value_name = "GUARD", requires = "reason")]
    pub(super) overrides: Vec<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Retry {
    #[command(flatten)]
    pub(super) repeat: Repeat,
    /// Let each host of a playbook go on at the task that did not pass
    #[arg(long)]
    pub(super) from_failure: bool,
    /// Go on although a later deployment has made one of its hosts ready
    #[arg(long)]
    pub(super) force: bool,
    /// A label, in place of the original's with that key
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = drover_model::read_label)]
    pub(super) labels: Vec<(String, String)>,
    /// Use this playbook and its project, in place of the stored files
    #[arg(long = "playbook", value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
    /// An inventory to send with it [default: the original's]
    #[arg(short, long, value_name = "FILE", requires = "files")]
    pub(super) inventory: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) flags: crate::input::PlaybookFlags,
}

#[derive(Debug, Args)]
pub(crate) struct GuardOrder {
    /// The guard's name
    pub(super) guard: String,
    /// Why, for the record
    #[arg(long)]
    pub(super) reason: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Subcommand)]
pub(crate) enum WebhookTest {
    /// Send a webhook one message, and say whether it was taken
    Test {
        /// The webhook's name
        name: String,
        #[command(flatten)]
        common: Common,
    },
}

impl Command {
    pub(super) fn common(&self) -> &Common {
        match self {
            Self::Submit(submission) => &submission.common,
            Self::Launch(launch) => &launch.common,
            Self::Jobs {
                schedule: Some(ScheduleOrder::Pause(order) | ScheduleOrder::Resume(order)), ..
            } => &order.common,
            Self::Retry(retry) => &retry.repeat.order.subject.common,
            Self::Webhooks { test: Some(WebhookTest::Test { common, .. }), .. }
            | Self::Webhooks { test: None, common }
            | Self::Freeze(GuardOrder { common, .. })
            | Self::Thaw(GuardOrder { common, .. })
            | Self::Guards(common)
            | Self::Workers(common)
            | Self::Logout(common)
            | Self::Login { common, .. }
            | Self::Audit { common, .. }
            | Self::Jobs { schedule: None, common }
            | Self::Fleet { common, .. }
            | Self::List { common, .. }
            | Self::History { common, .. }
            | Self::Parked { common, .. } => common,
            Self::Status(subject)
            | Self::Show(subject)
            | Self::Watch { subject, .. }
            | Self::Files { subject, .. }
            | Self::Nodes { subject, .. }
            | Self::Tasks { subject, .. }
            | Self::Logs { subject, .. }
            | Self::Why { subject, .. } => &subject.common,
            Self::Stop { order, .. }
            | Self::Pause { order, .. }
            | Self::Resume { order, .. }
            | Self::Approve { order, .. }
            | Self::Reject(order)
            | Self::Redeploy { repeat: Repeat { order, .. }, .. } => &order.subject.common,
        }
    }
}

fn job_name(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .split_once('/')
        .filter(|(project, name)| drover_jobs::is_name(project) && drover_jobs::is_name(name));
    parts
        .map(|(project, name)| (project.to_owned(), name.to_owned()))
        .ok_or("expected PROJECT/NAME, as `drover jobs` lists them")
}

fn names<State: VariantArray + Copy + Into<&'static str>>() -> PossibleValuesParser {
    PossibleValuesParser::new(State::VARIANTS.iter().map(|&state| state.into()))
}
