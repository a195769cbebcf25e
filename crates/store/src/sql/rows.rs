//! Writes many rows of one deployment at once.

use drover_model::DeploymentId;
use sqlx::{Postgres, Sqlite};

use super::connection::{BoundQuery, for_postgres, for_sqlite};
use super::{Argument, Connection, Pool, Sql};
use crate::error::Result;

/// Keeps a statement well below SQLite's 32,766 arguments.
const ROWS_PER_SQLITE_STATEMENT: usize = 128;
/// From this many rows on, sending a value only once saves more than planning another statement costs.
const ROWS_WORTH_A_STATEMENT: usize = 256;

/// Rows for a table whose first column is `deployment_id`, held column by column.
pub(crate) struct Rows<'a> {
    table: &'static str,
    count: usize,
    constants: Vec<(&'static str, Argument<'a>)>,
    columns: Vec<(&'static str, Vec<Argument<'a>>)>,
    on_conflict: &'static str,
}

pub(crate) struct RowsOf<'a, 'items, T> {
    items: &'items [T],
    rows: Rows<'a>,
}

impl<'a, 'items, T> RowsOf<'a, 'items, T> {
    pub(crate) fn column<V: Into<Argument<'a>>>(
        mut self,
        name: &'static str,
        value: impl FnMut(&'items T) -> V,
    ) -> Self {
        let mut column = Vec::from_iter(self.items.iter().map(value).map(Into::into));
        let may_be_constant = column.len() >= ROWS_WORTH_A_STATEMENT && !self.rows.columns.is_empty();
        if may_be_constant && column.iter().all(|cell| *cell == column[0]) {
            return self.constant(name, column.swap_remove(0));
        }
        self.rows.columns.push((name, column));
        self
    }

    /// A column that is the same in every row, and is therefore sent only once. Rows need another beside it.
    pub(crate) fn constant(mut self, name: &'static str, value: impl Into<Argument<'a>>) -> Self {
        self.rows.constants.push((name, value.into()));
        self
    }

    pub(crate) fn inserted(self) -> Rows<'a> {
        self.rows
    }

    /// An upsert always goes through the index, where an `UPDATE ... FROM` is at the mercy of stale statistics.
    pub(crate) fn upserted(self, on_conflict: &'static str) -> Rows<'a> {
        Rows { on_conflict, ..self.rows }
    }
}

impl<'a> Rows<'a> {
    pub(crate) fn of<'items, T>(table: &'static str, items: &'items [T]) -> RowsOf<'a, 'items, T> {
        let rows =
            Self { table, count: items.len(), constants: Vec::new(), columns: Vec::new(), on_conflict: "" };
        RowsOf { items, rows }
    }

    fn heading(&self) -> String {
        let names =
            self.constants.iter().map(|(name, _)| *name).chain(self.columns.iter().map(|(name, _)| *name));
        format!("{} (deployment_id, {})", self.table, names.collect::<Vec<_>>().join(", "))
    }

    fn with_constants(&self, sql: Sql<'a>) -> Sql<'a> {
        self.constants.iter().fold(sql, |sql, (_, value)| sql.bind(value.clone()))
    }

    /// Any error ends the transaction, so `OR FAIL` spares SQLite the means to undo the one statement.
    fn for_sqlite(&self, id: DeploymentId, first: usize) -> Sql<'a> {
        let chunk = first..self.count.min(first + ROWS_PER_SQLITE_STATEMENT);
        let row = format!("(?{})", ", ?".repeat(self.columns.len() - 1));
        let (constants, values) =
            ("?, ".repeat(self.constants.len()), vec![row.as_str(); chunk.len()].join(", "));
        let sql = Sql::new(format!(
            "INSERT OR FAIL INTO {} SELECT ?, {constants}* FROM (VALUES {values}) WHERE TRUE {}",
            self.heading(),
            self.on_conflict
        ));
        let cells = chunk.flat_map(|row| self.columns.iter().map(move |(_, column)| column[row].clone()));
        cells.fold(self.with_constants(sql.bind(id)), Sql::bind)
    }
}

