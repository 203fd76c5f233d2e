#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    perceptd::fuzzing::columns(bytes);
});
