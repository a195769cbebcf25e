//! Budgets, before the size of their group is known.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A budget as users write it: a number of nodes, or `"P%"` of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tolerance {
    Nodes(u32),
    /// In millionths of a percent, because floats make 58% of 50 come to 28.
    MicroPercent(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a whole number of nodes or a percentage such as \"10%\", and not a negative one")]
pub struct ToleranceError;

const PERCENT_DECIMALS: usize = 6;
const MICRO_PERCENT_IN_WHOLE: u128 = 100 * 10_u128.pow(PERCENT_DECIMALS as u32);

impl Tolerance {
    /// The number of nodes that this comes to in a group of `size`, rounded down.
    pub fn of(self, size: usize) -> u32 {
        match self {
            Self::Nodes(count) => count,
            Self::MicroPercent(share) => {
                (u128::from(share) * size as u128 / MICRO_PERCENT_IN_WHOLE).try_into().unwrap_or(u32::MAX)
            }
        }
    }
}

impl FromStr for Tolerance {
    type Err = ToleranceError;

    fn from_str(text: &str) -> Result<Self, ToleranceError> {
        let Some(percent) = text.trim().strip_suffix('%') else {
            return text.trim().parse().map(Self::Nodes).map_err(|_| ToleranceError);
        };
        let percent = percent.trim_end();
        let (whole, decimals) = percent.split_once('.').unwrap_or((percent, ""));
        if whole.is_empty() || !whole.bytes().chain(decimals.bytes()).all(|byte| byte.is_ascii_digit()) {
            return Err(ToleranceError);
        }
        let digits = format!("{whole}{decimals:0<PERCENT_DECIMALS$.PERCENT_DECIMALS$}");
        digits.parse().map(Self::MicroPercent).map_err(|_| ToleranceError)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_are_exact_and_round_down() {
        for (text, size, nodes) in
            [("58%", 50, 29), ("50%", 3, 1), ("2.5 %", 200, 5), ("0%", 9, 0), (" 7 ", 5, 7)]
        {
            assert_eq!(text.parse::<Tolerance>().unwrap().of(size), nodes, "{text} of {size}");
        }
    }

    #[test]
    fn other_text_is_no_tolerance() {
        for text in ["", "%", "-1", "-10%", "1.5", "1,5%", "1.2.3%", "ten"] {
            assert_eq!(text.parse::<Tolerance>(), Err(ToleranceError), "{text}");
        }
    }
}
