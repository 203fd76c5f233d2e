//! Tests of the real binary, through gRPC and through its commands.

mod access;
mod algorithms;
mod auto;
mod backups;
mod commands;
mod durability;
mod faults;
mod figures;
mod files;
mod harness;
mod history;
mod jobs;
mod layers;
mod learning;
mod limits;
mod models;
mod monitoring;
mod prediction;
mod probabilities;
mod properties;
mod real_data;
mod successors;
mod uploads;
mod versions;
mod weights;
