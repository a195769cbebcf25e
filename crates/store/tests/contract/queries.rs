//! The read side.

use std::time::Duration;

use drover_api::{Action, NodeCounts, Paging, TaskSpan};
use drover_model::{
    ActionKind, Command, CommandKind, DeploymentId, DeploymentState, Event, NodeIx, NodeState, Origin,
    Outcome, TaskStatus, Timestamp, Verdict,
};
use drover_query::{AttemptFilter, DeploymentFilter, NodeFilter, Timeline};
use drover_store::NewDeployment;

use crate::fixture::*;

const ALL: Paging = Paging { cursor: None, limit: None };

on_both_databases![
    a_deployment_is_found_by_id_task_uuid_or_prefix,
    deployments_are_listed_newest_first_and_filtered,
    an_overview_has_counts_budgets_actions_and_retries,
    nodes_are_paged_filtered_and_read_by_change,
    attempts_and_their_output_belong_to_their_node,
    attempts_are_found_across_many_commits,
    a_timeline_counts_each_task_once_however_often_it_is_read,
    a_held_node_shows_in_its_history_until_it_is_released,
    totals_and_parked_messages_cover_the_whole_database,
];

fn told(actions: &[Action]) -> Vec<(ActionKind, &str, Option<&str>)> {
    actions.iter().map(|action| (action.kind, action.actor.as_str(), action.reason.as_deref())).collect()
}

async fn a_deployment_is_found_by_id_task_uuid_or_prefix(fixture: Fixture) {
    let ids = ["abc00000-0000-4000-8000-000000000001", "abd00000-0000-4000-8000-000000000002"];
    let [first, second] = ids.map(|id| id.parse().unwrap());
    fixture.accept(NewDeployment { id: first, ..request("one") }).await;
    fixture.accept(NewDeployment { id: second, task_uuid: ids[0].into(), ..request("two") }).await;
    let later_run = "fff00000-0000-4000-8000-000000000003".parse().unwrap();
    fixture.accept(NewDeployment { id: later_run, origin: Origin::Run, ..request("one") }).await;
    let cases: [(&str, &[DeploymentId]); 8] = [
        (ids[0], &[first]),
        ("request-one", &[first]),
        ("ABD", &[second]),
        ("abc00000-00", &[first]),
        ("ab", &[first, second]),
        ("abe", &[]),
        ("", &[]),
        ("%\0'", &[]),
    ];
    for (name, expected) in cases {
        assert_eq!(fixture.store.find(name).await.unwrap(), expected, "{name}");
    }
}

async fn deployments_are_listed_newest_first_and_filtered(fixture: Fixture) {
    let (running, _) = fixture.midway(request("Site_a")).await;
    fixture.accept(request("site-a")).await;
    fixture.accept(request("100%")).await;
    let list = async |states: &[DeploymentState], search: Option<&str>, paging| {
        let filter = DeploymentFilter {
            states: states.into(),
            search: search.map(String::from),
            ..Default::default()
        };
        let page = fixture.reader.deployments(&filter, paging).await.unwrap();
        (page.items.into_iter().map(|deployment| deployment.name).collect::<Vec<_>>().join(" "), page.next)
    };
    let (names, cursor) = list(&[], None, Paging { limit: Some(2), ..ALL }).await;
    assert_eq!(names, "100% site-a");
    assert_eq!(list(&[], None, Paging { cursor, ..ALL }).await, ("Site_a".into(), None));
    assert_eq!(list(&[DeploymentState::Running, DeploymentState::Error], None, ALL).await.0, "Site_a");
    for (search, names) in
        [("SITE", "site-a Site_a"), ("e_a", "Site_a"), ("%", "100%"), (&running.short(), "Site_a")]
    {
        assert_eq!(list(&[], Some(search), ALL).await.0, names, "{search}");
    }
}

async fn an_overview_has_counts_budgets_actions_and_retries(fixture: Fixture) {
    let (id, _) = fixture.midway(NewDeployment { signature: Some(signature("ci")), ..request("a") }).await;
    let pause = Command::new(CommandKind::Pause, "on-call", None);
    fixture.store.command(id, &pause, None).await.unwrap();
    let retry = NewDeployment {
        retry_of: Some(id),
        action: ActionKind::Retry,
        signature: Some(signature("bot")),
        ..request("b")
    };
    let retry = fixture.accept(retry).await;
    fixture.admission(retry).await;

    let overview = fixture.reader.overview(id).await.unwrap();
    assert_eq!(
        overview.deployment.nodes,
        NodeCounts { pending: 1, running: 1, error: 1, ..Default::default() }
    );
    let groups: Vec<_> =
        overview.groups.iter().map(|it| (it.name.as_str(), it.size, it.budget, it.spent)).collect();
    assert_eq!(groups, [("web", 2, Some(1), 1), ("db", 1, None, 0), ("empty", 0, Some(0), 0)]);
    let submit = (ActionKind::Submit, "ci", Some("it's time"));
    assert_eq!(told(&overview.actions), [submit, (ActionKind::Pause, "on-call", None)]);
    assert_eq!(overview.retries, [retry]);

    let retry = fixture.reader.overview(retry).await.unwrap();
    assert_eq!(told(&retry.actions), [(ActionKind::Retry, "bot", Some("it's time"))]);
    assert_eq!((retry.deployment.retry_of, retry.deployment.waiting_for), (Some(id), Some(id)));
    assert!(retry.deployment.reason.unwrap().starts_with("waiting for node"));
}

