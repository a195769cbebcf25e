//! Task graphs for tests that need no servers, and a judge of how they ran.

mod audit;
mod plan_builder;
mod random;

pub use audit::Audit;
pub use plan_builder::PlanBuilder;
pub use random::random_plan;
