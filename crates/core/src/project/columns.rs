//! A table's `columns:`, which says what leaves the source.

use std::collections::HashSet;

use serde::Deserialize;

use super::yaml::{Checker, Entries, Setting, Spanned, WordOr};
use crate::name::{Ident, did_you_mean};
use crate::spec::{ColumnSpec, Columns, Policy};
use crate::types::ColumnType;

const OTHERS: &str = "*";

pub type ColumnsYaml = WordOr<Entries<WordOr<ColumnYaml>>>;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnYaml {
    from: Option<String>,
    #[serde(rename = "type")]
    column_type: Setting<String>,
    policy: Setting<String>,
}

pub fn read(check: &mut Checker, yaml: &Spanned<ColumnsYaml>) -> Columns {
    let (mut columns, mut taken) = (Columns::default(), HashSet::new());
    match &yaml.value {
        WordOr::Word(word) if word.eq_ignore_ascii_case("all") => columns.keep_others = true,
        WordOr::Long(entries) if !entries.0.is_empty() => {
            for (name, form) in &entries.0 {
                if name.value == OTHERS {
                    columns.keep_others = true;
                    if !matches!(form, WordOr::Word(word) if word.eq_ignore_ascii_case("keep")) {
                        check.error(name, "\"*\" stands for the columns that are not listed, and can only be `keep`");
                    }
                } else if let Some(column) = column(check, name, form) {
                    if !taken.insert(column.name.to_string()) {
                        check.error(name, format!("two columns are named `{}`, as warehouse names are lower case. Rename one: `new_name: {{from: {:?}}}`", column.name, column.from));
                    }
                    columns.listed.push(column);
                }
            }
        }
        _ => check.error(yaml, "`columns` is `all`, or a mapping such as `{id: keep, email: hash}`"),
    }
    columns
}

fn column(check: &mut Checker, name: &Spanned<String>, form: &WordOr<ColumnYaml>) -> Option<ColumnSpec> {
    let policies = Policy::ALL.map(|policy| (policy.name(), policy));
    let (from, column_type, policy) = match form {
        WordOr::Word(word) => {
            match (policies.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)), word.parse::<ColumnType>()) {
                (Some((_, policy)), _) => (None, None, *policy),
                (None, Ok(column_type)) => (None, Some(column_type), Policy::Keep),
                (None, Err(_)) => {
                    let hint = did_you_mean(word, Policy::ALL.map(Policy::name));
                    check.error(name, format!("`{word}` is neither a policy (keep, hash, mask, redact) nor a type such as varchar(40).{hint}"));
                    return None;
                }
            }
        }
        WordOr::Long(long) => (
            long.from.clone(),
            long.column_type.as_ref().and_then(|setting| check.parse(setting, &setting.value)),
            check.choice("policy", &long.policy, &policies).unwrap_or_default(),
        ),
    };
    if let (Some(given), Some(needed)) = (column_type, policy.output_type())
        && !given.holds(needed)
    {
        check.error(name, format!("`{}` needs at least {needed}, not {given}", policy.name()));
    }
    let warehouse_name: Ident = check.parse(name, &name.value)?;
    Some(ColumnSpec { name: warehouse_name, from: from.unwrap_or_else(|| name.value.clone()), column_type, policy })
}