/// One statement that writes the rows for the id that `guard` returns, if it returns one. The arrays are unnested
/// in the select list, because in `FROM` each would first be copied into a table of its own.
fn for_postgres_guarded<'a>(guard: Sql<'a>, tables: &[Rows<'a>]) -> BoundQuery<Postgres> {
    let tables = || tables.iter().filter(|rows| rows.count > 0);
    let mut text = format!("WITH guard AS ({})", guard.text);
    let mut constants = guard.arguments.len() + 1..;
    let sql = tables().fold(guard, |sql, rows| rows.with_constants(sql));
    let mut arrays = sql.arguments.len() + 1..;
    for (index, rows) in tables().enumerate() {
        let constants = constants.by_ref().take(rows.constants.len()).map(|number| format!("${number}"));
        let arrays = arrays.by_ref().take(rows.columns.len()).map(|number| format!("unnest(${number})"));
        let values = constants.chain(arrays).collect::<Vec<_>>().join(", ");
        let (heading, on_conflict) = (rows.heading(), rows.on_conflict);
        text += &format!(
            ", write{index} AS (INSERT INTO {heading} SELECT guard.*, {values} FROM guard {on_conflict})"
        );
    }
    let query = for_postgres(Sql { text: (text + " SELECT FROM guard").into(), ..sql });
    tables().flat_map(|rows| &rows.columns).fold(query, |query, (_, column)| bind_array(query, column))
}

fn bind_array(query: BoundQuery<Postgres>, column: &[Argument<'_>]) -> BoundQuery<Postgres> {
    macro_rules! array {
        ($variant:ident($value:ident) => $element:expr) => {{
            let elements = column.iter().filter_map(|argument| match argument {
                Argument::$variant($value) => Some($element),
                _ => None,
            });
            query.bind(elements.collect::<Vec<_>>())
        }};
    }
    match column[0] {
        Argument::Integer(_) => array!(Integer(value) => *value),
        Argument::Text(_) => array!(Text(value) => value.as_deref()),
        Argument::Bytes(_) => array!(Bytes(value) => &**value),
        Argument::Flag(_) => array!(Flag(value) => *value),
        Argument::Id(_) => array!(Id(value) => *value),
    }
}

/// Rows that are written only if a guard, an `UPDATE ... RETURNING id`, finds its row. It is ready to be sent.
pub(crate) enum GuardedWrite {
    Postgres(BoundQuery<Postgres>),
    Sqlite { guard: BoundQuery<Sqlite>, inserts: Vec<BoundQuery<Sqlite>> },
}

fn sqlite_inserts(id: DeploymentId, tables: &[Rows<'_>]) -> Vec<BoundQuery<Sqlite>> {
    let firsts = |rows: &Rows<'_>| (0..rows.count).step_by(ROWS_PER_SQLITE_STATEMENT);
    tables
        .iter()
        .flat_map(|rows| firsts(rows).map(move |first| for_sqlite(rows.for_sqlite(id, first))))
        .collect()
}

impl Connection {
    pub(crate) async fn write(&mut self, id: DeploymentId, tables: &[Rows<'_>]) -> Result<()> {
        if self.is_postgres() {
            self.execute_on_postgres(for_postgres_guarded(Sql::new("SELECT $1").bind(id), tables)).await?;
            return Ok(());
        }
        self.insert_on_sqlite(sqlite_inserts(id, tables)).await
    }

    /// True if the guard has found its row.
    pub(crate) async fn write_guarded(&mut self, write: GuardedWrite) -> Result<bool> {
        match write {
            GuardedWrite::Postgres(query) => Ok(self.execute_on_postgres(query).await? == 1),
            GuardedWrite::Sqlite { guard, inserts } => match self.execute_on_sqlite(guard).await? {
                1 => self.insert_on_sqlite(inserts).await.map(|()| true),
                _ => Ok(false),
            },
        }
    }

    async fn insert_on_sqlite(&mut self, inserts: Vec<BoundQuery<Sqlite>>) -> Result<()> {
        for insert in inserts {
            self.execute_on_sqlite(insert).await?;
        }
        Ok(())
    }
}

impl Pool {
    pub(crate) fn guarded(&self, guard: Sql<'_>, id: DeploymentId, tables: &[Rows<'_>]) -> GuardedWrite {
        match self.is_postgres() {
            true => GuardedWrite::Postgres(for_postgres_guarded(guard, tables)),
            false => GuardedWrite::Sqlite { guard: for_sqlite(guard), inserts: sqlite_inserts(id, tables) },
        }
    }

    /// As [`Connection::write_guarded`], atomically. On PostgreSQL that is a single statement: one round trip, and
    /// no open transaction for a frozen process to sit in.
    pub(crate) async fn write_guarded(&self, write: GuardedWrite) -> Result<bool> {
        if let Some(mut connection) = self.committer().await? {
            return connection.write_guarded(write).await;
        }
        let mut transaction = self.transaction().await?;
        let passed = transaction.write_guarded(write).await?;
        transaction.commit().await?;
        Ok(passed)
    }
}
