//! Nailgun's wire format: requests to plans, events to reports.
