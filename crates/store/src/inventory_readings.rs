//! The last good reading of an inventory that is a script or a plugin, for a daemon that starts while it fails.

use drover_model::Timestamp;

use crate::sql::Sql;
use crate::{Result, Store, codec};

impl Store {
    /// A later reading of another daemon's stays.
    pub async fn keep_inventory_reading(&self, source: &str, at: Timestamp, json: &[u8]) -> Result<()> {
        let keep = Sql::new(
            "INSERT INTO inventory_readings (source, read_at, body) VALUES ($1, $2, $3)
             ON CONFLICT (source) DO UPDATE SET read_at = $2, body = $3 WHERE inventory_readings.read_at < $2",
        );
        self.pool.execute(keep.bind(source).bind(at).bind(codec::compress(json))).await.map(drop)
    }

    pub async fn inventory_reading(&self, source: &str) -> Result<Option<(Timestamp, Vec<u8>)>> {
        let find = Sql::new("SELECT read_at, body FROM inventory_readings WHERE source = $1").bind(source);
        let read = |(at, body): (i64, Vec<u8>)| Ok((Timestamp(at), codec::decompress(&body)?));
        self.pool.first(find).await?.map(read).transpose()
    }
}
