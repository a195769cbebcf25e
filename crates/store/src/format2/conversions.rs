//! Format 2's types as working ones. Those that the present format has replaced are only read.

use drover_model::stored::{FromWorking, IntoWorking};
use drover_model::{self as now, playbook, read_and_write_as, read_as};

use super::*;

read_as! {
    struct TaskResult as playbook::TaskResult {
        status, changed, label, message, value, variables, facts, calls, notify, remarks, is_partial,
        is_quiet, ends_loop, left_stray, rest, pause [lessons => effects]; is_hidden: false, ends_run: false,
        is_unreached: false, output: String::new()
    }
    struct Lessons as playbook::ResultEffects {
        included, delegate, inventory, departed, clears_facts, resets_connection; registered: Default::default(),
        is_immediate: false
    }
    struct Node as now::Node { uid, target, role }
    struct Target as now::Target { connection, run_as, escalation; access: None, zone: None }
    struct Escalation as now::Escalation { method, program, flags, password; even_to_same_user: false }
    struct Plan as now::Plan { nodes, groups, program, max_busy, reporting, terms }
    struct Terms as now::Terms {
        submitter, labels, at, not_after, overrides, quorums, rehearsal, is_ad_hoc, rollback, rolls_back;
        undone_labels: Default::default(), redeploys_on_failure: false, playbook: None, repairs: false, retry: None,
        listed_addresses: Default::default(), job: None, begin_by: None, guard_members: Vec::new(),
        approved_guards: Vec::new()
    }
    enum Program as now::Program { Graph(graph), Playbook(playbook) }
    struct Playbook as playbook::Playbook {
        plays, batches, steps, stride, definitions, source, blobs, warnings, secrets, is_secret, is_check,
        inherited [may_recast => may_rebatch]; later_playbooks: Vec::new(), index: Default::default()
    }
    struct Batch as playbook::Batch { play, hosts; set: None }
    struct Inheritance as playbook::RetryState {
        changes, secrets, hosts, from_failure [memories => saved_vars];
        canaries: Default::default(), pauses: Vec::new(), owes_handlers_at_once: false
    }
    enum StopReason as now::StopReason { Budget(group), Operator(command), Overdue }
    enum PlaybookEvent as playbook::PlaybookEvent {
        BatchBegan { batch }, Decided { node, task, holds }, Listed { node, task, items },
        Retried { node, task, delay, retries_left }, ItemFinished { node, task, result },
        Finished { node, task, result }, SoakRound, Soaked, Grown(growth), LoginAdded(node),
        Concealed(secrets), Halted { reason, max_fail_passed } [Cast => Batching]
    }
    enum Step as playbook::Step {
        Task(task), Enter(block), Rescue, Always, Leave, EnterRole { role, once, leave }, LeaveRole, Flush,
        Handler { handler, after }, Return, End
    }
    struct Call as playbook::Call { branch, variables, overridden; key: None }
    struct Growth as playbook::Growth {
        site, name, play, steps, handlers, definitions, source; is_for_whole_play: true
    }
    struct Cast as playbook::Batching { kept, batches, joining, groups, barred, error }
    enum Event as now::Event {
        Began, Admitted, NodeReached { node, boot }, NodeOffline { node, cause }, TaskStarted { node, task },
        AttemptStarted { node, on, deadline, action, run_as; only_looks: false, blobs: Vec::new(), is_unstamped: false },
        AttemptEnded { node, outcome }, TaskEnded { node, task, status, cause }, NodeCharged { node, cause },
        NodeEnded { node, state, cause }, Playbook(event), Commanded(command), Held { kind, reason, quorum },
        RoomTaken { nodes, unused; kept_broken: Vec::new(), visits: Vec::new() },
        RoomReturned { node, is_mended }, RoomForfeited { node }, Overdue,
        Stopped(reason), DrainExpired, Ended { error }
    }
}

impl IntoWorking<playbook::Task> for Task {
    fn into_working(self) -> playbook::Task {
        let Self {
            name,
            known_as,
            place,
            is_handler,
            definition,
            effect,
            loops,
            once,
            fatal,
            throttle,
            notify,
        } = self;
        let (effect, pace) =
            (effect.into_working(), playbook::Pace { once, shares_result: once, fatal, throttle });
        playbook::Task {
            name,
            known_as,
            place,
            is_handler,
            definition,
            effect,
            loops,
            pace,
            notify,
            ..Default::default()
        }
    }
}

