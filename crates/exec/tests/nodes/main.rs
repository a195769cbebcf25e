//! The executor against real shells, real sshd and the real programs that task types run.
#![cfg(test)]

mod actions;
mod attempts;
mod catalog;
mod connections;
mod faults;
mod files;
mod launcher;
mod parcels;
mod programs;
mod rig;
mod simulation;
