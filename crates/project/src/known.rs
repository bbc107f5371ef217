//! Reads SQL in view of the whole project: renders it, gives its tables their names in the environment, and looks them up.

use std::collections::BTreeMap;
use std::sync::Arc;

use nightshift_core::name::{Ident, TableName, did_you_mean};
use nightshift_core::retention::restore::RESTORED_SUFFIX;
use nightshift_core::spec::checks::CHECKED;
use nightshift_core::spec::project::Schemas;
use nightshift_core::spec::query::Query;

use crate::problem::Problems;
use crate::query::{self, Mistake, Reference, Select};
use crate::rewrite;
use crate::template::names::Names;
use crate::template::{self, Rendered, syntax};

/// For one SELECT. A hint takes a comparison with every table's name.
const MAX_HINTS: usize = 20;

pub struct Known<'a> {
    pub schemas: &'a Schemas,
    pub has_unread_sources: bool,
    pub tables: BTreeMap<String, &'a TableName>,
    /// For the tables whose schema the environment renames, that schema by the table's name in the project's files.
    pub renamed: BTreeMap<String, Ident>,
    pub names: Arc<Names>,
}

/// Some SQL of a table, and where it stands.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub text: &'a str,
    pub path: &'a str,
    /// The line of SQL that stands inside YAML.
    pub line: Option<u64>,
    /// As the project's files name the table, and as the environment does.
    pub this: &'a TableName,
    pub table: &'a TableName,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Select,
    /// With `is_incremental()`, so that it may read its own table.
    Increment,
    Check,
}

/// What some SQL reads.
#[derive(Default)]
pub struct Reads {
    pub tables: Vec<TableName>,
    pub is_volatile: bool,
}

