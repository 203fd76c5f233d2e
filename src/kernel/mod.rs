//! Dot products and scaled adds, dense and sparse: the only vector code.
//!
//! Every sum is taken in one fixed order, over 16 lanes, with a separate multiply and add. Results
//! therefore have the same bits on every instruction set.

mod exp;
mod matrix;
mod pages;
mod row;
mod row_buffer;
#[cfg(test)]
mod tests;

pub use exp::{exp, ln};
pub use fearless_simd::Simd;
pub use matrix::{AdaGrad, Matrix, Standardised, Widths};
pub use pages::Pages;
pub use row::{Entry, Row};
pub use row_buffer::RowBuffer;

/// How many numbers the kernels take at a time.
pub const LANES: usize = 16;

/// Compiles an expression for each instruction set and runs the best that this machine has.
/// Functions that it calls with the `Simd` token must be `#[inline(always)]` to benefit.
macro_rules! vectorised {
    ($simd:ident => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
}
pub(crate) use vectorised;
