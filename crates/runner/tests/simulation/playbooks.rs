//! Random playbooks, with the keywords that change who runs what and when.

use std::path::Path;

use drover_exec::playbook_actions;
use drover_inventory::Bundle;
use drover_model::Plan;
use drover_playbook::{Hosts, Options, Selection, compile};
use fastrand::Rng;

const PLAY_KEYWORDS: [&str; 5] = [
    "serial: 2",
    "max_fail_percentage: 40",
    "any_errors_fatal: true",
    "force_handlers: true",
    "strategy: free",
];
const TASK_KEYWORDS: [&str; 9] = [
    "ignore_errors: true",
    "ignore_unreachable: true",
    "loop: [1, 2]",
    "notify: restart",
    "delegate_to: helper",
    "throttle: 1",
    "timeout: 5",
    "when: inventory_hostname != 'h1'",
    "register: result, until: result is success, retries: 1, delay: 1",
];

pub(crate) fn random_playbook(chance: &mut Rng) -> Plan {
    let play = |chance: &mut Rng| {
        let (keywords, tasks) = (some_of(&PLAY_KEYWORDS, chance), tasks(chance, true));
        format!(
            "- {{hosts: web, gather_facts: false, {keywords}tasks: {tasks}, handlers: [{{name: restart, command: work}}]}}\n"
        )
    };
    let text = String::from_iter((0..chance.usize(1..3)).map(|_| play(chance)));
    let mut files = Bundle::default();
    files.insert("site.yml", text.as_str()).unwrap();
    files.insert("hosts.ini", format!("helper\n[web]\nh[1:{}]", chance.u8(1..5)).as_str()).unwrap();
    let options = Options { actions: playbook_actions(), ..Options::default() };
    compile(
        &files,
        Path::new("site.yml"),
        Hosts::Read(Path::new("hosts.ini")),
        &Selection::default(),
        &options,
    )
    .unwrap()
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
        _ => format!("{{{}command: work}}", some_of(&TASK_KEYWORDS, chance)),
    };
    format!("[{}]", Vec::from_iter((0..chance.usize(1..4)).map(|_| task(chance))).join(", "))
}
