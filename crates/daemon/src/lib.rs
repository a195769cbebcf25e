//! Queue intake, report sender, HTTP API and dashboard.
