//! The order in which an epoch meets the rows.
//!
//! A full shuffle would read memory at random. Instead, short runs of neighbouring rows are
//! shuffled and dealt into windows, and each window's rows are shuffled. A window draws on 512
//! places, which mixes a file sorted by class as well.

use std::ops::Range;

use super::dataset::{Dataset, Example};
use super::random::Random;
use crate::data::ranges;
use crate::error::Result;

const RUN_ROWS: usize = 64;
const WINDOW_RUNS: usize = 512;

/// Passes every row once, a window at a time. Without `random`, in stored order.
pub fn for_each_window<'a>(
    data: &'a Dataset,
    mut random: Option<Random>,
    mut visit: impl FnMut(&[Example<'a>]) -> Result<()> + Send,
) -> Result<()> {
    let mut runs = ranges(data.rows, RUN_ROWS);
    random.iter_mut().for_each(|random| random.shuffle(&mut runs));
    let mut places = Vec::new();
    let mut fill = |window: &mut Vec<Example<'a>>, runs: &[Range<usize>]| {
        // Shuffling small numbers and then placing each row once is quicker than swapping rows.
        places.clear();
        places.extend(0..runs.iter().map(Range::len).sum::<usize>() as u32);
        random.iter_mut().for_each(|random| random.shuffle(&mut places));
        window.resize(places.len(), Example::default());
        let mut places = places.iter();
        for run in runs {
            for (row, &place) in run.clone().zip(&mut places) {
                window[place as usize] = data.example(row);
            }
        }
        if data.is_weighted {
            window.retain(Example::counts);
        }
    };

    // Windows are of even size, since a last one of a few runs would have the last word.
    let mut windows = runs.chunks(runs.len().div_ceil(runs.len().div_ceil(WINDOW_RUNS)));
    let (mut current, mut next) = (Vec::new(), Vec::new());
    fill(&mut current, windows.next().unwrap_or_default());
    for runs in windows {
        rayon::join(|| visit(&current), || fill(&mut next, runs)).0?;
        std::mem::swap(&mut current, &mut next);
    }
    visit(&current)
}

/// Starts loading a row that will be needed soon after the one at `at`.
#[inline(always)]
pub fn prefetch_after(data: &Dataset, window: &[Example], at: usize) {
    if let Some(upcoming) = window.get(at + data.lookahead) {
        upcoming.row.prefetch();
    }
}
