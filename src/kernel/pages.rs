//! Lists that move to huge pages once they are large.
//!
//! Shuffled rows and sparse weights are read all over the place, so with small pages most reads miss
//! the TLB. Huge pages are also several times quicker for the kernel to supply.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

const HUGE_PAGE: usize = 2 << 20;

#[derive(Debug)]
pub enum Pages<T> {
    Heap(Vec<T>),
    /// What lies beyond `length` has never been written, and so is zero.
    Huge {
        pages: MmapMut,
        length: usize,
        scratch: Vec<T>,
    },
}

impl<T: Pod> Pages<T> {
    pub fn zeros(count: usize) -> Self {
        // Rounding up may double the size, which a few sets of weights can afford.
        let bytes = count * size_of::<T>();
        match (bytes >= HUGE_PAGE / 2).then(|| map(bytes.next_multiple_of(HUGE_PAGE))).flatten() {
            Some(pages) => Self::Huge { pages, length: count, scratch: Vec::new() },
            None => Self::Heap(bytemuck::zeroed_vec(count)),
        }
    }

    pub fn copy_of(items: &[T]) -> Self {
        let mut copy = Self::zeros(items.len());
        copy.copy_from_slice(items);
        copy
    }

    pub fn capacity(&self) -> usize {
        match self {
            Self::Heap(items) => items.capacity(),
            Self::Huge { pages, .. } => pages.len() / size_of::<T>(),
        }
    }

    /// Makes room for this many in all.
    pub fn reserve(&mut self, capacity: usize) {
        if capacity <= self.capacity() {
            return;
        }
        let (bytes, length) = (capacity * size_of::<T>(), self.len());
        let mut larger = match (bytes >= 2 * HUGE_PAGE).then(|| map(bytes)).flatten() {
            Some(pages) => Self::Huge { pages, length: 0, scratch: Vec::new() },
            None => Self::Heap(Vec::with_capacity(capacity)),
        };
        larger.lengthen(length);
        larger.copy_from_slice(self);
        *self = larger;
    }

    /// Appends zeros until there are `total`.
    #[inline]
    pub fn lengthen(&mut self, total: usize) {
        if matches!(self, Self::Huge { .. }) && total > self.capacity() {
            self.reserve(total + total / 2);
        }
        match self {
            Self::Heap(items) => items.resize(total, T::zeroed()),
            Self::Huge { length, .. } => *length = total,
        }
    }

    /// `fill` appends to a list, and leaves alone whatever is in it already.
    #[inline]
    pub fn append_with(&mut self, fill: impl FnOnce(&mut Vec<T>)) {
        let (mut more, start) = match self {
            Self::Heap(items) => return fill(items),
            Self::Huge { length, scratch, .. } => (std::mem::take(scratch), *length),
        };
        more.clear();
        fill(&mut more);
        self.lengthen(start + more.len());
        self[start..].copy_from_slice(&more);
        if let Self::Huge { scratch, .. } = self {
            *scratch = more;
        }
    }

    pub fn clear(&mut self) {
        match self {
            Self::Heap(items) => items.clear(),
            Self::Huge { .. } => *self = Self::Heap(Vec::new()),
        }
    }
}

fn map(bytes: usize) -> Option<MmapMut> {
    let pages = MmapMut::map_anon(bytes).ok()?;
    #[cfg(target_os = "linux")]
    pages.advise(memmap2::Advice::HugePage).ok();
    Some(pages)
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Heap(items) => items,
            Self::Huge { pages, length, .. } => {
                bytemuck::cast_slice(&pages[..length * size_of::<T>()])
            }
        }
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Heap(items) => items,
            Self::Huge { pages, length, .. } => {
                bytemuck::cast_slice_mut(&mut pages[..*length * size_of::<T>()])
            }
        }
    }
}

impl<T: Pod> Clone for Pages<T> {
    fn clone(&self) -> Self {
        Self::copy_of(self)
    }
}

#[test]
fn a_list_keeps_its_items_as_it_moves_and_grows() {
    let mut list = Pages::<u64>::zeros(1);
    list.append_with(|items| items.push(7));
    list.reserve(HUGE_PAGE / 4);
    assert!(matches!(list, Pages::Huge { .. }));
    list.append_with(|items| items.extend(0..HUGE_PAGE as u64));
    list.lengthen(HUGE_PAGE + 3);
    assert!(list.iter().copied().eq([0, 7].into_iter().chain(0..HUGE_PAGE as u64).chain([0])));
}
