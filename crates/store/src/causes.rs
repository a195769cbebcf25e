//! The stored form of causes and reasons.
//!
//! A playbook's may quote what a task printed or was given, so with a key they are encrypted. Beside each stands what
//! drover can say of it in its own words, for the SQL views and for those who lack the key. A graph's are such words.

use drover_model::{DeploymentId, Hold, HoldKind, Ledger, NodeIx, Outcome, TaskStatus};
use serde::{Deserialize, Serialize};

use crate::changes::Ending;
use crate::error::{Result, StoreError};
use crate::sealing::{self, Key};
use crate::{Store, codec};

pub(crate) const ENCRYPTED: &str = "(its message is encrypted)";

/// The columns `cause` and `sealed_cause`.
pub(crate) struct StoredCause {
    pub(crate) clear: Option<String>,
    pub(crate) sealed: Option<String>,
}

/// Why a deployment waits, or has failed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reasons {
    pub reason: Option<String>,
    pub holds: Vec<Hold>,
}

/// The columns `reason` and `holds`, and `sealed_reasons`.
pub(crate) struct StoredReasons {
    pub(crate) clear: Reasons,
    pub(crate) sealed: Option<String>,
}

impl StoredCause {
    /// `own_words` are made of nothing but names and numbers.
    fn new(
        ledger: &Ledger,
        key: Option<&Key>,
        cause: Option<&str>,
        own_words: impl FnOnce() -> Option<String>,
    ) -> Result<Self> {
        let in_clear = || Self { clear: cause.map(str::to_owned), sealed: None };
        let Some(cause) = cause.filter(|_| key.is_some() && ledger.plan().playbook().is_some()) else {
            return Ok(in_clear());
        };
        let clear = match own_words() {
            Some(words) if words == cause => return Ok(in_clear()),
            Some(words) => format!("{words} {ENCRYPTED}"),
            None => ENCRYPTED.to_owned(),
        };
        Ok(Self { clear: Some(clear), sealed: Some(sealing::seal_text(key, cause)?) })
    }

    pub(crate) fn of_ending(ledger: &Ledger, key: Option<&Key>, ending: &Ending) -> Result<Self> {
        Self::new(ledger, key, ending.cause.as_deref(), || {
            let verdict = ending.attempt.map(|(_, verdict)| verdict);
            let verdict = verdict.filter(|&verdict| verdict != drover_model::Verdict::Passed);
            exit_status_in_words(ending.exit_status).or(verdict.map(|it| <&str>::from(it).to_owned()))
        })
    }

    pub(crate) fn of_node(ledger: &Ledger, key: Option<&Key>, node: NodeIx) -> Result<Self> {
        let status = ledger.node(node);
        Self::new(ledger, key, status.cause.as_deref(), || {
            let task = status.failure?.0?;
            let run =
                status.task.as_ref().filter(|run| run.task == task && run.status == Some(TaskStatus::Error));
            let how = exit_status_in_words(run.and_then(|run| run.outcome()?.exit_status));
            let how = how.map(|how| format!(": {how}")).unwrap_or_default();
            Some(format!("task \"{}\" failed{how}", ledger.plan().task_name(task)))
        })
    }
}

fn exit_status_in_words(status: Option<i32>) -> Option<String> {
    Outcome::exited(status?).cause
}

impl Reasons {
    pub(crate) fn of(ledger: &Ledger) -> Self {
        Self { reason: ledger.reason(), holds: ledger.holds().to_vec() }
    }

    /// A failure may quote a task's message, and the hold of a `pause` task is its prompt.
    pub(crate) fn stored(mut self, key: Option<&Key>, has_failed: bool) -> Result<StoredReasons> {
        let is_prompt = |hold: &Hold| hold.kind == HoldKind::Task;
        if key.is_none() || !(has_failed || self.holds.iter().any(is_prompt)) {
            return Ok(StoredReasons { clear: self, sealed: None });
        }
        let sealed = Some(sealing::seal_text(key, &codec::to_json(&self)?)?);
        let prompts = self.holds.iter_mut().filter(|hold| is_prompt(hold)).map(|hold| &mut hold.reason);
        self.reason.iter_mut().chain(prompts).for_each(|text| ENCRYPTED.clone_into(text));
        Ok(StoredReasons { clear: self, sealed })
    }
}

impl StoredReasons {
    pub(crate) fn of(ledger: &Ledger, key: Option<&Key>, note: &str) -> Result<Self> {
        let mut reasons = Reasons::of(ledger);
        reasons.reason.iter_mut().for_each(|reason| reason.push_str(note));
        let has_failed = ledger.has_ended() && reasons.reason.is_some();
        reasons.stored(key.filter(|_| ledger.plan().playbook().is_some()), has_failed)
    }
}

impl Store {
    /// What a `sealed_cause` says. None if it is null, and also if it does not open, so that the loss of a key or
    /// damage to one row leaves every list readable.
    pub async fn open_cause(
        &self,
        deployment: DeploymentId,
        sealed: Option<String>,
    ) -> Result<Option<String>> {
        let Some(sealed) = sealed else { return Ok(None) };
        match self.open_text(deployment, sealed).await {
            Err(StoreError::Key(_) | StoreError::File { .. } | StoreError::Damaged(_)) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// The same for `sealed_reasons`.
    pub async fn open_reasons(
        &self,
        deployment: DeploymentId,
        sealed: Option<String>,
    ) -> Result<Option<Reasons>> {
        Ok(self.open_cause(deployment, sealed).await?.and_then(|json| serde_json::from_str(&json).ok()))
    }
}
