//! Random playbooks, with the keywords that change who runs what and when.

use std::sync::Arc;

use async_trait::async_trait;
use drover_exec::playbook_actions;
use drover_inventory::Bundle;
use drover_model::Plan;
use drover_model::playbook::Evaluator;
use drover_playbook::{Home, Options, PlaybookRuntime, Selection, compile};
use drover_runner::Evaluators;
use fastrand::Rng;

/// A host that another deployment holds.
pub(crate) const TAKEN: &str = "taken";
const PLAY_KEYWORDS: [&str; 6] = [
    "vars: {drover_soak: {command: work, seconds: 3, every: 2}}",
    "serial: 2",
    "max_fail_percentage: 40",
    "any_errors_fatal: true",
    "force_handlers: true",
    "strategy: free",
];
const TASK_KEYWORDS: [&str; 10] = [
    "ignore_errors: true",
    "ignore_unreachable: true",
    "loop: [1, 2]",
    "notify: restart",
    "delegate_to: helper",
    "throttle: 1",
    "timeout: 5",
    "async: 6, poll: 1",
    "when: inventory_hostname != 'h1'",
    "register: result, until: result is success, retries: 1, delay: 1",
];

const GROWING_TASKS: [&str; 5] = [
    "{include_tasks: '{{ \"odd\" if inventory_hostname in [\"h1\", \"h3\"] else \"even\" }}.yml'}",
    "{include_tasks: odd.yml, loop: [1, 2], loop_control: {loop_var: pass}}",
    "{include_role: {name: nested}}",
    "{add_host: {name: '{{ item }}', groups: web}, loop: [added, taken]}",
    "{add_host: {name: added, groups: web}}",
];

pub(crate) struct Interpreters;

#[async_trait]
impl Evaluators for Interpreters {
    async fn prepare(
        &self,
        id: drover_model::DeploymentId,
        plan: &Arc<Plan>,
    ) -> Result<Option<Box<dyn Evaluator>>, drover_model::playbook::Unready> {
        drover_playbook::evaluator(id, plan, &playbook_runtime(), &|_| Err("no file is stored".to_owned()))
    }
}

pub(crate) fn playbook_runtime() -> PlaybookRuntime {
    PlaybookRuntime::new(playbook_actions(), None, Default::default())
}

/// `inventory` is added to that of the hosts `helper` and `h1` onwards, which are the group `web`.
pub(crate) fn random_playbook(chance: &mut Rng, inventory: &str) -> Plan {
    let play = |chance: &mut Rng| {
        let (keywords, tasks) = (some_of(&PLAY_KEYWORDS, chance), tasks(chance, true));
        format!(
            "- {{hosts: web, gather_facts: false, {keywords}tasks: {tasks}, handlers: [{{name: restart, command: work}}]}}\n"
        )
    };
    let text = String::from_iter((0..chance.usize(1..3)).map(|_| play(chance)));
    compiled([
        ("site.yml", text),
        ("hosts.ini", format!("helper\n[web]\nh[1:{}]\n{inventory}", chance.u8(1..5))),
        ("odd.yml", tasks(chance, false)),
        ("even.yml", tasks(chance, false)),
        (
            "roles/nested/tasks/main.yml",
            "[{command: work, notify: own}, {include_tasks: even.yml}]".to_owned(),
        ),
        ("roles/nested/handlers/main.yml", "[{name: own, command: work}]".to_owned()),
    ])
}

/// `site.yml`, on `hosts.ini`.
pub(crate) fn compiled<const N: usize>(texts: [(&str, String); N]) -> Plan {
    compiled_with(Selection { playbooks: vec!["site.yml".into()], ..Selection::default() }, texts.into())
}

/// On `hosts.ini`.
pub(crate) fn compiled_with(selection: Selection, texts: Vec<(&str, String)>) -> Plan {
    let mut files = Bundle::default();
    texts.into_iter().for_each(|(path, text)| files.insert(path, text).unwrap());
    let selection = Selection { inventories: vec!["hosts.ini".into()], ..selection };
    compile(Home::Inline(files), selection, &Options::default(), &playbook_runtime(), &|_| Err(String::new()))
        .unwrap()
        .plan
}

fn some_of(keywords: &[&str], chance: &mut Rng) -> String {
    keywords.iter().filter(|_| chance.u8(..5) == 0).map(|keyword| format!("{keyword}, ")).collect()
}

fn tasks(chance: &mut Rng, may_nest: bool) -> String {
    let task = |chance: &mut Rng| match chance.u8(..5) {
        0 if may_nest => {
            format!(
                "{{block: {}, rescue: {}, always: {}}}",
                tasks(chance, false),
                tasks(chance, false),
                tasks(chance, false)
            )
        }
        1 if may_nest => GROWING_TASKS[chance.usize(..GROWING_TASKS.len())].to_owned(),
        _ => format!("{{{}command: work}}", some_of(&TASK_KEYWORDS, chance)),
    };
    format!("[{}]", Vec::from_iter((0..chance.usize(1..4)).map(|_| task(chance))).join(", "))
}
