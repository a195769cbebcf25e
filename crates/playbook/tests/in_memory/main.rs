//! The compiler, the evaluator and the engine's scheduler together, with pretended hosts and a pretended clock.
#![cfg(test)]

mod configuration;
mod expressions;
mod flow;
mod includes;
mod refusals;
mod replay;
mod rig;
mod rollouts;
mod variables;
