//! The vocabulary of drover: plans, nodes, tasks, attempts, budgets and events.
