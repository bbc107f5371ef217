//! `description:` and `tags:`, which tables of every kind have.

use nightshift_core::spec::description::Description;

use crate::yaml::{Checker, Names, Setting, Spanned};

/// Each is a literal in a statement.
const MAX_DESCRIPTION_BYTES: usize = 20_000;
const MAX_TAGS_BYTES: usize = 2000;

pub fn read<'a>(
    check: &mut Checker,
    table: &Setting<String>,
    columns: impl Iterator<Item = (&'a Spanned<String>, &'a Setting<String>)>,
) -> Description {
    let mut description = Description { table: text(check, table), columns: Vec::new() };
    for (name, setting) in columns {
        description.columns.extend(text(check, setting).and_then(|text| Some((check.parse(name, &name.value)?, text))));
    }
    description
}

fn text(check: &mut Checker, setting: &Setting<String>) -> Option<String> {
    let setting = setting.as_ref()?;
    if setting.value.len() > MAX_DESCRIPTION_BYTES || setting.value.contains('\0') {
        check.error(setting, format!("a description has up to {MAX_DESCRIPTION_BYTES} bytes, and no NUL"));
        return None;
    }
    Some(setting.value.trim().to_owned())
}

pub fn tags(check: &mut Checker, setting: &Setting<Names>) -> Vec<String> {
    let Some(setting) = setting else { return Vec::new() };
    if setting.value.0.iter().map(|tag| tag.len() + 1).sum::<usize>() > MAX_TAGS_BYTES {
        check.error(setting, format!("a table's tags have up to {MAX_TAGS_BYTES} bytes together"));
        return Vec::new();
    }
    setting.value.0.clone()
}
