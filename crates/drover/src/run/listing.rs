//! What a playbook would do, shown in place of a run.

use std::collections::BTreeSet;

use clap::Args;
use drover_playbook::Compiled;

use crate::exit::Exit;
use crate::text;

#[derive(Debug, Args)]
#[command(next_help_heading = "In place of a run")]
#[group(id = "listing")]
pub(super) struct Flags {
    /// Only check the playbook
    #[arg(long)]
    syntax_check: bool,
    /// List each play's hosts
    #[arg(long)]
    list_hosts: bool,
    /// List each play's tasks, short of those that includes bring in
    #[arg(long)]
    list_tasks: bool,
    /// List each play's tags
    #[arg(long)]
    list_tags: bool,
}

impl Flags {
    pub(super) fn is_wanted(&self) -> bool {
        self.syntax_check || self.list_hosts || self.list_tasks || self.list_tags
    }

    pub(super) fn print(&self, name: &str, Compiled { plan, tags, .. }: &Compiled) -> anyhow::Result<Exit> {
        let mut lines = vec![format!("playbook: {name}")];
        let listed =
            |tags: BTreeSet<&String>| Vec::from_iter(tags.into_iter().map(String::as_str)).join(", ");
        if let Some(playbook) = plan.playbook()
            && (self.list_hosts || self.list_tasks || self.list_tags)
        {
            for (ix, play) in playbook.plays.iter().enumerate() {
                lines.extend([String::new(), format!("  play #{}: {}", ix + 1, play.name)]);
                let hosts =
                    playbook.batches.iter().filter(|batch| batch.play == ix).flat_map(|batch| &batch.hosts);
                let tasks = Vec::from_iter(
                    playbook.tasks_of(play).filter(|task| !task.is_handler && task.name != "Gathering Facts"),
                );
                if self.list_hosts {
                    lines.push(format!("    hosts ({}):", hosts.clone().count()));
                    lines.extend(hosts.map(|&node| format!("      {}", plan.node(node).uid)));
                }
                if self.list_tasks {
                    lines.push("    tasks:".to_owned());
                    lines.extend(tasks.iter().map(|task| {
                        format!(
                            "      {}  TAGS: [{}]",
                            task.name,
                            listed(tags[task.definition].iter().collect())
                        )
                    }));
                }
                lines.extend(self.list_tags.then(|| {
                    format!(
                        "      TASK TAGS: [{}]",
                        listed(tasks.iter().flat_map(|task| &tags[task.definition]).collect())
                    )
                }));
            }
        }
        lines.iter().try_for_each(|line| text::print(text::line(line)))?;
        Ok(Exit::Ready)
    }
}
