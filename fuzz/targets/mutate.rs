//! Changes one field of some MessagePack and leaves it well formed, which changing bytes seldom does.

use libfuzzer_sys::{fuzz_mutator, fuzzer_mutate};
use rmpv::Value;

fuzz_mutator!(|bytes: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut state = u64::from(seed);
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound.max(1)
    };
    let changed = (seed & 3 > 0).then(|| change_field(&bytes[..size], &mut below)).flatten();
    let Some(changed) = changed.filter(|changed| changed.len() <= most) else {
        return fuzzer_mutate(bytes, size, most);
    };
    bytes[..changed.len()].copy_from_slice(&changed);
    changed.len()
});

type Random<'a> = &'a mut dyn FnMut(usize) -> usize;

fn change_field(bytes: &[u8], below: Random) -> Option<Vec<u8>> {
    let after_name = |at: usize| {
        let name = bytes[at + 1..].get(..usize::from(bytes[at].checked_sub(0xa1)?) + 1)?;
        name.iter().all(|&c| c.is_ascii_alphanumeric() || c == b'_').then(|| at + 1 + name.len())
    };
    let start = (below(bytes.len())..bytes.len()).find_map(after_name)?;
    let (mut changed, mut rest) = (bytes[..start].to_vec(), &bytes[start..]);
    let mut value = rmpv::decode::read_value(&mut rest).ok()?;
    change(&mut value, below);
    rmpv::encode::write_value(&mut changed, &value).ok()?;
    Some([&changed, rest].concat())
}

fn change(value: &mut Value, below: Random) {
    let float = [0.0, -1.0, 7.0, 1e308, f64::INFINITY, f64::NAN][below(6)];
    match (value, below(4)) {
        (value, 0) if below(8) == 0 => *value = Value::Nil,
        (Value::Array(items), 0) => resize(items, 1, below),
        (Value::Map(items), 0) => resize(items, 1, below),
        (Value::Array(items), _)
            if let at = below(items.len())
                && at < items.len() =>
        {
            change(&mut items[at], below)
        }
        (Value::Map(items), _)
            if let at = below(items.len())
                && at < items.len() =>
        {
            change(&mut items[at].1, below)
        }
        (Value::Binary(bytes), 0) => {
            bytes.last_chunk_mut().into_iter().for_each(|last| *last = float.to_le_bytes())
        }
        (Value::Binary(bytes), _) => resize(bytes, 4 << below(2), below),
        (Value::Boolean(flag), _) => *flag ^= true,
        (value @ Value::Integer(_), 0 | 1) => *value = below(8).into(),
        (value @ Value::Integer(_), _) => *value = (u64::MAX >> below(64)).into(),
        (value @ Value::String(_), _) => {
            let words = ["", "a", "Number", "String", "Sparse", "Indices", "Category", "Either"];
            *value = words[below(words.len())].into()
        }
        (value, 0) => *value = Value::Map(vec![("Vector".into(), (1u64 << below(64)).into())]),
        (value, _) => *value = float.into(),
    }
}

/// Removes or repeats a run of items.
fn resize<T: Clone>(items: &mut Vec<T>, run: usize, below: Random) {
    let start = below(items.len() / run) * run;
    let run = start..items.len().min(start + run);
    if below(2) == 0 { drop(items.drain(run)) } else { items.extend_from_within(run) }
}
