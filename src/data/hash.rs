//! Hashes of rows, which do not depend on how the rows were sent.

use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::{Batch, Float, Truth, Values, with_numbers, with_sparse};

impl Batch {
    /// A hash of each row's values in the chosen columns, and how many bytes were hashed. A missing
    /// value counts as an absent column does, and precision does not count.
    pub fn row_hashes(&self, is_chosen: impl Fn(&str) -> bool) -> (Vec<u64>, usize) {
        let (mut hashes, mut total) = (vec![0u64; self.rows()], 0);
        let mut words: Vec<u64> = Vec::new();
        // Adding zero turns −0 into 0.
        let bits = |number: f64| if number.is_nan() { u64::MAX } else { (number + 0.0).to_bits() };
        for column in self.columns().iter().filter(|column| is_chosen(&column.name)) {
            let (seed, width) = (hash(column.name.as_bytes(), 0), column.values.kind().width());
            for (row, sum) in hashes.iter_mut().enumerate() {
                words.clear();
                let bytes = match &column.values {
                    Values::Strings(strings) => strings.get(row).as_bytes(),
                    Values::Numbers(numbers) | Values::Vectors { numbers, .. } => {
                        with_numbers!(numbers, all => words.extend(all[row * width..][..width].iter().map(|x| bits(x.wide()))));
                        if words.iter().all(|&word| word == u64::MAX) {
                            &[]
                        } else {
                            bytemuck::cast_slice(&words)
                        }
                    }
                    Values::Sparse(sparse) => {
                        with_sparse!(sparse, indices, values => for at in sparse.span(row) {
                            words.extend([super::widen(indices[at]), bits(values[at].wide())]);
                        });
                        bytemuck::cast_slice(&words)
                    }
                };
                if !bytes.is_empty() {
                    *sum = sum.wrapping_add(hash(bytes, seed));
                    total += bytes.len();
                }
            }
        }
        (hashes, total)
    }

    /// A hash of everything in the rows. Those of several batches add up to that of them all.
    pub fn content_hash(&self) -> u64 {
        let with_truth = |(row, features): (usize, u64)| {
            let seed = features ^ self.weight(row).to_bits();
            match self.truth() {
                Some(Truth::Labels(labels)) => hash(labels.get(row).as_bytes(), seed),
                Some(Truth::Targets(targets)) => hash(&targets.get(row).to_le_bytes(), seed),
                None => seed,
            }
        };
        self.row_hashes(|_| true)
            .0
            .into_iter()
            .enumerate()
            .map(with_truth)
            .fold(0, u64::wrapping_add)
    }
}
