//! Nailgun's wire format: requests to plans, events to reports.
//!
//! A body goes through [`inflate`] and [`read`], which finds out cheaply whom to answer. Each [`Envelope`] then
//! becomes a checked [`Request`], or a [`Refusal`]. [`Reports`] writes the answers.

mod anonymous;
mod body;
mod envelope;
mod graph;
mod json;
mod lifecycle;
pub mod limits;
mod reports;
mod spelling;

pub use body::{Unanswerable, inflate, read};
pub use envelope::{CHAIN_RECEIVER, Context, Envelope, Refusal, Request};
pub use reports::Reports;
pub use spelling::misspellings;
