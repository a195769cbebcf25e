//! Runs attempts on nodes, and defines the task types.
