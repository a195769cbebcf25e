//! What a daemon with these settings would find, without starting one.

use std::time::Duration;

use drover_access::{Account, AccountError};
use drover_model::Access;
use drover_planner::{Listing, Planner, Reach, Settings};
use drover_remote::{Party, SeenWorker};
use drover_store::{ServerFacts, Store, StoreError};

pub use crate::amqp::examine_broker;
use crate::issuers::Issuers;

/// Nothing tells that all workers have answered, so they get this long.
const ROLL_CALL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Grade {
    Fine,
    /// Deployments run, but someone should know.
    Warning,
    /// Deployments will be refused, or fail.
    Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Finding {
    pub grade: Grade,
    pub text: String,
    /// How to mend it.
    pub remedy: Option<&'static str>,
}

impl Finding {
    pub fn fine(text: impl ToString) -> Self {
        Self { grade: Grade::Fine, text: text.to_string(), remedy: None }
    }

    pub fn warning(text: impl ToString, remedy: &'static str) -> Self {
        Self { grade: Grade::Warning, text: text.to_string(), remedy: Some(remedy) }
    }

    pub fn problem(text: impl ToString, remedy: &'static str) -> Self {
        Self { grade: Grade::Problem, text: text.to_string(), remedy: Some(remedy) }
    }

    /// A problem in another program's words. The remedy is that of the first symptom in them, or else `otherwise`.
    pub fn diagnosed(
        cause: impl ToString,
        symptoms: &[(&str, &'static str)],
        otherwise: &'static str,
    ) -> Self {
        let cause = cause.to_string();
        let known = symptoms.iter().find(|(symptom, _)| cause.contains(symptom));
        Self::problem(cause, known.map_or(otherwise, |(_, remedy)| remedy))
    }
}

const DATABASE_SYMPTOMS: [(&str, &str); 7] = [
    ("authentication failed", "Correct the user in database_url, or the password in database_password_file."),
    ("does not exist", "Create it with createdb or createuser, or correct database_url."),
    ("pg_hba.conf", "Allow this machine and user in the server's pg_hba.conf."),
    (
        "certificate",
        "Name the server's CA with sslrootcert= in database_url, and use the name in its certificate.",
    ),
    (
        "unsupported startup parameter",
        "Connect directly, or through a pooler in session mode that lets drover's parameters pass.",
    ),
    ("disk is full", "Free space on the disk of state_dir."),
    ("cannot use", "Make the folder writable for this user, or set state_dir to one that is."),
];

/// Creates a missing SQLite file, as a daemon would, and tries a write to it. It changes nothing on a server.
pub async fn examine_database(settings: &Settings) -> Vec<Finding> {
    let facts = match settings.store().await {
        Ok(store) => look_into(&store).await.map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    match facts {
        Ok(Some(facts)) => judge_server(&facts),
        Ok(None) => vec![Finding::fine("SQLite, which serves one machine")],
        Err(cause) => {
            let otherwise = "Check database_url, and that the server runs and can be reached from here.";
            vec![Finding::diagnosed(cause, &DATABASE_SYMPTOMS, otherwise)]
        }
    }
}

/// Whether the master keys open all that is stored.
pub async fn examine_keys(settings: &Settings) -> Vec<Finding> {
    let Ok(store) = settings.store().await else { return Vec::new() };
    let keys = match store.check_keys().await {
        Err(StoreError::Key(cause)) => Some(Finding::problem(
            cause,
            "Put the missing keys back, above any that the file has now, or correct secrets_key_file.",
        )),
        // What is wrong with the database itself is a finding already.
        Ok(0) | Err(_) => None,
        Ok(count) => Some(Finding::fine(format!("the master keys open all {count} stored keys"))),
    };
    let unsealed = store.count_unsealed().await.ok().filter(|&count| count > 0).map(|count| {
        Finding::warning(
            format!("earlier deployments are not wholly encrypted: {count}"),
            "Once they have ended, run `drover key rotate --to-newest`.",
        )
    });
    keys.into_iter().chain(unsealed).collect()
}

async fn look_into(store: &Store) -> Result<Option<ServerFacts>, StoreError> {
    if store.is_local() {
        store.try_writing().await?;
        store.close().await?;
    }
    store.server_facts().await
}

fn judge_server(facts: &ServerFacts) -> Vec<Finding> {
    let tables = if facts.has_tables { "with drover's tables" } else { "without drover's tables so far" };
    let mut findings = vec![Finding::fine(format!("PostgreSQL {}, {tables}", facts.version))];
    if let Some(unfitness) = facts.unfitness() {
        findings.push(Finding::problem(unfitness, "A daemon refuses to start on it."));
    }
    if facts.is_read_only {
        findings.push(Finding::problem("it is read-only", "Point database_url at the primary server."));
    } else if !facts.may_create_tables {
        findings.push(Finding::problem(
            "this user may not create tables, which drover does when it starts",
            "Make the user the database's owner: ALTER DATABASE name OWNER TO user.",
        ));
    }
    if !facts.is_durable {
        findings.push(Finding::warning(
            "fsync is off, so a crash of the server's machine can lose commits, after which a task could run twice",
            "Turn fsync on.",
        ));
    }
    findings
}

/// Reads each credential, and fetches each project as its account.
pub fn examine_jobs(settings: &Settings, planner: &Planner) -> Vec<Finding> {
    let mut findings = Vec::new();
    for name in settings.credentials.keys() {
        let access = Access { account: None, credentials: vec![name.clone()] };
        findings.push(match planner.playbook_runtime().credentials.rights(&access) {
            Ok(_) => Finding::fine(format!("the credential {name} can be read")),
            Err(error) => Finding::problem(error, "Correct its file or its command."),
        });
    }
    let accounts = settings.accounts().into_iter().map(|(key, name)| (key, Account::find(Some(name))));
    let mut can_fetch = true;
    for (key, error) in accounts.filter_map(|(key, found)| Some((key, found.err()?))) {
        can_fetch = false;
        findings.push(match error {
            AccountError::Forbidden(name) => Finding::warning(
                format!("{key}: this process cannot act as {name}, so no project is fetched"),
                "`drover jobs` shows what the daemon finds.",
            ),
            _ => Finding::problem(format!("{key}: {error}"), "Give it an account of its own, with a home."),
        });
    }
    for name in settings.projects.keys().filter(|_| can_fetch) {
        planner.projects().refresh(name);
        findings.push(match planner.projects().listing(name).borrow().clone() {
            Listing { problem: Some(problem), .. } => Finding::problem(
                format!("project {name}: {problem}"),
                "Correct its `git`, its `ref` or its drover-jobs.yml, or let its account read the repository.",
            ),
            Listing { jobs, .. } => {
                Finding::fine(format!("project {name} is fetched, with jobs: {}", jobs.map_or(0, |(_, jobs)| jobs.iter().count())))
            }
        });
    }
    findings
}

pub async fn examine_issuers(settings: &Settings) -> Vec<Finding> {
    let issuers = match Issuers::new(settings) {
        Ok(issuers) => issuers,
        Err(error) => return vec![Finding::problem(error, "Correct it.")],
    };
    let mut findings = Vec::new();
    for issuer in issuers.iter() {
        findings.push(match issuer.examine().await {
            Ok(keys) => Finding::fine(format!("{} answers, with keys: {keys}", issuer.name)),
            Err(error) => {
                Finding::problem(error, "Check its `issuer`, and that it can be reached from here.")
            }
        });
    }
    findings
}

/// It first gives the workers time to answer.
pub async fn examine_zones(reach: &Reach) -> Vec<Finding> {
    if reach.zones.is_empty() {
        return Vec::new();
    }
    tokio::time::sleep(ROLL_CALL).await;
    let mut findings = Vec::new();
    for zone in &reach.zones {
        let (name, workers) = (&zone.post().identity().zone, zone.workers());
        let (serving, refused): (Vec<_>, Vec<_>) = workers.iter().partition(|worker| worker.serves());
        findings.push(match serving.len() {
            0 => Finding::problem(
                format!("{name} has no worker"),
                "Start `drover worker` there, and see its log.",
            ),
            count => Finding::fine(format!("{name} has workers: {count}")),
        });
        findings.extend(refused.iter().map(|SeenWorker { name: worker, refusal, .. }| {
            Finding::warning(
                format!("in {name}, {worker} is refused: {}", refusal.as_deref().unwrap_or_default()),
                "Give it the zone's key, and the daemons' release.",
            )
        }));
    }
    findings
}
