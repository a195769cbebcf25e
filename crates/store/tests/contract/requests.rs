//! Repeats, lists and the controller's stops.

use std::time::Duration;

use drover_model::{CommandKind, DeploymentId, Origin, Recipient};
use drover_store::{Accepted, Admission, Chain, LastReport, NewDeployment, Owner, StopRequest};

use crate::fixture::*;

on_both_databases![
    a_rehearsal_does_not_use_up_a_requests_name,
    a_command_whose_key_is_stored_is_not_stored_again,
    a_task_uuid_is_stored_once_except_by_runs,
    a_list_member_waits_for_the_last_report_of_the_one_before,
    a_stop_is_answered_by_one_daemon_after_its_target_has_settled,
    a_stop_that_races_its_request_always_holds,
    a_stop_that_races_the_next_graph_of_its_chain_always_holds,
    a_stop_of_several_messages_is_answered_once_after_all_their_lists,
];

fn stop(target: &str) -> StopRequest {
    let recipient =
        Recipient { respond_to: "stop_deployment_resp".into(), task_uuid: format!("stop-{target}") };
    StopRequest { recipient, target: format!("request-{target}"), chain: None }
}

async fn commands(fixture: &Fixture, id: DeploymentId) -> Vec<CommandKind> {
    fixture.store.commands_after(id, 0).await.unwrap().into_iter().map(|(_, command)| command.kind).collect()
}

async fn a_task_uuid_is_stored_once_except_by_runs(fixture: Fixture) {
    let accept = async |new: &NewDeployment| {
        fixture.store.accept(&fixture.owner, std::slice::from_ref(new)).await.unwrap()[0]
    };
    let (first, run) = (request("one"), || NewDeployment { origin: Origin::Run, ..request("one") });
    let stored = Accepted { id: first.id, is_new: true };
    assert_eq!(accept(&first).await, stored);
    assert_eq!(accept(&first).await, stored, "as after an answer that was lost");
    assert_eq!(accept(&request("one")).await, Accepted { is_new: false, ..stored });
    assert!(accept(&run()).await.is_new && accept(&run()).await.is_new);
}

async fn a_list_member_waits_for_the_last_report_of_the_one_before(fixture: Fixture) {
    let list = [
        request("one"),
        NewDeployment { refusal: Some("a cycle".into()), ..request("two") },
        request("three"),
    ];
    fixture.store.accept(&fixture.owner, &list).await.unwrap();
    let turns = [
        Admission::Admitted,
        Admission::Declined("a cycle".into()),
        Admission::Declined("not run, because request request-two before it in the list failed".into()),
    ];
    for ((new, turn), error) in list.iter().zip(turns).zip([None, Some("refused"), Some("declined")]) {
        let (id, mut run) = fixture.fresh(new.clone()).await;
        assert_eq!(fixture.admission(id).await, turn);
        run.finish(error).await;
        if let Some(next) = fixture.store.follower(id).await.unwrap() {
            assert_eq!(fixture.admission(next).await, Admission::Later);
        }
        fixture.store.settle(run.lease()).await.unwrap();
    }
}

async fn a_stop_is_answered_by_one_daemon_after_its_target_has_settled(fixture: Fixture) {
    let answerable = async |owner| fixture.store.take_answerable_stops(owner, Duration::ZERO).await.unwrap();
    let rival = Owner::new("rival".into(), LEASE);
    fixture.store.renew(&fixture.owner).await.unwrap();
    let (id, mut run) = fixture.fresh(request("one")).await;
    for stop in [stop("one"), stop("one"), stop("unknown")] {
        fixture.store.request_stop(&stop).await.unwrap();
    }
    assert_eq!(commands(&fixture, id).await, [CommandKind::Stop]);
    assert_eq!((answerable(&fixture.owner).await, answerable(&rival).await), (vec![stop("unknown")], vec![]));
    let answer = LastReport::StopAnswer {
        target: stop("unknown").target,
        task_uuid: stop("unknown").recipient.task_uuid,
    };
    let state = async || fixture.store.last_report_state(&answer).await.unwrap();
    assert_eq!(state().await, drover_store::LastReportState::Unsent);
    fixture.store.mark_last_refused(&answer).await.unwrap();
    assert_eq!(state().await, drover_store::LastReportState::Refused);
    fixture.store.mark_last_sent(&answer).await.unwrap();
    assert_eq!(state().await, drover_store::LastReportState::Sent);

    let (_, command) = fixture.store.commands_after(id, 0).await.unwrap().remove(0);
    run.commit([drover_model::Event::Commanded(command)]).await;
    run.finish(Some("stopped")).await;
    assert_eq!(answerable(&fixture.owner).await, []);
    fixture.store.settle(run.lease()).await.unwrap();
    assert_eq!(answerable(&fixture.owner).await, [stop("one")]);
    fixture.store.retire(&fixture.owner).await.unwrap();
    assert_eq!(answerable(&rival).await, [stop("one")]);
}

