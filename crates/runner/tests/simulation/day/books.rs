//! The playbooks, inventories and guards of a day.

use std::sync::Arc;

use drover_guard::{Guard, Guards};
use drover_model::{Plan, Quorum};
use drover_playbook::{AdHoc, Selection};
use fastrand::Rng;

use super::diary::{CLOSED, Mode, Order, Rule};
use crate::playbooks;

/// All but the last are in the group `web`. The last is their load balancer.
pub(super) const HOSTS: [&str; 5] = ["w1", "w2", "w3", "w4", "lb"];

/// A playbook of one play, whose steps are `note`, `drain`, `unlist`, `install`, a `pause`, `restore` and `restart`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Book {
    pub(super) file: &'static str,
    pub(super) pace: Pace,
    /// Its `max_fail_percentage` is 0.
    pub(super) is_strict: bool,
    pub(super) canary: Option<Canary>,
    /// `note` has `check_mode: false`.
    pub(super) has_note: bool,
    /// `unlist` runs on the load balancer.
    pub(super) has_delegate: bool,
    pub(super) has_pause: bool,
    /// `install` notifies `restart`.
    pub(super) has_handler: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    Serial(usize),
    Window(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Canary {
    Resumed,
    Approved,
}

impl Book {
    pub(super) const UNDO: Self = Self {
        file: "undo.yml",
        pace: Pace::Serial(1),
        is_strict: false,
        canary: None,
        has_note: false,
        has_delegate: false,
        has_pause: false,
        has_handler: false,
    };
    /// What `drover exec` amounts to. Its one step is `restore`.
    pub(super) const EXEC: Self = Self { file: "", pace: Pace::Window(usize::MAX), ..Self::UNDO };

    pub(super) fn random(file: &'static str, chance: &mut Rng) -> Self {
        let pace = [Pace::Serial(1), Pace::Serial(1), Pace::Serial(2), Pace::Window(1), Pace::Window(2)];
        let pace = pace[chance.usize(..pace.len())];
        let is_serial = matches!(pace, Pace::Serial(_));
        let canary = [None, None, Some(Canary::Resumed), Some(Canary::Approved)][chance.usize(..4)];
        Self {
            file,
            pace,
            is_strict: is_serial && chance.bool(),
            canary: canary.filter(|_| is_serial),
            has_note: chance.u8(..4) == 0,
            has_delegate: chance.u8(..3) == 0,
            has_pause: is_serial && chance.u8(..5) == 0,
            has_handler: chance.u8(..3) == 0,
        }
    }

    /// Each command tells its host which step it is, and which hosts begin together.
    fn text(&self, hosts: &str) -> String {
        let only = |is_so: bool, text: &str| if is_so { text.to_owned() } else { String::new() };
        let (serial, window, batch) = match self.pace {
            Pace::Serial(1) => ("serial: 1, ".to_owned(), String::new(), ""),
            Pace::Serial(size) => {
                (format!("serial: {size}, "), String::new(), "{{ ansible_play_batch | join }}")
            }
            Pace::Window(size) => (String::new(), format!("drover_window: {size}, "), ""),
        };
        let step =
            |name: &str, more: &str| format!("{{name: {name}, {more}command: 'work@{name}@{batch}@'}}, ");
        let tasks = [
            only(self.has_note, &step("note", "check_mode: false, ")),
            step("drain", ""),
            only(self.has_delegate, &step("unlist", "delegate_to: lb, ")),
            step("install", &only(self.has_handler, "notify: restart, ")),
            only(self.has_pause, "{pause: {prompt: go on}}, "),
            step("restore", ""),
        ];
        format!(
            "- {{hosts: '{hosts}', gather_facts: false, {serial}{}vars: {{{window}{}{}}}, tasks: [{}], handlers: [{}]}}",
            only(self.is_strict, "max_fail_percentage: 0, "),
            only(self.canary.is_some(), "drover_pause_after: 1, "),
            only(self.canary == Some(Canary::Approved), "drover_approvals: 1, "),
            tasks.concat(),
            only(self.has_handler, &step("restart", "")),
        )
    }
}

pub(super) fn plan(order: &Order) -> Plan {
    let prefix = if order.is_for_staging { "staging-" } else { "" };
    let [web @ .., balancer] = HOSTS.map(|host| format!("{host} ansible_host={prefix}{host}\n"));
    let mut files = vec![("hosts.ini", format!("{balancer}[web]\n{}", web.concat()))];
    let mut selection = Selection { check: order.mode == Mode::Check, ..Selection::default() };
    if let Mode::Exec | Mode::HarmlessExec = order.mode {
        let (hosts, harmless) = (order.hosts.to_owned(), order.mode == Mode::HarmlessExec);
        selection.ad_hoc = Some(AdHoc { hosts, module: None, arguments: "work@restore@@".into(), harmless });
    } else {
        files.extend([order.book, Book::UNDO].map(|book| (book.file, book.text(order.hosts))));
        selection.playbooks.push(order.book.file.into());
        selection.on_failure = order.on_failure.map(Into::into);
    }
    playbooks::compiled_with(selection, files)
}

pub(super) fn guards(rules: &[Rule]) -> Guards {
    let [(first, second), (third, fourth)] = CLOSED;
    let open = [(0, first), (second, third), (fourth, 24 * 60 - 1)];
    let window = |&(from, to): &(i64, i64)| {
        format!("Mon-Sun 00:{from:02}-{:02}:{:02} UTC", to / 60, to % 60).parse().unwrap()
    };
    let guard = |rule: &Rule| Guard {
        name: rule.name.into(),
        hosts: rule.hosts.iter().map(|&host| (host.to_owned(), String::new())).collect(),
        max_down: Some(rule.max_down as u32),
        windows: open.iter().filter(|_| rule.has_windows).map(window).collect(),
        quorum: rule.needs_approval.then(|| Quorum {
            guard: Some(rule.name.into()),
            needed: 1,
            approvers: Vec::new(),
        }),
        ..Guard::default()
    };
    let addresses = HOSTS.map(|host| (host.to_owned(), format!("{host}:22")));
    Guards::new(rules.iter().map(guard).collect(), Arc::new(addresses.into()))
}
