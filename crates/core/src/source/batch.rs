//! What a survey fixes about a batch that only its kind of source has.

use serde::{Deserialize, Serialize};

/// What a survey fixes about a batch of files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileBatch {
    /// Names the survey's own lists of spans.
    pub listing: String,
    /// Names the register as it is once the batch commits.
    pub register: Option<String>,
    /// Loaded before with other contents. Their old rows go even if they now have none.
    pub overwritten: Vec<String>,
    pub is_empty: bool,
    /// Some files are left for another batch.
    pub has_more: bool,
    /// The overwritten files that now have no bytes.
    #[serde(default)]
    pub emptied: Vec<String>,
    /// Rows from this position on are of files that are new or overwritten.
    #[serde(default)]
    pub fresh_from: u64,
    /// Files that were loaded earlier are still there, and are not read.
    #[serde(default)]
    pub leaves_some_unread: bool,
    #[serde(default)]
    pub hidden_files: u64,
    #[serde(default)]
    pub moved_files: u64,
    /// Files that are gone, and whose rows are to go too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
    /// How many further ETags of loaded files the survey knew.
    #[serde(default)]
    pub other_etags: usize,
    /// Some file lies in a `name=value` folder.
    #[serde(default)]
    pub is_partitioned: bool,
    /// How many of the register's last files must not be copies of one another.
    #[serde(default)]
    pub distinct_files: usize,
}

/// One for each [`SourceKind`](crate::spec::kind::SourceKind). A database's is stored as null.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum BatchKind {
    #[default]
    Database,
    Files(FileBatch),
}

impl BatchKind {
    /// Names the list of the files that are loaded once the batch commits.
    pub fn register(&self) -> Option<&String> {
        self.files()?.register.as_ref()
    }

    pub fn files(&self) -> Option<&FileBatch> {
        match self {
            Self::Database => None,
            Self::Files(files) => Some(files),
        }
    }

    /// Whether another batch has to follow in the same run.
    pub fn has_more(&self) -> bool {
        self.files().is_some_and(|files| files.has_more)
    }
}
