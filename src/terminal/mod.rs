//! The standard streams, and how messages and figures are written for people.

pub mod console;
pub mod layout;
pub mod stdin;
