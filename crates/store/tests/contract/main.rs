//! What the store promises, on both databases alike.
#![cfg(test)]

macro_rules! on_both_databases {
    ($($rule:ident),* $(,)?) => {$(
        mod $rule {
            use super::*;

            #[tokio::test]
            async fn on_postgres() {
                $rule(Fixture::open(drover_testkit::Postgres::shared().database().url()).await).await;
            }

            #[tokio::test]
            async fn on_sqlite() {
                let scratch = drover_testkit::Scratch::new();
                $rule(Fixture::open(&format!("sqlite:{}", scratch.join("state.db").display())).await).await;
            }
        }
    )*};
}

mod claims;
mod commits;
mod fixture;
mod keys;
mod outbox;
mod queries;
mod requests;
mod snapshots;