async fn nodes_are_paged_filtered_and_read_by_change(fixture: Fixture) {
    let (id, _) = fixture.midway(request("a")).await;
    let list = async |states: &[NodeState], group: Option<&str>, paging| {
        let filter = NodeFilter { states: states.into(), group: group.map(String::from) };
        let page = fixture.reader.nodes(id, &filter, paging).await.unwrap()?;
        Some((page.items.into_iter().map(|node| node.uid).collect::<Vec<_>>().join(" "), page.next))
    };
    assert_eq!(list(&[], None, ALL).await.unwrap().0, UIDS.join(" "));
    assert_eq!(list(&[NodeState::Running], None, ALL).await.unwrap().0, "db/é");
    let (first, cursor) = list(&[], Some("web"), Paging { limit: Some(1), ..ALL }).await.unwrap();
    assert_eq!(first, "web-1");
    assert_eq!(list(&[], Some("web"), Paging { cursor, limit: Some(1) }).await, Some(("web-2".into(), None)));
    assert_eq!(list(&[], Some("missing"), ALL).await, None);

    assert_eq!(fixture.reader.nodes_changed(id, None).await.unwrap().len(), 3);
    let changed = fixture.reader.nodes_changed(id, Some(1)).await.unwrap();
    assert_eq!(changed, [fixture.reader.node(id, "web-1").await.unwrap().unwrap()]);
    assert_eq!(fixture.reader.memberships(id).await.unwrap()[0].members, ["web-1", "web-2"]);
}

async fn attempts_and_their_output_belong_to_their_node(fixture: Fixture) {
    let (id, mut run) = fixture.midway(request("a")).await;
    let output = async |node, number| fixture.reader.output(id, NodeIx(node), number).await.unwrap();
    assert_eq!(output(0, 1).await.as_deref(), Some("no disk"));
    assert_eq!(output(0, 3).await.as_deref(), Some(""));
    assert_eq!((output(1, 1).await, output(1, 2).await), (None, None));

    run.commit([exit(1, 0, "")]).await;
    let list = async |filter, paging| {
        let page = fixture.reader.attempts(id, &filter, paging).await.unwrap();
        (
            page.items
                .into_iter()
                .map(|it| format!("{}#{}", it.node, it.number))
                .collect::<Vec<_>>()
                .join(" "),
            page.next,
        )
    };
    let any = AttemptFilter::default;
    let (first, cursor) = list(any(), Paging { limit: Some(2), ..ALL }).await;
    assert_eq!(first, "web-1#1 web-1#3");
    assert_eq!(list(any(), Paging { cursor, ..ALL }).await, ("db/é#2".into(), None));
    assert_eq!(list(AttemptFilter { verdicts: vec![Verdict::Passed], ..any() }, ALL).await.0, "db/é#2");
    assert_eq!(list(AttemptFilter { node: Some(NodeIx(1)), ..any() }, ALL).await.0, "db/é#2");
    assert_eq!(list(AttemptFilter { task: Some("other".into()), ..any() }, ALL).await.0, "");

    let node = fixture.reader.node(id, "web-1").await.unwrap().unwrap();
    for (position, statuses) in [(2, vec![None]), (3, vec![None, Some(TaskStatus::Error)])] {
        let endings = fixture.reader.endings(id, &node, position).await.unwrap();
        assert_eq!(endings.iter().map(|ending| ending.task_status).collect::<Vec<_>>(), statuses);
    }
}

