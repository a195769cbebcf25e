//! Task graphs for tests that need no servers, and a judge of how they ran.

mod audit;
mod random;
mod sketch;

pub use audit::Audit;
pub use random::random_plan;
pub use sketch::Sketch;
