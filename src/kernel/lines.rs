//! Zeroed, cache-aligned memory for weights.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use super::LANES;

const HUGE_PAGE: usize = 2 << 20;

/// One cache line.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f32; LANES]);

#[derive(Debug)]
pub enum Lines {
    Heap(Vec<Line>),
    /// Sparse rows read weights all over the place, and with small pages most reads miss the TLB.
    HugePages(MmapMut, usize),
}

impl Lines {
    pub fn zeros(count: usize) -> Self {
        let bytes = count * size_of::<Line>();
        if bytes >= HUGE_PAGE / 2
            && let Ok(pages) = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE))
        {
            #[cfg(target_os = "linux")]
            pages.advise(memmap2::Advice::HugePage).ok();
            return Self::HugePages(pages, count);
        }
        Self::Heap(bytemuck::zeroed_vec(count))
    }
}

impl Deref for Lines {
    type Target = [Line];

    #[inline(always)]
    fn deref(&self) -> &[Line] {
        match self {
            Self::Heap(lines) => lines,
            Self::HugePages(pages, count) => {
                bytemuck::cast_slice(&pages[..count * size_of::<Line>()])
            }
        }
    }
}

impl DerefMut for Lines {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Line] {
        match self {
            Self::Heap(lines) => lines,
            Self::HugePages(pages, count) => {
                bytemuck::cast_slice_mut(&mut pages[..*count * size_of::<Line>()])
            }
        }
    }
}

impl Clone for Lines {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.len());
        copy.copy_from_slice(self);
        copy
    }
}
