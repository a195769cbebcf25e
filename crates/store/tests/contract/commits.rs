//! Commits, the journal, and the leases that guard them.

use std::time::Duration;

use drover_model::{
    AttemptId, Blob, Command, CommandKind, DeploymentState, Event, HoldKind, NodeIx, NodeState, Origin,
};
use drover_store::{Adoption, Committed, Expiry, Held, Lease, NewDeployment, Owner, StoreError, StoredPlan};
use drover_testkit::graphs::PlanBuilder;
use futures_util::future::{join_all, try_join_all};

use crate::fixture::*;

on_both_databases![
    the_plan_and_the_journal_come_back_whole_and_output_apart,
    a_commit_is_stored_only_once,
    a_commit_that_missed_a_command_stores_nothing,
    a_deposed_owner_can_commit_nothing,
    only_deployments_of_a_daemons_own_mode_are_adopted,
    of_several_daemons_exactly_one_adopts,
    a_daemon_without_a_lease_adopts_nothing,
    a_commit_of_many_rows_is_stored_whole,
    only_what_is_old_and_settled_expires,
    nobody_expires_what_another_would_keep,
    a_file_is_stored_once_and_stays_while_any_deployment_names_it,
    what_needs_a_newer_drover_is_neither_adopted_nor_read,
    a_deployment_that_is_set_aside_has_no_owner_until_it_is_taken_back,
];

const ANY_REAL: Adoption = Adoption { simulated: false, has_broker: true };

async fn rival(fixture: &Fixture) -> Owner {
    let rival = Owner::new("rival".into(), LEASE);
    fixture.store.renew(&rival).await.unwrap();
    rival
}

async fn the_plan_and_the_journal_come_back_whole_and_output_apart(fixture: Fixture) {
    let (id, mut run) = fixture.midway(request("one")).await;
    let reason = "caf\u{e9} \0 '\"";
    run.commit([
        exit(1, 0, "a\0b"),
        Event::Held { kind: HoldKind::Task, reason: reason.into(), quorum: None },
    ])
    .await;
    assert_eq!(*fixture.store.plan(id).await.unwrap(), plan());
    let later = fixture.store.entries_after(id, 3).await.unwrap();
    assert_eq!((later.len(), later[0].position, later[0].at.0), (1, 4, 4_000_000));
    assert_eq!(
        later[0].events,
        [exit(1, 0, ""), Event::Held { kind: HoldKind::Task, reason: reason.into(), quorum: None }]
    );
    assert_eq!(fixture.store.output(AttemptId { deployment: id, number: 2 }).await.unwrap(), "a\u{fffd}b");
    assert_eq!(fixture.store.header(id).await.unwrap().state, DeploymentState::Paused);
}

async fn a_commit_is_stored_only_once(fixture: Fixture) {
    let (id, mut run) = fixture.fresh(request("one")).await;
    let commit = run.draft([Event::Began]);
    let answers = tokio::join!(run.offer(&commit), run.offer(&commit));
    assert!(matches!(
        answers,
        (Committed::Stored, Committed::Outdated) | (Committed::Outdated, Committed::Stored)
    ));
    assert_eq!(fixture.store.entries_after(id, 0).await.unwrap().len(), 1);
}

async fn a_commit_that_missed_a_command_stores_nothing(fixture: Fixture) {
    let (id, mut run) = fixture.midway(request("one")).await;
    let stop = Command::new(CommandKind::Stop, "on-call", Some("why not".into()));
    assert!(fixture.store.command(id, &stop, None).await.unwrap());
    let before = (run.ledger.clone(), run.position);
    let start = run.draft(start(2));
    assert_eq!(run.offer(&start).await, Committed::Outdated);
    assert_eq!(fixture.reader.nodes_changed(id, Some(3)).await.unwrap().len(), 0);

    (run.ledger, run.position) = before;
    assert_eq!(fixture.store.commands_after(id, 0).await.unwrap(), [(1, stop.clone())]);
    run.commit([Event::Commanded(stop.clone()), exit(1, 0, "")]).await;
    run.commit(end(1, drover_model::TaskStatus::Ready, NodeState::Ready)).await;
    run.finish(Some("stopped")).await;
    assert!(!fixture.store.command(id, &stop, None).await.unwrap(), "an ended deployment takes no command");
}

