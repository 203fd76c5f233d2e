use fearless_simd::{Level, dispatch};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SPARSE: usize = 40;

/// Every instruction set that this machine has.
fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    return [
        best.as_sse2().map(Level::Sse2),
        best.as_sse4_2().map(Level::Sse4_2),
        best.as_avx2().map(Level::Avx2),
        best.as_avx512().map(Level::Avx512),
    ]
    .into_iter()
    .flatten()
    .collect();
    #[cfg(not(target_arch = "x86_64"))]
    vec![best]
}

/// A row, and how much of it to add to each vector.
#[derive(Clone, Debug)]
struct Step {
    dense: Vec<f32>,
    sparse: Vec<(u32, f32)>,
    scales: Vec<f32>,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    (0..70usize, 1..40usize).prop_flat_map(|(width, vectors)| {
        let number = -2.0..2.0f32;
        let scale = prop_oneof![Just(0.0), number.clone()];
        let sparse = btree_map(0..SPARSE as u32, number.clone(), 0..12);
        let step = (vec(number, width), sparse, vec(scale, vectors)).prop_map(
            |(dense, sparse, scales)| Step { dense, sparse: sparse.into_iter().collect(), scales },
        );
        vec(step, 1..6)
    })
}

/// Each row's norm, and each vector's product with it after the row has been added: plainly, and
/// then adaptively.
fn run(level: Level, steps: &[Step], one_by_one: bool) -> Vec<f32> {
    let (width, vectors) = (steps[0].dense.len(), steps[0].scales.len());
    let mut rows = RowBuffer::new(width, steps.len());
    for step in steps {
        rows.grow(1).copy_from_slice(&step.dense);
        let entries = step.sparse.iter().map(|&(index, value)| Entry { index, value });
        rows.push_sparse(|sparse| sparse.extend(entries));
    }
    let mut matrix = Matrix::zeros(vectors, Widths { dense: width, sparse: SPARSE });
    let (mut adaptive, mut squares, mut adaptive_products) =
        (matrix.clone(), matrix.clone(), vec![0.0; vectors]);
    let mut results = Vec::new();
    for (r, step) in steps.iter().enumerate() {
        let mut products = vec![f32::NAN; vectors];
        dispatch!(level, simd => {
            if one_by_one {
                for (vector, &scale) in step.scales.iter().enumerate() {
                    matrix.add_to_one(simd, vector, scale, rows.row(r));
                }
            } else {
                matrix.add_to_each(simd, &step.scales, rows.row(r));
            }
            matrix.products(simd, rows.row(r), &mut products);
            adaptive.add_adaptively(simd, &mut squares, AdaGrad::unbounded(0.5), &step.scales, rows.row(r));
            adaptive.products(simd, rows.row(r), &mut adaptive_products);
            results.push(rows.squared_norm(simd, r));
        });
        results.extend(products);
        results.extend(&adaptive_products);
    }
    results
}

fn scalar_reference(steps: &[Step]) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let width = steps[0].dense.len();
    let mut vectors = vec![vec![0.0; width + SPARSE]; steps[0].scales.len()];
    let (mut adaptive, mut squares) = (vectors.clone(), vectors.clone());
    let mut results = Vec::new();
    for step in steps {
        let mut x: Vec<f64> = step.dense.iter().map(|&value| value.into()).collect();
        x.resize(width + SPARSE, 0.0);
        for &(index, value) in &step.sparse {
            x[width + index as usize] = value.into();
        }
        results.push(dot(&x, &x));
        for (vector, &scale) in vectors.iter_mut().zip(&step.scales) {
            vector.iter_mut().zip(&x).for_each(|(w, x)| *w += f64::from(scale) * x);
            results.push(dot(vector, &x));
        }
        for ((vector, squares), &scale) in adaptive.iter_mut().zip(&mut squares).zip(&step.scales) {
            for ((weight, square), x) in vector.iter_mut().zip(squares).zip(&x) {
                let change = f64::from(scale) * x;
                *square += change * change;
                *weight += 0.5 * change / (*square + 1e-38).sqrt();
            }
            results.push(dot(vector, &x));
        }
    }
    results
}

fn bits(numbers: Vec<f32>) -> Vec<u32> {
    numbers.into_iter().map(f32::to_bits).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_instruction_set_agrees_with_the_scalar_reference(steps in steps()) {
        let expected = scalar_reference(&steps);
        for level in levels() {
            for (found, expected) in run(level, &steps, false).into_iter().zip(&expected) {
                prop_assert!((f64::from(found) - expected).abs() < 1e-3, "{level:?}");
            }
        }
    }

    #[test]
    fn every_instruction_set_and_way_of_adding_gives_the_same_bits(steps in steps()) {
        let expected = bits(run(Level::new(), &steps, false));
        for level in levels() {
            prop_assert_eq!(&bits(run(level, &steps, false)), &expected);
            prop_assert_eq!(&bits(run(level, &steps, true)), &expected);
        }
    }
}
