//! Lists, a page at a time.

use std::str::FromStr;

use crate::error::{Invalid, Result};

pub struct PageRequest {
    pub size: u32,
    pub token: String,
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// Empty on the last page.
    pub next_token: String,
}

impl PageRequest {
    /// The last item of the previous page.
    pub(super) fn previous<Id: FromStr>(&self) -> Result<Option<Id>, Invalid> {
        let parsed = (!self.token.is_empty()).then(|| self.token.parse()).transpose();
        parsed.map_err(|_| bad_token())
    }

    pub(super) fn collect<T, Id: ToString>(
        &self,
        items: impl Iterator<Item = Result<T>>,
        id: impl Fn(&T) -> Id,
    ) -> Result<Page<T>> {
        let size = if self.size == 0 { 100 } else { self.size.min(1000) as usize };
        let mut items = items.take(size + 1).collect::<Result<Vec<_>>>()?;
        let next_token =
            if items.len() > size { id(&items[size - 1]).to_string() } else { String::new() };
        items.truncate(size);
        Ok(Page { items, next_token })
    }
}

pub(super) fn bad_token() -> Invalid {
    Invalid::field("page_token", "is not from this list; send the last reply's next_page_token")
}
