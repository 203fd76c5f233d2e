//! Tests of the real binary, through gRPC and through its commands.

mod access;
mod algorithms;
mod auto;
mod commands;
mod durability;
mod figures;
mod files;
mod harness;
mod history;
mod jobs;
mod layers;
mod learning;
mod malformed;
mod models;
mod prediction;
mod probabilities;
mod properties;
mod real_data;
mod successors;
mod uploads;
mod versions;
mod weights;
