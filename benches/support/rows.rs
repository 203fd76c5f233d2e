//! Rows of 100 random numbers. A fixed plane labels them, and a tenth of the labels are flipped.

use std::array;

use perceptd::proto as pb;
use rand_pcg::Pcg64Mcg;
use rand_pcg::rand_core::{Rng, SeedableRng};

const WIDTH: usize = 100;
const ROWS_IN_A_CHUNK: usize = 4096;

/// Numbers come four to a draw and are summed in four lanes, to keep well ahead of the server.
type Four = [f32; 4];

pub struct Rows {
    random: Pcg64Mcg,
    plane: [Four; WIDTH / 4],
}

impl Rows {
    pub const BYTES_EACH: usize = WIDTH * size_of::<f32>();

    pub fn new(seed: u64) -> Self {
        let mut fixed = Pcg64Mcg::seed_from_u64(u64::MAX);
        Self { random: Pcg64Mcg::seed_from_u64(seed), plane: array::from_fn(|_| draw(&mut fixed)) }
    }

    /// Other rows, of the same plane.
    pub fn fork(&mut self) -> Self {
        Self::new(self.random.next_u64())
    }

    pub fn chunks(mut self, rows: usize) -> impl Iterator<Item = pb::Columns> {
        let starts = (0..rows).step_by(ROWS_IN_A_CHUNK);
        starts.map(move |start| self.take(ROWS_IN_A_CHUNK.min(rows - start)))
    }

    pub fn take(&mut self, rows: usize) -> pb::Columns {
        let (mut numbers, mut codes) = (Vec::with_capacity(rows * Self::BYTES_EACH), Vec::new());
        for _ in 0..rows {
            let row: [Four; WIDTH / 4] = array::from_fn(|_| draw(&mut self.random));
            let sums = row.iter().zip(&self.plane).fold([0.0; 4], |sums: Four, (x, w)| {
                array::from_fn(|lane| sums[lane] + x[lane] * w[lane])
            });
            let is_flipped = self.random.next_u64().is_multiple_of(10);
            codes.extend(u32::from((sums.iter().sum::<f32>() > 0.0) != is_flipped).to_le_bytes());
            numbers.extend_from_slice(bytemuck::bytes_of(&row));
        }
        let numbers =
            Some(pb::Numbers { encoding: Some(pb::numbers::Encoding::F32(numbers.into())) });
        let values = pb::column::Values::Vectors(pb::Vectors { width: WIDTH as u32, numbers });
        pb::Columns {
            row_count: rows as u32,
            columns: vec![pb::Column { name: "values".into(), values: Some(values) }],
            labels: Some(pb::Strings {
                values: vec!["no".into(), "yes".into()],
                codes: codes.into(),
            }),
            ..Default::default()
        }
    }
}

/// Between −1 and 1.
fn draw(random: &mut Pcg64Mcg) -> Four {
    bytemuck::cast::<u64, [i16; 4]>(random.next_u64()).map(|bits| f32::from(bits) / 32768.0)
}
