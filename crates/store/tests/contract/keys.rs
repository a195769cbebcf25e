//! Encryption: turning it on, and losing a master key.

use std::sync::Arc;
use std::time::Duration;

use drover_model::playbook::{Playbook, Source};
use drover_model::{AttemptId, Blob, DeploymentId, Event, PartKind, Plan, Program, ReportPart, Timestamp};
use drover_query::Reader;
use drover_store::sql::Sql;
use drover_store::{Abandonment, Keyring, Lease, NewDeployment, StoreError, StoredPlan, add_master_key};
use drover_testkit::Scratch;

use crate::fixture::{Fixture, Running, older_than, request, signature};

on_both_databases!(
    a_lost_master_key_costs_only_what_was_under_it,
    a_file_in_clear_never_stands_in_for_an_encrypted_one,
    what_was_stored_in_clear_is_encrypted_once_it_has_ended,
    reports_wait_encrypted_and_a_lost_key_does_not_keep_the_final_one_back,
);

const CONTENT: &str = "a password";

/// Another process on the same database, with a new file of master keys whose key has the same name as any other's.
async fn with_a_new_key(fixture: &Fixture, home: &Scratch) -> Fixture {
    let (_, file) = (home.write("keys", ""), home.join("keys"));
    let name = add_master_key(&file).unwrap();
    home.write("keys", home.read("keys").replace(&name, "ours"));
    let store = Fixture::open(&fixture.url).await.store.with_keyring(Keyring::Given(file));
    Fixture { reader: Reader::new(&store), store, owner: fixture.owner.clone(), url: fixture.url.clone() }
}

/// A playbook of no hosts, with one file.
fn with_file(name: &str, blob: Blob) -> NewDeployment {
    let json = serde_json::value::to_raw_value(&()).unwrap().into();
    let mut playbook = Playbook::new(Source { format: 2, json }, 1);
    playbook.blobs = vec![blob];
    let plan = Plan { program: Program::Playbook(Arc::new(playbook)), ..Plan::empty() };
    NewDeployment { plan: StoredPlan::new(plan).unwrap(), ..request(name) }
}

async fn settle(mut run: Running, error: Option<&str>) {
    run.finish(error).await;
    while let Some(report) = run.store.next_report(run.lease()).await.unwrap() {
        run.store.mark_sent(run.ledger.id(), report.seq).await.unwrap();
    }
    run.store.settle(run.lease()).await.unwrap();
}

/// How many of the table's bodies are in clear.
async fn in_clear(fixture: &Fixture, table: &str) -> usize {
    let bodies = fixture.store.pool().all::<(Vec<u8>,)>(Sql::new(format!("SELECT body FROM {table}"))).await;
    bodies.unwrap().iter().filter(|(body,)| !body.starts_with(&[0xff; 4])).count()
}

async fn texts(fixture: &Fixture, select: &'static str) -> String {
    fixture
        .store
        .pool()
        .all::<(String,)>(Sql::new(select))
        .await
        .unwrap()
        .into_iter()
        .map(|(it,)| it)
        .collect()
}

async fn a_lost_master_key_costs_only_what_was_under_it(fixture: Fixture) {
    let (home, blob) = (Scratch::new(), Blob::new(CONTENT));
    let before = with_a_new_key(&fixture, &home).await;
    let (lost, run) = before.fresh(with_file("lost", blob.clone())).await;
    settle(run, Some("it said why")).await;
    assert_eq!(before.reader.deployment(lost).await.unwrap().reason.unwrap(), "it said why");

    let after = with_a_new_key(&fixture, &home).await;
    assert!(matches!(after.store.blob(&blob).await, Err(StoreError::Key(_))));
    assert_eq!(after.store.missing_blobs(&[blob.digest]).await.unwrap(), [blob.digest]);
    after.accept(with_file("new", blob.clone())).await;
    after.store.park("queue", "rubbish", b"a body").await.unwrap();
    assert_eq!(after.store.blob(&blob).await.unwrap(), CONTENT.as_bytes());
    assert_eq!(after.reader.deployment(lost).await.unwrap().reason.unwrap(), "(its message is encrypted)");
    after.store.add_master_key().unwrap();
    assert_eq!(after.store.rewrap_keys().await.unwrap(), 2);
    assert!(after.store.check_keys().await.unwrap_err().to_string().contains(&lost.to_string()));
    assert_eq!(after.store.expire(older_than(Duration::ZERO)).await.unwrap(), 1);
    assert_eq!(after.store.check_keys().await.unwrap(), 1);
}

