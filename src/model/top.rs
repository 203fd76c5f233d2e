//! Picks the greatest few of some numbered figures.

/// The `count` items that are greatest by `size`, in that order. Ties go to the lower number.
pub fn greatest(
    mut items: Vec<(usize, f64)>,
    count: usize,
    size: impl Fn(f64) -> f64,
) -> Vec<(usize, f64)> {
    let order = |&(number, figure): &(usize, f64), &(other_number, other_figure): &(usize, f64)| {
        size(other_figure).total_cmp(&size(figure)).then(number.cmp(&other_number))
    };
    if items.len() > count {
        items.select_nth_unstable_by(count, order);
        items.truncate(count);
    }
    items.sort_unstable_by(order);
    items
}
