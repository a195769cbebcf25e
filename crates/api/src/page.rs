//! Lists come in pages.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, if there is one.
    pub next: Option<i64>,
}

/// Which page of a list to read.
#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<i64>,
    /// The most items to return: 100 by default, and never more than 1,000.
    pub limit: Option<u32>,
}

impl Paging {
    const DEFAULT_LIMIT: u32 = 100;
    pub const MAX_LIMIT: u32 = 1000;

    pub fn size(self) -> u32 {
        self.limit.unwrap_or(Self::DEFAULT_LIMIT).clamp(1, Self::MAX_LIMIT)
    }

    /// One more than a page holds, which tells whether another page follows.
    pub fn rows_to_read(self) -> i64 {
        i64::from(self.size()) + 1
    }

    /// Makes a page of the items that follow the cursor, each given with its own cursor.
    pub fn page<T>(self, items: impl IntoIterator<Item = (i64, T)>) -> Page<T> {
        let mut rest = items.into_iter();
        let (cursors, items): (Vec<_>, _) = rest.by_ref().take(self.size() as usize).unzip();
        Page { items, next: rest.next().and(cursors.last().copied()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_has_a_cursor_only_if_items_follow_it() {
        let paging = Paging { cursor: None, limit: Some(2) };
        assert_eq!(paging.page([(7, 'a'), (5, 'b')]), Page { items: vec!['a', 'b'], next: None });
        assert_eq!(
            paging.page([(7, 'a'), (5, 'b'), (1, 'c')]),
            Page { items: vec!['a', 'b'], next: Some(5) }
        );
    }
}
