//! Checks JSON text for a SUPER column, and takes out its white space.

use std::collections::HashSet;

const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 1000;
/// Unless the warehouse has opted in to longer ones.
const MAX_STRING_BYTES: usize = 65_535;

pub fn compact(text: &str) -> Result<String, &'static str> {
    const INVALID: &str = "Invalid JSON for a SUPER column";
    // For each array or object that is open, the names that it has had.
    let (mut open, mut out, mut rest) = (Vec::<HashSet<String>>::new(), String::new(), text.trim_ascii_start());
    serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|_| INVALID)?;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '[' | '{' if open.len() == MAX_DEPTH => return Err("Nesting exceeds the maximum depth of SUPER"),
            '[' | '{' => open.push(HashSet::new()),
            ']' | '}' => drop(open.pop()),
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let string = strings.next().and_then(Result::ok).ok_or(INVALID)?;
                length = strings.byte_offset();
                if string.len() > MAX_STRING_BYTES {
                    return Err("String value exceeds the max size of 65535 bytes");
                }
                if rest[length..].trim_ascii_start().starts_with(':') && !open.last_mut().ok_or(INVALID)?.insert(string)
                {
                    return Err("SUPER value has duplicate attributes");
                }
            }
            _ => {}
        }
        out.push_str(&rest[..length]);
        rest = rest[length..].trim_ascii_start();
    }
    if out.len() > MAX_BYTES { Err("SUPER value exceeds the maximum of 16 MB") } else { Ok(out) }
}
