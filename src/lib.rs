//! A gRPC service that trains and serves linear models.
//!
//! [`client::Client`] calls a server with the messages in [`proto`], and [`server::start`] runs one
//! inside your own program.

mod data;
mod error;
mod features;
mod grpc;
mod kernel;
mod learn;
mod service;
mod store;

#[doc(hidden)]
pub mod cli;
pub mod client;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod proto;
pub mod server;
