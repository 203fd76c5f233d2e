use std::process::ExitCode;

/// Besides being quick, it backs large allocations with huge pages, which shuffled rows need.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    perceptd::cli::run()
}
