//! Warehouse names for a source's names, and how YAML spells them.

use std::collections::{HashMap, HashSet};

use nightshift_core::name::Ident;
use nightshift_core::source::resolve::BANNED_NAMES;
use nightshift_core::source::table::SourceTable;

use crate::database::Listed;

const YAML_WORDS: [&str; 12] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n", "nan", "inf", "infinity"];
/// Leaves room for a number within Redshift's limit on names.
const STEM_BYTES: usize = 120;

pub struct Names {
    taken: HashSet<String>,
}

impl Names {
    /// A name for each table. One that two tables have is given to neither.
    pub fn of_tables(tables: &[&Listed]) -> Vec<String> {
        let (mut names, mut counts) = (Self { taken: HashSet::new() }, HashMap::<_, u32>::new());
        tables.iter().for_each(|table| *counts.entry(table.name.to_lowercase()).or_default() += 1);
        let own =
            |table: &&Listed| (counts[&table.name.to_lowercase()] == 1).then(|| names.take(&table.name)).flatten();
        let kept: Vec<_> = tables.iter().map(own).collect();
        let named = kept.into_iter().zip(tables);
        named
            .map(|(kept, table)| kept.unwrap_or_else(|| names.make_up(&format!("{}_{}", table.schema, table.name))))
            .collect()
    }

    /// A name for each column. Those that can keep theirs do, before any is made up.
    pub fn of_columns(source: &SourceTable) -> Vec<String> {
        // In `columns:`, "*" stands for the unlisted columns.
        let mut names = Self { taken: BANNED_NAMES.into_iter().chain(["*"]).map(String::from).collect() };
        let kept: Vec<_> = source.columns.iter().map(|column| names.take(&column.name)).collect();
        let named = kept.into_iter().zip(&source.columns);
        named.map(|(kept, column)| kept.unwrap_or_else(|| names.make_up(&format!("source_{}", column.name)))).collect()
    }

    fn take(&mut self, wanted: &str) -> Option<String> {
        let name = wanted.parse::<Ident>().ok()?.to_string();
        self.taken.insert(name.clone()).then_some(name)
    }

    fn make_up(&mut self, like: &str) -> String {
        let like = like.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "_");
        let stem = &like[..like.floor_char_boundary(STEM_BYTES)];
        let mut numbered = (2..).map(|number: u32| format!("{stem}_{number}"));
        self.take(stem).or_else(|| numbered.find_map(|name| self.take(&name))).unwrap_or_default()
    }
}

/// A table as `from:` names it.
pub fn from(table: &Listed) -> String {
    let part = |part: &str| if is_word(part) { part.to_owned() } else { format!("\"{}\"", part.replace('"', "\"\"")) };
    if table.is_visible { part(&table.name) } else { format!("{}.{}", part(&table.schema), part(&table.name)) }
}

/// The same for the table of that name in each schema of a glob.
pub fn from_each(glob: &str, table: &Listed) -> String {
    match is_word(&table.name) && !glob.contains(['.', '"', '`']) {
        true => format!("{glob}.{}", table.name),
        false => [glob, &table.name].map(|part| format!("\"{}\"", part.replace('"', "\"\""))).join("."),
    }
}

/// Text as YAML reads it back, on one line.
pub fn scalar(text: &str) -> String {
    if text.split('.').all(is_word) && !YAML_WORDS.contains(&text.to_lowercase().as_str()) {
        return text.to_owned();
    }
    let escaped = text.chars().map(|letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}') => {
            format!("\\u{:04x}", u32::from(letter))
        }
        _ => letter.into(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

fn is_word(text: &str) -> bool {
    text.starts_with(char::is_alphabetic) && text.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}
