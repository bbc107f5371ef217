//! A project's files, as text.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const SETTINGS_FILE: &str = "nightshift.yaml";
pub const FOLDERS: [&str; 5] = ["sources", "models", "marts", "macros", "lookups"];

/// A project's files by their path in its folder. This is also the form that is published.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Files {
    pub files: BTreeMap<String, String>,
    /// The environment that they are read for. Nothing for the local stack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
}

impl<P: Into<String>, T: Into<String>> FromIterator<(P, T)> for Files {
    fn from_iter<I: IntoIterator<Item = (P, T)>>(files: I) -> Self {
        Self { files: files.into_iter().map(|(path, text)| (path.into(), text.into())).collect(), environment: None }
    }
}

impl Files {
    /// Whether a file of this name, inside one of [`FOLDERS`], is part of the project.
    pub fn is_read(folder: &str, name: &str) -> bool {
        let own = if folder == "lookups" { "csv" } else { "sql" };
        !name.starts_with('.')
            && name.rsplit_once('.').is_some_and(|(_, extension)| is_one_of(extension, &["yaml", "yml", own]))
    }

    pub(crate) fn under<'a>(&'a self, folder: &'a str, extensions: &'a [&str]) -> impl Iterator<Item = File<'a>> {
        self.files.iter().filter_map(move |(path, text)| {
            let name = path.strip_prefix(folder)?.strip_prefix('/')?.rsplit('/').next()?;
            let (stem, extension) = name.rsplit_once('.')?;
            is_one_of(extension, extensions).then_some(File { path, stem, text })
        })
    }
}

/// One file of a folder: `marts/sales.sql` has the stem `sales`.
#[derive(Clone, Copy)]
pub(crate) struct File<'a> {
    pub path: &'a str,
    pub stem: &'a str,
    pub text: &'a str,
}

fn is_one_of(extension: &str, extensions: &[&str]) -> bool {
    extensions.iter().any(|known| known.eq_ignore_ascii_case(extension))
}
