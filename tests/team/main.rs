//! A fleet that a team shares, through real daemons on PostgreSQL.
#![cfg(test)]

mod campaign;
mod fleet;
mod guards;
mod holds;
mod office;
mod retries;
mod webhooks;
