//! The `name=value` folders in a file's key, as Hive, Spark and Firehose write them.

use nightshift_core::source::files::{partitions, split};
use percent_encoding::percent_decode_str;

use super::names::folded;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct Folder {
    pub name: String,
    pub value: Option<Vec<u8>>,
}

/// From the outermost to the innermost.
pub struct Folders(pub Vec<Folder>);

impl Folders {
    pub fn of(key: &str) -> Self {
        let folder = |(name, value): (&str, &str)| Folder {
            name: percent_decode_str(name).decode_utf8_lossy().into_owned(),
            value: (value != NULL).then(|| percent_decode_str(value).collect()),
        };
        Self(partitions(split(key).0).map(folder).collect())
    }

    pub fn named(&self, name: &str) -> Option<&Folder> {
        self.0.iter().rfind(|folder| folded(&folder.name) == folded(name))
    }
}
