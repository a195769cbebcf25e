//! Reports on their way out.

use drover_model::{Event, PartKind, ReportPart};
use drover_store::Committed;

use crate::fixture::*;

on_both_databases![
    entries_are_joined_up_to_the_limit_and_the_first_and_last_go_alone,
    a_report_stays_the_same_until_it_is_marked,
    a_late_mark_hides_no_report,
];

fn part(kind: PartKind, bytes: usize) -> ReportPart {
    ReportPart { kind, progress: 7, body: vec![b'x'; bytes] }
}

async fn add(run: &mut Running, parts: &[ReportPart]) {
    let mut commit = run.draft([Event::Began]);
    commit.parts = parts.to_vec();
    assert_eq!(run.offer(&commit).await, Committed::Stored);
}

async fn entries_are_joined_up_to_the_limit_and_the_first_and_last_go_alone(fixture: Fixture) {
    let (_, mut run) = fixture.fresh(request("one")).await;
    let entries = |bytes| part(PartKind::Entries, bytes);
    let reports = [
        vec![part(PartKind::Opening, 0)],
        vec![entries(10), entries(20), entries(ReportPart::MAX_BYTES / 2)],
        vec![entries(ReportPart::MAX_BYTES)],
        vec![entries(30)],
        vec![part(PartKind::Final, 5)],
    ];
    for parts in reports.concat().chunks(2) {
        add(&mut run, parts).await;
    }
    for (seq, parts) in (1..).zip(reports) {
        let report = fixture.store.next_report(run.lease()).await.unwrap().unwrap();
        assert!(
            (report.seq, report.has_backlog, report.parts) == (seq, seq < 5, parts),
            "report {seq} differs"
        );
        fixture.store.mark_sent(run.lease().deployment, seq).await.unwrap();
    }
    assert_eq!(fixture.store.next_report(run.lease()).await.unwrap(), None);
}

async fn a_report_stays_the_same_until_it_is_marked(fixture: Fixture) {
    let (_, mut run) = fixture.fresh(request("one")).await;
    let next = async |lease| {
        fixture.store.next_report(lease).await.unwrap().map(|report| (report.seq, report.parts))
    };
    let (early, late) = (part(PartKind::Entries, 1), part(PartKind::Entries, 2));
    add(&mut run, std::slice::from_ref(&early)).await;
    assert_eq!(next(run.lease()).await, Some((1, vec![early.clone()])));
    add(&mut run, std::slice::from_ref(&late)).await;
    assert_eq!(next(run.lease()).await, Some((1, vec![early])));
    for _late_repeat in 0..2 {
        fixture.store.mark_sent(run.lease().deployment, 1).await.unwrap();
        assert_eq!(next(run.lease()).await, Some((2, vec![late.clone()])));
    }
}

async fn a_late_mark_hides_no_report(fixture: Fixture) {
    let (_, mut run) = fixture.fresh(request("one")).await;
    add(&mut run, &vec![part(PartKind::Opening, 0); 201]).await;
    for seq in 1..=200 {
        assert_eq!(fixture.store.next_report(run.lease()).await.unwrap().unwrap().seq, seq);
        let (marked, next) = tokio::join!(
            fixture.store.mark_sent(run.lease().deployment, seq),
            fixture.store.next_report(run.lease())
        );
        marked.unwrap();
        assert!(next.unwrap().is_some(), "nothing follows report {seq}");
    }
}
