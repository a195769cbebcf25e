//! The most that a request may hold. Each is far above what a fleet of 10,000 nodes needs.

/// After inflating.
pub const BODY_BYTES: usize = 512 << 20;
pub const BODY_NESTING: usize = 1_000;
/// Objects and lists, in the whole body.
pub const CONTAINERS: usize = 40_000_000;
pub const REQUESTS_IN_A_LIST: usize = 256;
/// Any id or name. They become database keys, which PostgreSQL bounds.
pub const ID_BYTES: usize = 255;
pub const NODES: usize = 250_000;
pub const TASKS: usize = 5_000_000;
/// As stated, so one that both its ends state counts twice.
pub const EDGES: usize = 20_000_000;
pub const GROUPS: usize = 100_000;
pub const SUBGRAPHS: usize = 256;
/// These two bound what is read into a tree: one task's parameters, one transition, or a playbook's arguments.
pub const NESTING: usize = 64;
pub const VALUES: usize = 1_000_000;
/// A transition is repeated in the report for every node.
pub const TRANSITION_BYTES: usize = 4 << 10;
