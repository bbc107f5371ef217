//! What a table and its columns mean, in the user's words.

use serde::{Deserialize, Serialize};

use crate::name::Ident;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub table: Option<String>,
    pub columns: Vec<(Ident, String)>,
}

impl Description {
    pub fn is_empty(&self) -> bool {
        self.table.is_none() && self.columns.is_empty()
    }

    pub fn of_column(&self, name: &Ident) -> Option<&str> {
        self.columns.iter().find(|(column, _)| column == name).map(|(_, text)| text.as_str())
    }
}
