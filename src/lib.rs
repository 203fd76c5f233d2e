//! A gRPC service that trains and serves linear models.
//!
//! [`client::Client`] calls a server with the messages in [`proto`], and [`server::start`] runs one
//! inside your own program.

mod data;
mod error;
mod features;
mod files;
mod grpc;
mod kernel;
mod live;
mod metrics;
mod model;
mod report;
mod search;
mod service;
mod store;
mod terminal;
mod train;

#[doc(hidden)]
pub mod cli;
pub mod client;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod proto;
pub mod server;
