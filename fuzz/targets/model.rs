#![no_main]

mod mutate;

use libfuzzer_sys::{Corpus, fuzz_target};

// Files that are refused would soon crowd out those that reach the weights.
fuzz_target!(|bytes: &[u8]| -> Corpus {
    perceptd::fuzzing::model(bytes).map_or(Corpus::Reject, |()| Corpus::Keep)
});
