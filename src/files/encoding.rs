//! The text encoding that `--encoding` names.

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};

/// Python's and Windows's names, where they differ from the web's.
const ALIASES: [(&str, &str); 7] = [
    ("cp932", "shift_jis"),
    ("cp936", "gbk"),
    ("cp949", "euc-kr"),
    ("cp950", "big5"),
    ("utf-8-sig", "utf-8"),
    ("mac-roman", "macintosh"),
    ("utf-16-le", "utf-16le"),
];

/// `start` is the file's first bytes, which must not be plainly in another encoding.
pub fn named(name: &str, start: &[u8]) -> Result<&'static Encoding> {
    let usual = name.to_lowercase().replace('_', "-");
    let alias = ALIASES.iter().find(|(other, _)| *other == usual).map_or(name, |(_, label)| label);
    let spellings = [alias, &usual, &usual.replace('-', "")];
    let encoding = spellings.iter().find_map(|label| Encoding::for_label(label.as_bytes()));
    let encoding = encoding.with_context(|| {
        format!("the encoding {name} is unknown; use a name such as windows-1252, shift_jis, gbk or utf-16le")
    })?;
    // Text in another encoding is next to never valid UTF-8 as well. The start may end within a character.
    let valid = &start[..Encoding::utf8_valid_up_to(start)];
    let is_utf8 =
        valid.len() + 3 >= start.len() && valid.iter().filter(|&&byte| byte >= 0xc0).count() >= 3;
    ensure!(!is_utf8 || encoding == UTF_8, "it is UTF-8, and not {name}; leave out --encoding");
    Ok(encoding)
}
