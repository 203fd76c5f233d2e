//! Generates the gRPC code and the reflection descriptors, without protoc.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let services = ["model", "training", "prediction"];
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler
        .include_imports(true)
        // Source info carries the comments that `grpcurl describe` shows.
        .include_source_info(true)
        .open_files(services.map(|name| format!("perceptd/v1/{name}_service.proto")))?
        .open_file("inference/inference.proto")?;

    let descriptors = PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin");
    fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure()
        .bytes(".")
        .codec_path("crate::proto::codec::Codec")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
