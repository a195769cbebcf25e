use drover_testkit::Postgres;

#[test]
fn databases_on_the_shared_server_are_apart() {
    let (first, second) = (Postgres::shared().database(), Postgres::shared().database());
    first.query("CREATE TABLE only_here (n int)");
    let count = "SELECT count(*) FROM pg_tables WHERE tablename = 'only_here'";
    assert_eq!(first.query(count), ["1"]);
    assert_eq!(second.query(count), ["0"]);
}

#[test]
fn commits_survive_a_crash() {
    let mut postgres = Postgres::start();
    let database = postgres.database();
    database.query("CREATE TABLE kept AS SELECT 1, 'one' AS name");
    postgres.crash();
    assert!(!postgres.port().is_open());
    postgres.restart();
    assert_eq!(database.query("SELECT * FROM kept"), ["1|one"]);
}
