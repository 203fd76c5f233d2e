fn main() -> std::process::ExitCode {
    perceptd::cli::run()
}
