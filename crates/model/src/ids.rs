//! Names for deployments, and positions in a plan.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// Random rather than ordered by time, so that a short prefix tells deployments apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct DeploymentId(pub Uuid);

impl DeploymentId {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// The prefix that people see and type.
    pub fn short(self) -> String {
        format!("{:08x}", self.0.as_fields().0)
    }
}

impl fmt::Display for DeploymentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for DeploymentId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

macro_rules! position {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// # Panics
            /// Past `u32::MAX`, which the limits on input keep far away.
            pub fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("input limits keep a plan's lists below 2^32 entries"))
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

position!(
    /// A position in [`Plan::nodes`](crate::Plan::nodes).
    NodeIx
);
position!(
    /// A position in [`Plan::groups`](crate::Plan::groups).
    GroupIx
);
position!(
    /// A position among the tasks of a plan's [`Program`](crate::Program).
    TaskIx
);
position!(
    /// A position in [`Ledger::zones`](crate::Ledger::zones).
    ZoneIx
);
