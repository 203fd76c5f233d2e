//! Tests of the real binary, through gRPC and through its commands.

mod access;
mod algorithms;
mod auto;
mod commands;
mod crashes;
mod durability;
mod figures;
mod files;
mod harness;
mod history;
mod jobs;
mod layers;
mod learning;
mod models;
mod prediction;
mod probabilities;
mod properties;
mod real_data;
mod successors;
mod syncs;
mod uploads;
mod versions;
mod weights;