async fn attempts_are_found_across_many_commits(fixture: Fixture) {
    let (id, mut run) = fixture.midway(request("a")).await;
    let mut timeline = Timeline::default();
    for _ in 0..100 {
        run.commit([exit(1, 1, "again"), attempt(1)]).await;
        let spans = fixture.reader.timeline(id, &mut timeline).await.unwrap();
        assert_eq!(spans[0].last_ended_at, Some(Timestamp(run.position as i64 * 1_000_000).into()));
    }
    let expected: Vec<u64> = [2].into_iter().chain(4..103).collect();

    let node = fixture.reader.node(id, UIDS[1]).await.unwrap().unwrap();
    let endings = fixture.reader.endings(id, &node, run.position).await.unwrap();
    assert_eq!(Vec::from_iter(endings.into_iter().map(|ending| ending.attempt.unwrap().number)), expected);
    assert_eq!(fixture.reader.output(id, node.ix, 102).await.unwrap().as_deref(), Some("again"));

    let (filter, mut paging) =
        (AttemptFilter { node: Some(node.ix), ..Default::default() }, Paging { limit: Some(7), ..ALL });
    for numbers in expected.chunks(7) {
        let page = fixture.reader.attempts(id, &filter, paging).await.unwrap();
        assert_eq!(Vec::from_iter(page.items.iter().map(|attempt| attempt.number)), numbers);
        paging.cursor = page.next;
    }
}

async fn a_timeline_counts_each_task_once_however_often_it_is_read(fixture: Fixture) {
    let (id, mut run) = fixture.midway(request("a")).await;
    let span = |last: i64, running, passed, skipped| TaskSpan {
        last_ended_at: Some(Timestamp(last * 1_000_000).into()),
        running,
        passed,
        failed: 1,
        skipped,
        ..TaskSpan::new("install".into(), Timestamp(1_000_000).into())
    };
    let mut known = Timeline::default();
    for _ in 0..2 {
        assert_eq!(fixture.reader.timeline(id, &mut known).await.unwrap(), [span(3, 1, 0, 0)]);
    }
    let ends = [end(1, TaskStatus::Ready, NodeState::Ready), end(2, TaskStatus::Skipped, NodeState::Ready)];
    run.commit([exit(1, 0, "")].into_iter().chain(ends.concat())).await;
    assert_eq!(fixture.reader.timeline(id, &mut known).await.unwrap(), [span(4, 0, 1, 1)]);
}

async fn a_held_node_shows_in_its_history_until_it_is_released(fixture: Fixture) {
    let (id, mut run) = fixture.midway(request("a")).await;
    let later = fixture.accept(request("b")).await;
    let history = async || fixture.reader.node_history("db/é", Timestamp(0), ALL).await.unwrap();
    let claims = async || {
        history().await.claims.iter().map(|it| (it.deployment, it.needs_release)).collect::<Vec<_>>()
    };
    let visits: Vec<_> =
        history().await.deployments.items.iter().map(|it| (it.deployment, it.node.state)).collect();
    assert_eq!(visits, [(later, NodeState::Pending), (id, NodeState::Running)]);
    assert_eq!(claims().await, [(id, false)]);

    let strays = vec![(NodeIx(1), run.ledger.attempt(NodeIx(1)).unwrap().record())];
    let outcome = Outcome { may_be_alive: true, strays, ..Outcome::new(Verdict::Unreachable) };
    let ends = [end(1, TaskStatus::Error, NodeState::Error), end(2, TaskStatus::Skipped, NodeState::Ready)];
    run.commit([Event::AttemptEnded { node: NodeIx(1), outcome }].into_iter().chain(ends.concat())).await;
    run.commit([Event::Ended { error: None }]).await;
    assert_eq!(claims().await, [(id, true)]);
    assert_eq!(fixture.reader.totals().await.unwrap().held_nodes, 1);

    for was_held in [true, false] {
        assert_eq!(fixture.store.release("db/é", &signature("on-call")).await.unwrap(), was_held);
    }
    assert_eq!(claims().await, []);
    assert_eq!(told(&history().await.releases), [(ActionKind::Release, "on-call", Some("it's time"))]);
}

async fn totals_and_parked_messages_cover_the_whole_database(fixture: Fixture) {
    assert_eq!(fixture.reader.totals().await.unwrap().outbox_oldest, Duration::ZERO);
    fixture.midway(request("a")).await;
    fixture.accept(request("b")).await;
    fixture.store.park("naily", "not JSON", b"\0\xff").await.unwrap();
    let totals = fixture.reader.totals().await.unwrap();
    assert_eq!(totals.deployments, [(DeploymentState::Running, 1), (DeploymentState::Waiting, 1)].into());
    assert_eq!(
        (totals.nodes.pending, totals.nodes.total(), totals.outbox_depth, totals.parked),
        (4, 6, 3, 1)
    );
    assert!(totals.outbox_oldest > LEASE, "the reports date from 1970");

    let parked = fixture.reader.parked(ALL).await.unwrap().items.remove(0);
    assert_eq!((parked.cause.as_str(), parked.bytes), ("not JSON", 2));
    assert_eq!(fixture.reader.parked_body(parked.id).await.unwrap().unwrap(), b"\0\xff");
}
