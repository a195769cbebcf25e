//! What a receiver is sent.

use drover_model::Occasion;
use drover_store::Notification;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

/// A chat shows little more, and refuses much more.
const MOST_QUOTED_CHARACTERS: usize = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Json,
    /// Mattermost reads it too.
    Slack,
}

/// What the reader of a chat needs in order to act.
pub(crate) struct Aside {
    /// Why it was submitted.
    pub(crate) reason: Option<String>,
    pub(crate) link: Option<Url>,
}

impl Aside {
    fn lines(&self) -> String {
        let reason = self.reason.iter().map(|reason| format!("\nSubmitted for {}", quoted(reason)));
        reason.chain(self.link.iter().map(|link| format!("\n{link}"))).collect()
    }
}

impl Format {
    /// `deployment` and `node` are the API's objects. Only a chat is given `aside`.
    pub(crate) fn body(
        self,
        notification: &Notification,
        deployment: &Value,
        node: Option<&Value>,
        aside: &Aside,
    ) -> String {
        let mut data = json!({"deployment": deployment});
        if let Some(node) = node {
            data["node"] = node.clone();
        }
        let kind = format!("deployment.{}", <&str>::from(notification.occasion));
        match self {
            Self::Json => {
                json!({"type": kind, "timestamp": notification.created_at.to_string(), "data": data})
            }
            Self::Slack => json!({"text": sentence(notification, &data) + &aside.lines()}),
        }
        .to_string()
    }

    /// For an entry of the audit trail.
    pub(crate) fn action(self, notification: &Notification) -> String {
        let mut entry = Value::from(notification.snapshot.clone());
        entry["at"] = notification.created_at.to_string().into();
        let kind = if notification.occasion == Occasion::Skipped { "schedule.skipped" } else { "action" };
        let what = entry["kind"].as_str().unwrap_or_default().replace('_', " ");
        let parts =
            [given(" ", &entry["subject"]), given(" by ", &entry["actor"]), given(": ", &entry["reason"])];
        match self {
            Self::Json => json!({"type": kind, "timestamp": entry["at"], "data": {"action": entry}}),
            Self::Slack => json!({"text": format!("Action: {what}{}", parts.concat())}),
        }
        .to_string()
    }

    pub(crate) fn test(self, actor: &str, now: jiff::Timestamp) -> String {
        match self {
            Self::Json => json!({"type": "webhook.test", "timestamp": now, "data": {"actor": actor}}),
            Self::Slack => {
                json!({"text": format!("This is a test of drover's webhook, by {}.", quoted(actor))})
            }
        }
        .to_string()
    }
}

fn sentence(notification: &Notification, data: &Value) -> String {
    let (deployment, node) = (&data["deployment"], &data["node"]);
    let news = match notification.occasion {
        Occasion::Started => "has started".to_owned(),
        Occasion::Waiting => format!("is waiting{}", given(": ", &deployment["reason"])),
        Occasion::Resumed => "goes on".to_owned(),
        Occasion::NodeFailed => {
            format!("has a failure{}{}", given(" on ", &node["uid"]), given(": ", &node["cause"]))
        }
        Occasion::Ready => {
            let ready = &deployment["nodes"]["ready"];
            format!("is ready on {ready} node{}", if ready == 1 { "" } else { "s" })
        }
        Occasion::Error => format!("has ended in error{}", given(": ", &deployment["reason"])),
        Occasion::Changed => {
            let (count, is_real) = (&deployment["changed_hosts"], deployment["rehearsal"].is_null());
            format!(
                "{} {count} host{}",
                if is_real { "has changed" } else { "would change" },
                if count == 1 { "" } else { "s" }
            )
        }
        Occasion::Action | Occasion::Skipped => String::new(),
    };
    let overrides = String::from_iter(
        deployment["overrides"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|guard| given(" OVERRIDING guard ", guard)),
    );
    let about = [
        given(" ", &deployment["name"]),
        given(" by ", &deployment["submitter"]),
        given(", rehearsed as ", &deployment["rehearsal"]),
        overrides,
    ];
    format!("Deployment {}{} {news}", notification.deployment.short(), about.concat())
}

fn given(before: &str, text: &Value) -> String {
    text.as_str().map(|text| format!("{before}{}", quoted(text))).unwrap_or_default()
}

/// Within a code span neither chat makes links, mentions or styles. Slack still needs its three entities.
fn quoted(text: &str) -> String {
    let plain = text.chars().take(MOST_QUOTED_CHARACTERS).map(|character| match character {
        '`' => '\'',
        _ if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}') => ' ',
        _ => character,
    });
    format!("`{}`", String::from_iter(plain).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

#[cfg(test)]
mod tests {
    use drover_model::{DeploymentId, Timestamp};

    use super::*;

    #[test]
    fn one_node_is_not_spoken_of_as_several() {
        let ready = Notification {
            id: 1,
            deployment: DeploymentId::random(),
            occasion: Occasion::Ready,
            uid: None,
            snapshot: serde_json::Map::new(),
            created_at: Timestamp(0),
            tries: 1,
        };
        let said = |count: u32| sentence(&ready, &json!({"deployment": {"nodes": {"ready": count}}}));
        assert!(said(1).ends_with("is ready on 1 node") && said(2).ends_with("is ready on 2 nodes"));
    }

    #[test]
    fn users_text_cannot_mention_link_or_leave_its_quotes() {
        assert_eq!(quoted("`<!channel>`\n@all &"), "`'&lt;!channel&gt;' @all &amp;`");
    }
}