async fn a_stop_of_several_messages_is_answered_once_after_all_their_lists(fixture: Fixture) {
    let answerable =
        async |gathering| fixture.store.take_answerable_stops(&fixture.owner, gathering).await.unwrap();
    let list = [request("passed"), request("next")];
    fixture.store.accept(&fixture.owner, &list).await.unwrap();
    let (_, mut passed) = fixture.fresh(list[0].clone()).await;
    passed.finish(None).await;
    fixture.store.settle(passed.lease()).await.unwrap();
    let (id, mut next) = fixture.fresh(list[1].clone()).await;
    fixture.store.request_stop(&stop("old")).await.unwrap();
    assert_eq!(answerable(Duration::from_secs(600)).await, []);
    fixture.store.request_stop(&StopRequest { target: stop("passed").target, ..stop("old") }).await.unwrap();
    assert_eq!(answerable(Duration::ZERO).await, []);

    let (_, command) = fixture.store.commands_after(id, 0).await.unwrap().remove(0);
    next.commit([drover_model::Event::Commanded(command)]).await;
    next.finish(Some("stopped")).await;
    fixture.store.settle(next.lease()).await.unwrap();
    assert_eq!(answerable(Duration::ZERO).await, [stop("old")]);
}

async fn a_stop_that_races_its_request_always_holds(fixture: Fixture) {
    for name in (0..30).map(|round| round.to_string()) {
        let stop = stop(&name);
        let (id, stored) = tokio::join!(fixture.accept(request(&name)), fixture.store.request_stop(&stop));
        stored.unwrap();
        assert_eq!(commands(&fixture, id).await, [CommandKind::Stop], "request {name}");
    }
}

async fn a_stop_that_races_the_next_graph_of_its_chain_always_holds(fixture: Fixture) {
    let chain = Chain { respond_to: "chained".into(), uids: Vec::new(), patience: LEASE };
    let link = |name: &str| NewDeployment {
        origin: Origin::Queue,
        respond_to: Some("chained".into()),
        ..request(name)
    };
    for name in (0..30).map(|round| round.to_string()) {
        let (_, mut passed) = fixture.fresh(link(&name)).await;
        passed.finish(None).await;
        let stop = StopRequest { chain: Some(chain.clone()), ..stop(&name) };
        let next = fixture.accept(link(&format!("after-{name}")));
        let (next, stored) = tokio::join!(next, fixture.store.request_stop(&stop));
        stored.unwrap();
        assert_eq!(commands(&fixture, next).await, [CommandKind::Stop], "round {name}");
        let answer = LastReport::StopAnswer { target: stop.target, task_uuid: stop.recipient.task_uuid };
        fixture.store.mark_last_sent(&answer).await.unwrap();
    }
}

async fn a_rehearsal_does_not_use_up_a_requests_name(fixture: Fixture) {
    let rehearsal = fixture.accept(NewDeployment { simulated: true, ..request("one") }).await;
    let real = fixture.accept(request("one")).await;
    assert_ne!(real, rehearsal);
    assert_eq!(fixture.store.find("request-one").await.unwrap(), [real]);
}

async fn a_command_whose_key_is_stored_is_not_stored_again(fixture: Fixture) {
    let id = fixture.accept(request("one")).await;
    let resume = drover_model::Command::new(CommandKind::Resume, "on-call", None);
    for key in ["first", "first", "second"] {
        assert!(fixture.store.command(id, &resume, Some(key)).await.unwrap());
    }
    assert_eq!(commands(&fixture, id).await.len(), 2);
}

#[tokio::test]
async fn a_request_and_its_stop_never_miss_each_other_whatever_the_default_isolation() {
    let database = drover_testkit::Postgres::shared().database();
    let name = database.query("SELECT current_database()").remove(0);
    database.query(&format!("ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'"));
    let fixture = Fixture::open(database.url()).await;
    for round in (0..50).map(|round| round.to_string()) {
        let stop = stop(&round);
        let (id, stopped) = tokio::join!(fixture.accept(request(&round)), fixture.store.request_stop(&stop));
        stopped.unwrap();
        assert_eq!(commands(&fixture, id).await, [CommandKind::Stop], "round {round}");
    }
}
