//! The loop that drives one deployment: decide, commit, act.