impl Known<'_> {
    /// The query, and what it gave to `config`. Adds to `reads`.
    pub fn read(
        &self,
        written: Written,
        role: Role,
        reads: &mut Reads,
        problems: &mut Problems,
    ) -> Option<(Query, serde_json::Map<String, serde_json::Value>)> {
        let Written { text, path, line, this, table } = written;
        let (is_template, lead) =
            (syntax::is_template(text), if role == Role::Check { "the check's `sql` is wrong: " } else { "" });
        let rendered = match is_template {
            true => template::render(&self.names, text, this, role == Role::Increment),
            false => Ok(Rendered { sql: text.trim_start_matches('\u{feff}').to_owned(), config: Default::default() }),
        };
        let mut fail = |at: u64, message: String| problems.error(path, line.unwrap_or(at), format!("{lead}{message}"));
        let Rendered { sql, config } = rendered.map_err(|Mistake { line, message }| fail(line, message)).ok()?;
        let line_of =
            |at: u64| line.unwrap_or_else(|| if is_template { syntax::line_in_template(text, &sql, at) } else { at });
        let select = parse(&rewrite::in_environment(&sql, &self.renamed), (role == Role::Check).then_some(table));
        let select = select.map_err(|Mistake { line, message }| fail(line_of(line), message)).ok()?;
        if let Some(at) = ["{{ var(", "{{var(", "{{ target.", "{{ this"]
            .iter()
            .filter(|_| !is_template)
            .find_map(|call| text.find(call))
        {
            let doubt = "this is not rendered, as the file has braces only in literals and comments. Write a value as `{{ var('NAME') | literal }}`";
            problems.warning(path, line.unwrap_or_else(|| syntax::line_at(text, at)), doubt);
        }
        if let Some(mistake) = &select.unparsed {
            let doubt = format!("this looks like a syntax error ({}). Redshift decides when it runs", mistake.message);
            problems.warning(path, line_of(mistake.line), doubt);
        }
        reads.is_volatile |= select.is_volatile;
        let mut wrong = 0;
        for reference in &select.references {
            let resolved = self.resolve(reference, wrong < MAX_HINTS);
            wrong += usize::from(resolved.is_err());
            match resolved {
                Ok(Some(input)) if input == table && role == Role::Increment => {}
                Ok(Some(input)) => reads.tables.push(input.clone()),
                Ok(None) | Err(_) if reference.may_be_nested => {}
                Err(why) if select.unparsed.is_none() => {
                    problems.error(
                        path,
                        if wrong <= MAX_HINTS || !is_template { line_of(reference.line) } else { line.unwrap_or(1) },
                        why,
                    );
                }
                Ok(None) | Err(_) => reads.is_volatile = true,
            }
        }
        Some((select.query, config))
    }

    /// A table that a setting names, by its name in the environment. Adds to `reads`.
    pub fn table(&self, name: &str, own: &TableName, reads: &mut Reads) -> Result<TableName, String> {
        let mut table: TableName = name.parse()?;
        table.schema = self.renamed.get(&table.to_string()).unwrap_or(&table.schema).clone();
        let (parts, nowhere) =
            (vec![table.schema.to_string(), table.name.to_string()], sqlparser::tokenizer::Location::empty());
        match self.resolve(
            &Reference { parts, line: 1, may_be_nested: false, place: nowhere..nowhere, has_alias: false },
            true,
        )? {
            Some(input) => reads.tables.extend((input != own).then(|| input.clone())),
            None => reads.is_volatile = true,
        }
        Ok(table)
    }

    /// Nothing for a table that Nightshift does not manage.
    fn resolve(&self, reference: &Reference, with_hint: bool) -> Result<Option<&TableName>, String> {
        let Schemas { original, model, mart, .. } = self.schemas;
        let [.., schema, name] = reference.parts.as_slice() else {
            let name = reference.parts.concat();
            let meant = self.tables.values().find(|table| table.name.as_str() == name);
            let hint = meant.map_or_else(String::new, |table| format!(" Did you mean `{table}`?"));
            return Err(format!("`{name}` needs its schema, as in `{original}.orders`.{hint}"));
        };
        let full = format!("{schema}.{name}");
        if let Some(table) = self.tables.get(&full) {
            return Ok(Some(table));
        }
        let renamed =
            [("original", original), ("model", model), ("mart", mart)].into_iter().find_map(|(usual, layer)| {
                self.tables.get(&format!("{}.{name}", layer.as_str())).filter(|_| schema == usual)
            });
        if let (Some(meant), 2) = (renamed, reference.parts.len()) {
            return Err(format!(
                "`schemas` gives `{schema}` another name, so write `{meant}`. For someone else's `{full}`, put its database first"
            ));
        }
        let is_restored =
            name.strip_suffix(RESTORED_SUFFIX).is_some_and(|of| self.tables.contains_key(&format!("{schema}.{of}")));
        let is_layer = [original, model, mart].iter().any(|layer| layer.as_str() == schema)
            || (reference.parts.len() == 2 && self.renamed.keys().any(|table| table.split('.').next() == Some(schema)));
        let is_slip = || {
            let mut namesakes = self.tables.values().filter(|table| table.name.as_str() == name);
            namesakes.any(|table| strsim::damerau_levenshtein(table.schema.as_str(), schema) == 1)
        };
        let may_be_unread = self.has_unread_sources && original.as_str() == schema;
        if (is_layer || is_slip()) && !is_restored && !may_be_unread {
            let hint = if with_hint { did_you_mean(&full, self.tables.keys()) } else { String::new() };
            return Err(format!("the project has no table `{full}`.{hint}"));
        }
        Ok(None)
    }
}

/// A check finds its table by the bare name, so it needs another where a WITH clause has taken that.
fn parse(sql: &str, own: Option<&TableName>) -> Result<Select, Mistake> {
    let select = query::read(sql, own)?;
    let aliased =
        select.shadows_own.then(|| rewrite::reading(sql, |table| (Some(table) == own).then(|| CHECKED.into())));
    let Some(aliased) = aliased.flatten() else { return Ok(select) };
    Ok(Select { query: query::read(&aliased, own)?.query, ..select })
}