impl IntoWorking<now::Rollback> for Rollback {
    fn into_working(self) -> now::Rollback {
        now::Rollback { name: self.name, plan: (*self.plan).into_working() }
    }
}

read_and_write_as! {
    struct Group as now::Group { name, members, budget }
    struct Quorum as now::Quorum { guard, needed, approvers }
    enum Reporting as now::Reporting { Tasks(transitions), Failures, Own(reply) }
    struct Transitions as now::Transitions { ready, error, stopped }
    struct Reply as now::Reply { method, uids, notes }
    struct Graph as now::Graph { tasks, names, works, edges, failures_block }
    struct TaskName as now::TaskName { text, limit }
    enum Work as now::Work { Nothing, Pretend, Run(job) }
    struct Job as now::Job { action, place, touches, timeout, retries, retries_are_stated, repeats, interval }
    enum Place as now::Place { Node, Master }
    struct Action as now::Action { task_type, parameters }
    enum Role as now::Role { Member, Auxiliary }
    enum EscalationMethod as now::EscalationMethod { Sudo, Su, Doas }
    enum Connection as now::Connection { Local, Ssh(ssh) }
    struct Ssh as now::Ssh { host, port, user, private_key_file, arguments, password, program, resets }

    struct Source as playbook::Source { format, json }
    struct Blob as now::Blob { digest, size; content: None }
    struct Play as playbook::Play {
        name, first_step, strategy, max_fail, pause_after, expected_tasks, handlers, excuses_unheard, may_clear,
        approvals, soak, is_harmless [is_cast_late => is_batched_late]
    }
    enum Strategy as playbook::Strategy { Linear, Free, Window(size) }
    enum Tolerance as now::Tolerance { Nodes(count), MicroPercent(share) }
    struct Soak as playbook::Soak { step, lasts, every }
    struct Handler as playbook::Handler { names, listen, list, entry }
    struct Block as playbook::Block { rescue, always, leave, forces_handlers }
    enum Effect as playbook::Effect { Action, Call, Include { branches, after }, Meta(meta) }
    enum Meta as playbook::Meta {
        Noop, EndHost, EndRole, EndBatch, EndPlay, ClearHostErrors, FlushHandlers { after }
    }
    enum InventoryChange as playbook::InventoryChange {
        Host { name, groups, variables }, Group { host, group, parents }, Refreshed(source)
    }
    struct Legacy as playbook::HostProgress { finished, bookmarks, once }
    struct Bookmark as playbook::Bookmark { path, handlers }
    struct Landmark as playbook::Landmark { task, twins, call, is_behind }

    struct Command as now::Command { kind, actor, reason, hold }
    struct Boot as now::Boot { machine_id, boot_id, home }
    struct Outcome as now::Outcome {
        verdict, exit_status, cause, may_be_alive, boot, data; output: String::new(), strays: Vec::new(),
        secrets: Box::default()
    }
    struct Remarks as playbook::Remarks { delegate, diff, detail, warnings }
}

impl FromWorking<now::Task> for GraphTask {
    fn from_working(&now::Task { node, name, work, fail_on_error }: &now::Task) -> Self {
        Self(node.map(|node| node.0), name, work, fail_on_error)
    }
}

impl IntoWorking<now::Task> for GraphTask {
    fn into_working(self) -> now::Task {
        now::Task { node: self.0.into_working(), name: self.1, work: self.2, fail_on_error: self.3 }
    }
}

impl FromWorking<now::Edges> for Edges {
    fn from_working(edges: &now::Edges) -> Self {
        let (offsets, successors) = edges.rows();
        Self { offsets: offsets.to_vec(), successors: successors.iter().map(|task| task.0).collect() }
    }
}

impl IntoWorking<now::Edges> for Edges {
    fn into_working(self) -> now::Edges {
        now::Edges::from_rows(self.offsets, self.successors.into_working())
    }
}
