//! Random playbooks, crashed between any two events. The seed in a failure's message reproduces it.

use std::collections::HashSet;

use drover_model::{CommandKind, Event, NodeState};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{Project, Run, playbook};

const SEEDS: u64 = 300;
const HOSTS: [&str; 4] = ["h1", "h2", "h3", "h4"];

struct Author {
    rng: Rng,
    commands: u32,
}

impl Author {
    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn on_some_hosts(&mut self) -> String {
        format!("inventory_hostname in {:?}", Vec::from_iter(HOSTS.iter().filter(|_| self.one_in(3))))
    }

    /// No two commands of a playbook are alike, nor two items of one.
    fn command(&mut self) -> Value {
        self.commands += 1;
        let trouble = ["fail", "fail", "down", "", "", "", "", ""][self.rng.usize(..8)];
        let trouble = format!("{{{{ '{trouble}' if {} else '' }}}}", self.on_some_hosts());
        json!({"shell": format!("c{}{{{{ item | default('') }}}} {trouble}", self.commands), "register": "last"})
    }

    fn task(&mut self, depth: u32) -> Value {
        let mut task = match self.rng.u32(..14) {
            0..=2 if depth < 3 => {
                let mut block = json!({"block": self.tasks(depth + 1)});
                for section in ["rescue", "always"] {
                    block[section] = if self.one_in(3) { json!([]) } else { self.tasks(depth + 1) };
                }
                return block;
            }
            3 => {
                let actions = ["end_host", "end_batch", "end_play", "clear_host_errors", "flush_handlers"];
                return json!({"meta": self.rng.choice(actions), "when": self.on_some_hosts()});
            }
            4 => json!({"set_fact": {"count": "{{ count | default(0) + 1 }}"}}),
            _ => self.command(),
        };
        let keywords = json!({
            "when": self.on_some_hosts(), "loop": ["x", "y"], "run_once": true, "any_errors_fatal": true, "throttle": 1,
            "ignore_errors": true, "ignore_unreachable": true, "notify": "handler", "retries": 1,
            "changed_when": "count | default(0) is even",
        });
        for (keyword, value) in keywords.as_object().into_iter().flatten().filter(|_| self.one_in(7)) {
            task[keyword] = value.clone();
        }
        task
    }

    fn tasks(&mut self, depth: u32) -> Value {
        (0..self.rng.u32(1..4)).map(|_| self.task(depth)).collect()
    }

    fn project(seed: u64, is_linear: bool) -> Project {
        let mut author = Self { rng: Rng::with_seed(seed), commands: 0 };
        let play = |_| {
            let mut handler = author.command();
            handler["name"] = "handler".into();
            json!({
                "hosts": "all", "gather_facts": false, "serial": author.rng.u32(..4), "force_handlers": author.one_in(3),
                "max_fail_percentage": author.rng.choice([0, 40, 100]), "strategy": if is_linear { "linear" } else { "free" },
                "vars": {"drover_window": if is_linear { 0 } else { author.rng.u32(..3) }},
                "pre_tasks": author.tasks(0), "tasks": author.tasks(0), "handlers": [handler],
            })
        };
        let mut project =
            playbook(&(0..2).map(play).collect::<Value>().to_string()).inventory(&HOSTS.join("\n"));
        project.options.max_busy = author.rng.u32(..4).try_into().ok();
        project
    }
}

/// Now and then it starts anew from the journal, of which it loses the last few events, as a failed commit would.
fn run_with_crashes(project: &Project, rng: &mut Rng, command: Option<CommandKind>) -> Run {
    let (mut run, mut crashes) = (project.start(), 0);
    loop {
        let committed = run.journal.len();
        match command.filter(|_| rng.u32(..12) == 0) {
            Some(kind) => run.command(kind),
            None if !run.advance(|busy| rng.usize(..busy)) => return run,
            None => {}
        }
        if crashes < 6 && rng.u32(..4) == 0 {
            crashes += 1;
            run =
                Run::replaying(run.ledger().plan(), &run.journal[..rng.usize(committed..=run.journal.len())]);
        }
    }
}

fn result(run: &Run) -> (String, String, [String; 4]) {
    (run.ran(), run.outcome(), HOSTS.map(|uid| run.recap(uid)))
}

#[track_caller]
fn assert_sound(run: &Run, seed: u64) {
    assert!(run.ledger().has_ended(), "seed {seed} is stuck: {}", run.outcome());
    let names = run.task_names();
    assert_eq!(
        names.iter().collect::<HashSet<_>>().len(),
        names.len(),
        "seed {seed} ran a task twice: {names:?}"
    );
    for uid in HOSTS {
        let (state, recap) = (run.ledger().node(run.node(uid)).state, run.recap(uid));
        let has_failed = ["failed", "unreachable", "rescued"].iter().any(|count| recap.contains(count));
        assert!(state != NodeState::Error || has_failed, "seed {seed}: {uid} is error with {recap}");
    }
}

#[test]
fn a_linear_playbook_comes_to_the_same_end_whatever_crashes_and_whoever_answers_first() {
    let mut outcomes = HashSet::new();
    for seed in 0..SEEDS {
        let project = Author::project(seed, true);
        let (calm, crashed) = (project.run(), run_with_crashes(&project, &mut Rng::with_seed(seed), None));
        assert_sound(&crashed, seed);
        assert_eq!(result(&crashed), result(&calm), "seed {seed}");
        outcomes.insert(calm.outcome());
    }
    assert!(outcomes.len() > 20, "the playbooks are too much alike: {outcomes:?}");
}

#[test]
fn a_free_playbook_ends_and_runs_no_task_twice_whatever_crashes() {
    for seed in 0..SEEDS {
        assert_sound(&run_with_crashes(&Author::project(seed, false), &mut Rng::with_seed(seed), None), seed);
    }
}

#[test]
fn no_task_starts_after_a_stop_or_a_kill_and_the_run_still_ends() {
    for seed in 0..SEEDS {
        let kind = if seed % 4 < 2 { CommandKind::Stop } else { CommandKind::Kill };
        let run =
            run_with_crashes(&Author::project(seed, seed % 2 == 0), &mut Rng::with_seed(seed), Some(kind));
        assert_sound(&run, seed);
        let mut after = run.journal.iter().skip_while(|(_, event)| !matches!(event, Event::Commanded(_)));
        assert!(!after.any(|(_, event)| matches!(event, Event::TaskStarted { .. })), "seed {seed}");
    }
}
