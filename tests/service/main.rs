//! Tests of the real binary, through gRPC and through its commands.

mod algorithms;
mod auto;
mod commands;
mod durability;
mod figures;
mod files;
mod harness;
mod jobs;
mod layers;
mod models;
mod prediction;
mod probabilities;
mod properties;
mod real_data;
mod successors;
mod uploads;
mod weights;