async fn a_deposed_owner_can_commit_nothing(fixture: Fixture) {
    fixture.store.renew(&fixture.owner).await.unwrap();
    let ((id, mut run), rival) = (fixture.midway(request("one")).await, rival(&fixture).await);
    fixture.store.adopt(&rival, ANY_REAL).await.unwrap();
    assert_eq!(fixture.store.take_over(&rival, id).await.unwrap(), None, "its owner is alive");

    fixture.store.retire(&fixture.owner).await.unwrap();
    fixture.store.adopt(&rival, ANY_REAL).await.unwrap();
    let lease = Lease { deployment: id, epoch: 2 };
    assert_eq!(
        fixture.store.held(&rival).await.unwrap(),
        [Held { lease, commands: 0, may_proceed: false, deaths: 0 }]
    );
    let commit = run.draft(start(2));
    assert_eq!(run.offer(&commit).await, Committed::Deposed);
    assert_eq!(fixture.store.next_report(run.lease()).await.unwrap(), None);
    let draft = fixture.store.draft(lease, &commit, &run.ledger).await.unwrap();
    assert_eq!(draft.store().await.unwrap(), Committed::Stored);
}

async fn only_deployments_of_a_daemons_own_mode_are_adopted(fixture: Fixture) {
    let expired = Owner::new("dead".into(), Duration::ZERO);
    fixture.store.renew(&expired).await.unwrap();
    let modes = [(Origin::Http, false), (Origin::Queue, false), (Origin::Queue, true), (Origin::Run, false)];
    let list = modes.map(|(origin, simulated)| NewDeployment {
        origin,
        simulated,
        ..request(&format!("{origin:?}{simulated}"))
    });
    fixture.store.accept(&expired, &list).await.unwrap();
    let fits =
        [Adoption { has_broker: false, ..ANY_REAL }, ANY_REAL, Adoption { simulated: true, ..ANY_REAL }];
    for (fit, expected) in fits.into_iter().zip(&list) {
        let daemon = rival(&fixture).await;
        fixture.store.adopt(&daemon, fit).await.unwrap();
        let held = fixture.store.held(&daemon).await.unwrap();
        assert_eq!(
            held.iter().map(|held| held.lease.deployment).collect::<Vec<_>>(),
            [expected.id],
            "{fit:?}"
        );
    }
}

async fn of_several_daemons_exactly_one_adopts(fixture: Fixture) {
    let rivals = join_all((0..8).map(|_| rival(&fixture))).await;
    for round in 0..200 {
        fixture.accept(request(&round.to_string())).await;
        try_join_all(rivals.iter().map(|rival| fixture.store.adopt(rival, ANY_REAL))).await.unwrap();
    }
    let held = try_join_all(rivals.iter().map(|rival| fixture.store.held(rival))).await.unwrap().concat();
    assert_eq!(held.iter().map(|held| held.lease.epoch).collect::<Vec<_>>(), [2; 200]);
}

async fn a_daemon_without_a_lease_adopts_nothing(fixture: Fixture) {
    fixture.accept(request("one")).await;
    let lapsed = Owner::new("lapsed".into(), Duration::ZERO);
    fixture.store.renew(&lapsed).await.unwrap();
    fixture.store.adopt(&lapsed, ANY_REAL).await.unwrap();
    assert_eq!(fixture.store.held(&lapsed).await.unwrap(), []);
}

async fn a_commit_of_many_rows_is_stored_whole(fixture: Fixture) {
    let tasks: Vec<_> = (0..7000).map(|node| format!("{node}/install")).collect();
    let plan = StoredPlan::new(PlanBuilder::of(&tasks).plan()).unwrap();
    let (id, mut run) = fixture.fresh(NewDeployment { plan, ..request("large") }).await;
    let ended = |node| Event::NodeEnded { node: NodeIx(node), state: NodeState::Stopped, cause: None };
    run.commit((0..7000).map(ended)).await;
    assert_eq!(fixture.reader.nodes_changed(id, Some(0)).await.unwrap().len(), 7000);
}

async fn only_what_is_old_and_settled_expires(fixture: Fixture) {
    let (old, mut run) = fixture.fresh(request("old")).await;
    run.finish(None).await;
    let running = fixture.accept(request("running")).await;
    assert_eq!(
        fixture.store.expire(older_than(Duration::ZERO)).await.unwrap(),
        0,
        "its reports are not sent"
    );
    fixture.store.settle(run.lease()).await.unwrap();
    assert_eq!(fixture.store.expire(older_than(Duration::MAX)).await.unwrap(), 0, "it is not old enough");
    assert_eq!(fixture.store.expire(older_than(Duration::ZERO)).await.unwrap(), 1);
    assert!(matches!(fixture.store.plan(old).await, Err(StoreError::NoSuchDeployment(_))));
    assert_eq!(fixture.store.entries_after(old, 0).await.unwrap(), []);
    assert!(fixture.store.plan(running).await.is_ok());
}

