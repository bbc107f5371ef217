//! The tables that `--select` means.

use std::collections::BTreeSet;

use globset::GlobBuilder;

use crate::failure::{Failure, Kind, Result};
use crate::name::{TableName, did_you_mean};
use crate::spec::project::{Labels, Project};

impl Project {
    /// The table that a user means by `orders` or `original.orders`.
    pub fn find(&self, name: &str) -> Result<&TableName> {
        let mut found = self.tables().filter(|table| table.answers_to(name));
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (Some(first), Some(second)) => {
                Err(wrong(format!("`{name}` could be {first} or {second}")).remedy("Give the schema too"))
            }
            (None, _) => {
                let hint =
                    did_you_mean(name, self.tables().flat_map(|table| [table.name.to_string(), table.to_string()]));
                Err(wrong(format!("the project has no table `{name}`.{hint}")))
            }
        }
    }

    /// By its name, a glob of names, a file or a folder, or `tag:NAME`. Fails if that is none.
    pub fn matching(&self, selector: &str) -> Result<BTreeSet<TableName>> {
        let labelled = |is_meant: &dyn Fn(&Labels) -> bool| -> BTreeSet<_> {
            self.labels.iter().filter(|(_, labels)| is_meant(labels)).map(|(table, _)| table.clone()).collect()
        };
        let unknown = match self.find(selector) {
            Ok(table) => return Ok([table.clone()].into()),
            Err(ambiguous) if self.tables().any(|table| table.answers_to(selector)) => return Err(ambiguous),
            Err(unknown) => unknown,
        };
        let (found, otherwise) = if let Some(tag) = selector.strip_prefix("tag:") {
            let hint = did_you_mean(tag, self.labels.values().flat_map(|labels| &labels.tags));
            let found = labelled(&|labels| labels.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)));
            (found, wrong(format!("no table has the tag `{tag}`.{hint}")))
        } else if selector.contains(['*', '?', '[']) {
            let glob = GlobBuilder::new(selector).case_insensitive(true).build();
            let glob =
                glob.map_err(|why| wrong(format!("`{selector}` is not a glob: {}", why.kind())))?.compile_matcher();
            let mut found = labelled(&|labels| selector.contains('/') && glob.is_match(&labels.file));
            let is_meant = |table: &&TableName| glob.is_match(table.name.as_str()) || glob.is_match(table.to_string());
            found.extend(self.tables().filter(is_meant).cloned());
            (found, wrong(format!("no table matches `{selector}`")))
        } else {
            let path = selector.trim_start_matches("./").trim_end_matches('/');
            let is_within = |rest: &str| rest.is_empty() || rest.starts_with(['/', '.']);
            let found = labelled(&|labels| labels.file.strip_prefix(path).is_some_and(is_within));
            (
                found,
                if selector.contains('/') { wrong(format!("no table is declared in `{selector}`")) } else { unknown },
            )
        };
        if found.is_empty() { Err(otherwise) } else { Ok(found) }
    }

    /// These tables, and all that they are built from.
    pub fn with_inputs(&self, tables: &BTreeSet<TableName>) -> BTreeSet<TableName> {
        let mut all = tables.clone();
        for spec in self.derived.iter().rev() {
            if all.contains(&spec.table) {
                all.extend(spec.inputs.iter().cloned());
            }
        }
        all
    }

    /// These tables, and all that are built from them.
    pub fn with_dependents(&self, tables: &BTreeSet<TableName>) -> BTreeSet<TableName> {
        let mut all = tables.clone();
        for spec in &self.derived {
            if spec.inputs.iter().any(|input| all.contains(input)) {
                all.insert(spec.table.clone());
            }
        }
        all
    }
}

fn wrong(message: String) -> Failure {
    Kind::Project.because(message)
}
