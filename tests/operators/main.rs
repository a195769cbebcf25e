//! What operators do with a real daemon: through its API, from a terminal and in a browser.
#![cfg(test)]

mod access;
mod api;
mod browser;
mod commands;
mod dashboard;
mod desk;
mod guides;
mod http;
mod jobs;
mod package;
mod playbooks;
