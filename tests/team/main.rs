//! A fleet that a team shares, through real daemons on PostgreSQL.
#![cfg(test)]

mod campaign;
mod fleet;
mod gate;
mod guards;
mod holds;
mod meaning;
mod office;
mod record;
mod repairs;
mod retries;
mod webhooks;
