//! e^x and ln x in plain arithmetic, so that they have the same bits everywhere. Unlike libm's, they
//! have no branches or calls, and so can be inlined into vector loops.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// For x up to 700, within a relative 1e-13. Below −700 it is as at −700.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    // Adding this leaves a rounded whole number in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let x = if x < -700.0 { -700.0 } else { x };
    let shifted = x * LOG2_E + ROUNDER;
    let rest = x - (shifted - ROUNDER) * LN_2;
    let power = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    const FACTORIALS: [f64; 12] =
        [1.0, 1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0, 40320.0, 362880.0, 3628800.0, 39916800.0];
    power * series(rest, &FACTORIALS)
}

/// For a finite x of 1 or more, within 1e-15 of each unit.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x = 2^exponent × near, where near lies between √½ and √2.
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 52;
    let near = f64::from_bits(x.to_bits().wrapping_sub(exponent << 52));
    let ratio = (near - 1.0) / (near + 1.0);
    const ODD: [f64; 12] = [1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0, 17.0, 19.0, 21.0, 23.0];
    let logarithm = exponent as i32 as f64 * LN_2 + 2.0 * ratio * series(ratio * ratio, &ODD);
    // A score that has run away must not come back as a finite loss.
    if x.is_nan() { x } else { logarithm }
}

/// Σ xⁿ / divisors[n], added as a tree so that the terms do not wait for one another.
#[inline(always)]
fn series(x: f64, divisors: &[f64; 12]) -> f64 {
    let square = x * x;
    let four = |n: usize| {
        (1.0 / divisors[n] + x * (1.0 / divisors[n + 1]))
            + square * (1.0 / divisors[n + 2] + x * (1.0 / divisors[n + 3]))
    };
    let fourth = square * square;
    (four(0) + fourth * four(4)) + fourth * fourth * four(8)
}

#[test]
fn they_agree_with_libm() {
    for x in (-700_000..700_000).map(|step| f64::from(step) / 1000.3) {
        assert!((exp(x) / libm::exp(x) - 1.0).abs() < 1e-13, "e^{x}");
        let large = 1.0 + libm::exp(x);
        assert!((ln(large) - libm::log(large)).abs() < 1e-15 * x.max(1.0), "ln {large}");
    }
    assert_eq!((exp(0.0), ln(1.0)), (1.0, 0.0));
    assert!(exp(f64::NEG_INFINITY) < 1e-300 && exp(f64::NAN).is_nan() && ln(f64::NAN).is_nan());
}
