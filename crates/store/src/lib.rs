//! The journal, node states, leases, claims and outbox, in PostgreSQL or SQLite.
