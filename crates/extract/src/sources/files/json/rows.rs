//! Takes a table's columns from JSON objects.

use std::collections::HashMap;

use nightshift_core::source::table::Column;
use nightshift_core::types::ColumnType;

use super::objects::Objects;
use super::parse::{self, Members, Text};
use crate::sources::files::charset::{SET_ENCODING, as_text};
use crate::sources::files::fault::{Fault, Reach};
use crate::sources::files::input::Record;
use crate::sources::files::names::folded;
use crate::sources::files::others::{Others, no_column};
use crate::sources::files::records::{Records, Step};
use crate::sources::files::row::RowBuilder;
use crate::sources::files::scan;
use crate::sources::files::values::spelling::Misfit;

pub const MEND_JSON: &str = "Mend it, or check `format:` and `encoding:`";

pub struct JsonRows {
    objects: Objects,
    keys: Keys,
}

struct Keys {
    /// The columns that a key fills, by its own spelling and failing that by its folded one.
    exact: HashMap<String, Vec<usize>>,
    folded: HashMap<String, Vec<usize>>,
    others: Others,
    /// The keys of the last sound object. The next one most likely has the same.
    last: Option<Vec<String>>,
    /// For each column, which of them fills it.
    members: Vec<Option<usize>>,
}

impl JsonRows {
    pub fn new(objects: Objects, columns: &[Column], others: Others) -> Self {
        let members = vec![None; columns.len()];
        let mut keys = Keys { exact: HashMap::new(), folded: HashMap::new(), others, last: None, members };
        for (at, column) in columns.iter().enumerate() {
            keys.exact.entry(column.source.name.clone()).or_default().push(at);
            keys.folded.entry(folded(&column.source.name)).or_default().push(at);
        }
        Self { objects, keys }
    }
}

impl Records for JsonRows {
    fn next(&mut self, row: &mut RowBuilder) -> Result<Step, Fault> {
        let (charset, is_on_lines) = (self.objects.input.charset, self.objects.is_on_lines());
        let Some(Record { text, line, .. }) = self.objects.next()? else { return Ok(Step::End) };
        if scan::is_blank(text) {
            return Ok(Step::Blank);
        }
        let reach = if charset.is_stated { Reach::Row } else { Reach::Table };
        let text = as_text(text).ok_or_else(|| reach.fault(line, charset.complaint(), SET_ENCODING))?;
        let members = parse::members(text).map_err(|reason| {
            let reach = if may_hold_several(text, is_on_lines) { Reach::File } else { Reach::Row };
            reach.fault(line, reason, MEND_JSON)
        })?;
        self.keys.assign(&members, row.columns, line)?;
        row.begin();
        for (member, column) in self.keys.members.iter().zip(row.columns) {
            let path = Some(&column.source.name).filter(|name| member.is_none() && name.contains(['.', '[']));
            push(member.map(|at| parse::Found::Value(members[at].1)).or_else(|| parse::at_path(&members, path?)), row);
        }
        Ok(Step::Row(line))
    }

    fn skip(&mut self, _: u64) -> Result<u64, Fault> {
        Ok(self.objects.next()?.is_some().into())
    }

    fn names(&self) -> Vec<String> {
        self.keys.last.clone().unwrap_or_default()
    }
}

/// A missing bracket or quote joins the objects that follow to the broken one, and they must not be skipped as one row.
fn may_hold_several(text: &str, is_on_lines: bool) -> bool {
    match is_on_lines {
        true => text.split('}').skip(1).any(|rest| rest.trim_start().starts_with('{')),
        false => text.contains('{'),
    }
}

impl Keys {
    fn assign(&mut self, members: &Members, columns: &[Column], line: u64) -> Result<(), Fault> {
        let keys = || members.iter().map(|(key, _)| key.as_ref());
        if self.last.as_ref().is_some_and(|last| keys().eq(last.iter().map(String::as_str))) {
            return Ok(());
        }
        let mut last = self.last.take().unwrap_or_default();
        let twice = |at: usize| {
            Reach::Row.fault(
                line,
                format!("the object has the key `{}` twice", columns[at].source.name),
                "Mend the file",
            )
        };
        self.members.fill(None);
        let mut inexact = Vec::new();
        for (member, key) in keys().enumerate() {
            match self.exact.get(key) {
                Some(places) => places
                    .iter()
                    .try_for_each(|&at| self.members[at].replace(member).map_or(Ok(()), |_| Err(twice(at))))?,
                None => inexact.push((member, key)),
            }
        }
        for (member, key) in inexact {
            let mut is_used = false;
            for &at in self.folded.get(&folded(key)).into_iter().flatten() {
                match self.members[at] {
                    None => (self.members[at], is_used) = (Some(member), true),
                    Some(other) if members[other].0 == columns[at].source.name => {}
                    Some(_) => return Err(twice(at)),
                }
            }
            if !is_used && self.others.loads(key) {
                return Err(no_column(key, line));
            }
        }
        last.resize(members.len(), String::new());
        last.iter_mut().zip(keys()).for_each(|(kept, key)| key.clone_into(kept));
        self.last = Some(last);
        Ok(())
    }
}

/// Nothing stands for a key that the object lacks.
pub fn push(found: Option<parse::Found>, row: &mut RowBuilder) {
    let json = match found {
        None => return row.push_absent(),
        Some(parse::Found::Unreached) => return row.push_unreached(),
        Some(parse::Found::Twice) => return row.push_misfit(Misfit::Bad("a path with a key that stands twice"), b""),
        Some(parse::Found::Value(json)) => json,
    };
    match json.as_bytes() {
        b"null" => row.push_null(),
        // In SUPER a string stays one.
        whole @ [b'"', text @ .., b'"'] if row.next_type() == ColumnType::Super && !row.is_null(text) => {
            row.push_nested(whole)
        }
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => row.push_text(text),
        [b'"', ..] => match serde_json::from_str(json) {
            Ok(Text(text)) => row.push_text(text.as_bytes()),
            Err(_) => row.push_misfit(Misfit::Bad("text with half of a surrogate pair"), b""),
        },
        [b'[' | b'{', ..] if parse::is_finite(json) => row.push_nested(&parse::compact(json)),
        [b'[' | b'{', ..] => row.push_misfit(Misfit::Bad("nested values with NaN or Infinity, which JSON lacks"), b""),
        word @ (b"true" | b"false") => row.push_text(word),
        word @ (b"NaN" | b"Infinity" | b"-Infinity") if !row.next_type().is_float() && !row.is_null(word) => {
            row.push_misfit(Misfit::Bad("a value that only a float can hold"), word);
        }
        number => row.push_number(number),
    }
}
