//! One deployment a node.

use drover_model::{
    DeploymentId, Event, NodeIx, NodeState, Origin, Outcome, Target, TaskStatus, Verdict, Whereabouts,
};
use drover_store::{Admission, Blocker, NewDeployment, Obstruction, StoredPlan};
use drover_testkit::graphs::PlanBuilder;

use crate::fixture::*;

on_both_databases![
    nodes_are_taken_all_at_once_in_order_of_arrival,
    master_simulations_and_namesakes_elsewhere_do_not_compete,
    a_command_that_may_be_alive_holds_only_its_own_node,
    a_killed_run_is_named_as_such,
    an_end_wakes_only_the_next_in_line,
];

fn on(uids: &[&str]) -> NewDeployment {
    let tasks: Vec<_> = uids.iter().map(|uid| format!("{uid}/install")).collect();
    let plan = StoredPlan::new(PlanBuilder::of(&tasks).plan()).unwrap();
    NewDeployment { plan, ..request(&DeploymentId::random().to_string()) }
}

fn blocker(deployment: DeploymentId, uid: &str) -> Blocker {
    Blocker { deployment, uid: uid.into(), obstruction: Obstruction::Busy }
}

async fn nodes_are_taken_all_at_once_in_order_of_arrival(fixture: Fixture) {
    let turn = async |id| fixture.admission(id).await;
    let (first, mut first_run) = fixture.fresh(on(&["a"])).await;
    let (second, mut second_run) = fixture.fresh(on(&["a", "b"])).await;
    let (third, elsewhere) = (fixture.accept(on(&["b"])).await, fixture.accept(on(&["c"])).await);
    assert_eq!(
        turn(third).await,
        Admission::Blocked(blocker(second, "b")),
        "b is free, but was asked for earlier"
    );
    assert_eq!(turn(second).await, Admission::Blocked(blocker(first, "a")));
    assert_eq!(
        [turn(elsewhere).await, turn(first).await, turn(first).await],
        [const { Admission::Admitted }; 3]
    );
    first_run.finish(None).await;
    assert_eq!(
        [turn(third).await, turn(second).await],
        [Admission::Blocked(blocker(second, "b")), Admission::Admitted]
    );
    second_run.finish(None).await;
    assert_eq!(turn(third).await, Admission::Admitted);
}

async fn master_simulations_and_namesakes_elsewhere_do_not_compete(fixture: Fixture) {
    let mut moved = PlanBuilder::of(&["a/install"]).plan();
    moved.nodes[0].target = Target::ssh("another-site");
    let moved = NewDeployment { plan: StoredPlan::new(moved).unwrap(), ..on(&[]) };
    let simulation = || NewDeployment { simulated: true, ..on(&["a"]) };
    for new in [simulation(), on(&["a", "master"]), on(&["master"]), moved, simulation()] {
        assert_eq!(fixture.admission(fixture.accept(new).await).await, Admission::Admitted);
    }
}

async fn a_command_that_may_be_alive_holds_only_its_own_node(fixture: Fixture) {
    let (id, mut run) = fixture.midway(request("one")).await;
    let record = run.ledger.attempt(NodeIx(1)).unwrap().record();
    let outcome = Outcome {
        may_be_alive: true,
        strays: vec![(NodeIx(1), record.clone())],
        ..Outcome::new(Verdict::Killed)
    };
    run.commit([Event::AttemptEnded { node: NodeIx(1), outcome }]).await;
    run.commit(end(1, TaskStatus::Error, NodeState::Error)).await;
    assert_eq!(fixture.store.strays().await.unwrap().len(), 1, "it is put down while its deployment goes on");
    run.finish(Some("killed")).await;

    let (beside, same) = (fixture.accept(on(&[UIDS[0]])).await, fixture.accept(on(&[UIDS[1]])).await);
    assert_eq!(fixture.admission(beside).await, Admission::Admitted);
    assert_eq!(
        fixture.admission(same).await,
        Admission::Blocked(Blocker { obstruction: Obstruction::Stray, ..blocker(id, UIDS[1]) })
    );
    let [stray] = &fixture.store.strays().await.unwrap()[..] else { panic!("expected one stray") };
    assert_eq!(stray.whereabouts, Whereabouts::Record(record));
    fixture.store.clear_stray(stray).await.unwrap();
    assert_eq!(fixture.admission(same).await, Admission::Admitted);
}

async fn a_killed_run_is_named_as_such(fixture: Fixture) {
    fixture.store.renew(&fixture.owner).await.unwrap();
    let killed = fixture.accept(NewDeployment { origin: Origin::Run, ..on(&["a"]) }).await;
    let later = fixture.accept(on(&["a"])).await;
    assert_eq!(fixture.admission(later).await, Admission::Blocked(blocker(killed, "a")));
    fixture.store.retire(&fixture.owner).await.unwrap();
    assert_eq!(
        fixture.admission(later).await,
        Admission::Blocked(Blocker { obstruction: Obstruction::Orphan, ..blocker(killed, "a") })
    );
}

async fn an_end_wakes_only_the_next_in_line(fixture: Fixture) {
    let (first, mut run) = fixture.fresh(on(&["a"])).await;
    for id in [first, fixture.accept(on(&["a"])).await, fixture.accept(on(&["a"])).await] {
        fixture.admission(id).await;
    }
    let woken = async || {
        Vec::from_iter(fixture.store.held(&fixture.owner).await.unwrap().iter().map(|held| held.may_proceed))
    };
    assert_eq!(woken().await, [false; 3]);
    run.finish(None).await;
    assert_eq!(woken().await, [false, true, false]);
}
