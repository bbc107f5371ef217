//! Warehouse names and literals. They render quoted, so users' text stays text in SQL.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::stored::{name_digest, serde_as_text};

/// Where ledgers and journals are. Locks of things that are no tables take their names in it too.
pub const OWN_SCHEMA: &str = "nightshift";
const MAX_IDENTIFIER_BYTES: usize = 127;

/// Leaves room in a generated name for its affixes, within the 63 bytes of the local warehouse.
const STEM_BYTES: usize = 30;

/// A lower-case Redshift identifier. `Display` gives the bare name and [`Ident::sql`] the quoted.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ident(String);

impl Ident {
    /// A name that Nightshift chooses itself.
    pub fn fixed(name: &'static str) -> Self {
        Self(name.to_owned())
    }

    /// A name as the catalogue has it. Other people's may hold capitals.
    pub fn verbatim(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// A hidden column that belongs to this one.
    pub fn hidden(&self, role: &str) -> Self {
        match self.0.len() {
            ..=STEM_BYTES => Self(format!("_{self}_{role}")),
            _ => Self(format!("_{}_{role}", name_digest(&self.0))),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn sql(&self) -> String {
        format!("\"{}\"", self.0.replace('"', "\"\""))
    }
}

impl FromStr for Ident {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.to_lowercase();
        if name.trim().is_empty() {
            Err("a name cannot be empty".into())
        } else if name.len() > MAX_IDENTIFIER_BYTES {
            Err(format!("`{text}` is longer than the {MAX_IDENTIFIER_BYTES} bytes that Redshift allows in a name"))
        } else if name.chars().any(char::is_control) {
            Err(format!("{text:?} holds a control character, which Redshift does not allow in a name"))
        } else {
            Ok(Self(name))
        }
    }
}

impl Display for Ident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(Ident);

/// `"a", "b"`.
pub fn quoted_list<'a>(names: impl IntoIterator<Item = &'a Ident>) -> String {
    listed(names.into_iter().map(Ident::sql))
}

/// `a, b`.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// `1 row is`, `2 rows are`.
pub fn counted(count: impl Display, one: &str, many: &str) -> String {
    let count = count.to_string();
    format!("{count} {}", if count == "1" { one } else { many })
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    pub schema: Ident,
    pub name: Ident,
}

impl TableName {
    pub fn new(schema: &Ident, name: &Ident) -> Self {
        Self { schema: schema.clone(), name: name.clone() }
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", self.schema.sql(), self.name.sql())
    }

    /// A working table that belongs to this one. The digest keeps cut names apart.
    pub fn companion(&self, schema: &Ident, role: &str) -> Self {
        let stem = &self.name.0[..self.name.0.floor_char_boundary(STEM_BYTES)];
        let name = Ident(format!("_{stem}_{}_{role}", name_digest(&self.to_string())));
        Self { schema: schema.clone(), name }
    }

    /// Whether a user who typed `text` means this table: `orders` or `original.orders`.
    pub fn answers_to(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        text == self.name.0 || text == self.to_string()
    }
}

impl FromStr for TableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (schema, name) = text.split_once('.').ok_or_else(|| format!("`{text}` names no schema"))?;
        Ok(Self { schema: schema.parse()?, name: name.parse()? })
    }
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

serde_as_text!(TableName);

/// A Redshift string literal. Redshift reads a backslash as an escape, so it is doubled too.
pub fn literal(text: impl Display) -> String {
    format!("'{}'", text.to_string().replace('\\', "\\\\").replace('\'', "''"))
}

/// ` Did you mean `x`?` for the known name nearest to a mistyped one, or nothing if none is near.
pub fn did_you_mean(typed: &str, known: impl IntoIterator<Item = impl Display>) -> String {
    let typed = typed.to_lowercase();
    known
        .into_iter()
        .map(|name| name.to_string())
        // Text of over twice the length cannot be alike enough, and may be megabytes. A character has up to 4 bytes.
        .filter(|name| typed.len() <= 8 * name.len())
        .map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, name)| format!(" Did you mean `{name}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_literals_stay_text() {
        assert_eq!("Or\"der".parse::<Ident>().unwrap().sql(), r#""or""der""#);
        assert_eq!(literal(r"it's C:\"), r"'it''s C:\\'");
    }

    #[test]
    fn long_names_that_begin_alike_get_distinct_short_companions() {
        let companion = |last: &str| {
            let table: TableName = format!("original.{}{last}", "注".repeat(40)).parse().unwrap();
            table.companion(&table.schema, "1766665705123_199k").name
        };
        assert_ne!(companion("a"), companion("b"));
        assert!(companion("a").as_str().len() <= 63);
    }

    #[test]
    fn a_name_that_redshift_would_cut_is_refused() {
        assert!("注".repeat(42).parse::<Ident>().is_ok());
        assert!("注".repeat(43).parse::<Ident>().unwrap_err().contains("127 bytes"));
    }
}
