//! A database refuses to open if a migration that it has had is changed.

use sha2::{Digest, Sha256};

/// Add each migration here when it is released.
const RELEASED: [(&str, &str); 4] = [
    (
        include_str!("../../migrations/postgres/0001_initial.sql"),
        "cef83718a8a0546d73cb4c1691e81aac51f4da2e313eade8ab1994729fd33f10",
    ),
    (
        include_str!("../../migrations/sqlite/0001_initial.sql"),
        "5d4d165492a538853c1a2cf0406f91af8401c6ffbacabf3e108f7df443799b7c",
    ),
    (
        include_str!("../../migrations/postgres/0002_format_2.sql"),
        "e3fcc36fdc2c80ea51ba3230c6aef2b0fc3eac4c80166b4063b3bf505da4fa89",
    ),
    (
        include_str!("../../migrations/sqlite/0002_format_2.sql"),
        "b8dcfde6f96638c3b18e2271d178518945400642cffe1e188bbc7fd1c84475cd",
    ),
];

#[test]
fn no_released_migration_is_edited() {
    for (migration, released) in RELEASED {
        let digest: String = Sha256::digest(migration).iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(digest, released);
    }
}