async fn settled(fixture: &Fixture, new: NewDeployment) {
    let (_, mut run) = fixture.fresh(new).await;
    run.finish(None).await;
    fixture.store.settle(run.lease()).await.unwrap();
}

async fn nobody_expires_what_another_would_keep(fixture: Fixture) {
    settled(&fixture, NewDeployment { retention: Duration::MAX, ..request("cherished") }).await;
    settled(&fixture, request("real")).await;
    let all = older_than(Duration::ZERO);
    for narrow in [Expiry { only_simulations: true, ..all }, Expiry { only_runs: true, ..all }] {
        assert_eq!(fixture.store.expire(narrow).await.unwrap(), 0, "{narrow:?}");
    }
    assert_eq!(fixture.store.expire(all).await.unwrap(), 1);
    assert_eq!(fixture.store.find("request-cherished").await.unwrap().len(), 1);
}

async fn a_file_is_stored_once_and_stays_while_any_deployment_names_it(fixture: Fixture) {
    let blob = Blob::new([vec![1; Blob::PIECE_BYTES], vec![2]].concat());
    let mut runs = Vec::new();
    for name in ["one", "two"] {
        let (_, mut run) =
            fixture.fresh(NewDeployment { origin: drover_model::Origin::Run, ..request(name) }).await;
        let mut start = start(0);
        let Event::AttemptStarted { blobs, .. } = &mut start[1] else { unreachable!() };
        blobs.push(blob.clone());
        run.commit([[Event::Began, Event::Admitted], start].concat()).await;
        runs.push(run);
    }
    for mut run in runs {
        assert_eq!(fixture.store.blob_piece(blob.digest, 1).await.unwrap(), [2][..]);
        run.commit([exit(0, 0, "")].into_iter().chain(end(
            0,
            drover_model::TaskStatus::Ready,
            NodeState::Ready,
        )))
        .await;
        run.finish(None).await;
        fixture.store.settle(run.lease()).await.unwrap();
        assert_eq!(fixture.store.expire(older_than(Duration::ZERO)).await.unwrap(), 1);
    }
    assert!(matches!(fixture.store.blob_piece(blob.digest, 0).await, Err(StoreError::Damaged(_))));
}

async fn what_needs_a_newer_drover_is_neither_adopted_nor_read(fixture: Fixture) {
    let ((id, _), rival) = (fixture.midway(request("one")).await, rival(&fixture).await);
    fixture.set_format("plans", 99).await;
    fixture.set_format("journal", 99).await;
    fixture.store.adopt(&rival, ANY_REAL).await.unwrap();
    assert_eq!(fixture.store.held(&rival).await.unwrap(), []);
    assert!(matches!(fixture.store.plan(id).await, Err(StoreError::NewerFormat(99))));
    assert!(matches!(fixture.store.entries_after(id, 0).await, Err(StoreError::NewerFormat(99))));
}

async fn a_deployment_that_is_set_aside_has_no_owner_until_it_is_taken_back(fixture: Fixture) {
    let ((id, mut run), rival) = (fixture.midway(request("one")).await, rival(&fixture).await);
    assert!(
        fixture.store.set_aside(run.lease(), "it is damaged", drover_store::Hindrance::Fault).await.unwrap()
    );
    let commit = run.draft(start(2));
    assert_eq!(run.offer(&commit).await, Committed::Deposed);
    let adopted = async || {
        fixture.store.adopt(&rival, ANY_REAL).await.unwrap();
        fixture.store.held(&rival).await.unwrap().first().map(|held| held.lease)
    };
    assert_eq!(adopted().await, None);
    assert!(fixture.store.take_back(id, &signature("on-call")).await.unwrap());

    assert!(
        fixture
            .store
            .set_aside(adopted().await.unwrap(), "it is a backup", drover_store::Hindrance::JournalIsBehind)
            .await
            .unwrap()
    );
    assert!(!fixture.store.take_back(id, &signature("on-call")).await.unwrap(), "that cannot be mended");
}
