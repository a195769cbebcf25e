//! Snapshots of the engine: who may store one, and which are passed over.

use drover_store::Lease;
use drover_store::sql::Sql;

use crate::fixture::{Fixture, request};

on_both_databases!(
    only_the_owner_stores_a_snapshot_and_only_of_what_is_committed,
    a_snapshot_that_is_damaged_or_of_another_build_or_ahead_of_the_journal_is_none,
);

async fn only_the_owner_stores_a_snapshot_and_only_of_what_is_committed(fixture: Fixture) {
    let (id, run) = fixture.midway(request("graph")).await;
    assert_eq!(fixture.store.snapshot(id).await.unwrap(), None);
    let deposed = Lease { epoch: Lease::FIRST_EPOCH - 1, ..run.lease() };
    for (lease, position, state) in [
        (run.lease(), 1, "first"),
        (run.lease(), 2, "second"),
        (deposed, 3, "deposed"),
        (run.lease(), 4, "ahead"),
    ] {
        fixture.store.keep_snapshot(lease, position, state.into()).await.unwrap();
    }
    assert_eq!(fixture.store.snapshot(id).await.unwrap().unwrap(), b"second");
}

async fn a_snapshot_that_is_damaged_or_of_another_build_or_ahead_of_the_journal_is_none(fixture: Fixture) {
    let (id, run) = fixture.midway(request("graph")).await;
    for change in ["body = substr(body, 2)", "checksum = 'another'", "position = 4"] {
        fixture.store.keep_snapshot(run.lease(), 3, "state".into()).await.unwrap();
        assert!(fixture.store.snapshot(id).await.unwrap().is_some());
        let change = format!("UPDATE engine_snapshots SET {change} RETURNING position");
        fixture.store.pool().all::<(i64,)>(Sql::new(change.clone())).await.unwrap();
        assert_eq!(fixture.store.snapshot(id).await.unwrap(), None, "{change}");
    }
}
