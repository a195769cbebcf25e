//! The engine on task graphs.
#![cfg(test)]

mod hindsight;
mod promises;
mod rules;
mod run;