async fn a_file_in_clear_never_stands_in_for_an_encrypted_one(fixture: Fixture) {
    let (home, blob) = (Scratch::new(), Blob::new(CONTENT));
    let (_, run) = fixture.fresh(with_file("clear", blob.clone())).await;
    settle(run, None).await;
    let keyed = with_a_new_key(&fixture, &home).await;
    // A retry only names its files.
    keyed.accept(with_file("retry", Blob { content: None, ..blob.clone() })).await;
    assert_eq!(keyed.store.expire(older_than(Duration::ZERO)).await.unwrap(), 1);
    assert_eq!(keyed.store.blob(&blob).await.unwrap(), CONTENT.as_bytes());
    assert_eq!(in_clear(&keyed, "blob_pieces").await, 0);
    let names =
        "SELECT digest FROM blobs UNION SELECT digest FROM blob_uses UNION SELECT digest FROM blob_pieces";
    assert!(!texts(&keyed, names).await.contains(&blob.digest.to_string()));
}

async fn what_was_stored_in_clear_is_encrypted_once_it_has_ended(fixture: Fixture) {
    let (home, blob) = (Scratch::new(), Blob::new(CONTENT));
    let (playbook, run) = fixture.fresh(with_file("playbook", blob.clone())).await;
    settle(run, Some("it said why")).await;
    let (graph, mut run) = fixture.midway(request("graph")).await;
    fixture.store.park("queue", "rubbish", b"a body").await.unwrap();
    let (keyed, first) = (with_a_new_key(&fixture, &home).await, AttemptId { deployment: graph, number: 1 });
    assert_eq!(
        (keyed.store.seal_earlier_data().await.unwrap(), keyed.store.count_unsealed().await.unwrap()),
        (1, 1)
    );

    let ended = crate::fixture::end(1, drover_model::TaskStatus::Ready, drover_model::NodeState::Ready);
    run.commit([crate::fixture::exit(1, 0, "")].into_iter().chain(ended)).await;
    fixture.store.keep_snapshot(run.lease(), 1, CONTENT.into()).await.unwrap();
    settle(run, None).await;
    let journal = keyed.store.entries_after(graph, 0).await.unwrap();
    assert_eq!(
        (keyed.store.seal_earlier_data().await.unwrap(), keyed.store.count_unsealed().await.unwrap()),
        (1, 0)
    );
    for table in ["plans", "journal", "engine_snapshots", "blob_pieces", "parked"] {
        assert_eq!(in_clear(&keyed, table).await, 0, "{table}");
    }
    let stored =
        texts(&keyed, "SELECT output FROM outputs UNION SELECT reason FROM deployments WHERE reason <> ''")
            .await;
    assert!(!stored.contains("no disk") && !stored.contains("it said why"), "{stored}");
    assert_eq!(keyed.store.entries_after(graph, 0).await.unwrap(), journal);
    assert_eq!(keyed.store.output(first).await.unwrap(), "no disk");
    assert_eq!(keyed.store.blob(&blob).await.unwrap(), CONTENT.as_bytes());
    assert_eq!(keyed.reader.deployment(playbook).await.unwrap().reason.unwrap(), "it said why");
    let parked = keyed.reader.parked_body(1).await.unwrap().unwrap();
    assert_eq!(keyed.store.open_parked(parked).await.unwrap(), b"a body");
}

async fn reports_wait_encrypted_and_a_lost_key_does_not_keep_the_final_one_back(fixture: Fixture) {
    let home = Scratch::new();
    let before = with_a_new_key(&fixture, &home).await;
    let (id, mut run) =
        before.fresh(NewDeployment { origin: drover_model::Origin::Queue, ..request("one") }).await;
    run.commit([Event::Began]).await;
    assert_eq!(in_clear(&before, "outbox").await, 0);
    assert_eq!(before.store.next_report(run.lease()).await.unwrap().unwrap().parts[0].body, b"");

    let after = with_a_new_key(&fixture, &home).await;
    let last = ReportPart { kind: PartKind::Final, progress: 100, body: b"abandoned".into() };
    let lease = abandon(&after, id, last.clone()).await;
    assert_eq!(after.store.next_report(lease).await.unwrap().unwrap().parts, [last]);
}

async fn abandon(fixture: &Fixture, id: DeploymentId, last: ReportPart) -> Lease {
    let (header, signature) = (fixture.store.header(id).await.unwrap(), &signature("on-call"));
    let (endings, strays, delegates) = Default::default();
    let abandonment = Abandonment {
        signature,
        at: Timestamp(0),
        reason: "no key",
        endings,
        strays,
        delegates,
        parts: vec![last],
    };
    assert!(fixture.store.abandon(id, &header, abandonment).await.unwrap());
    Lease { deployment: id, epoch: header.epoch + 1 }
}
