//! Which tables an erasure or a purge has to search.

use std::collections::{BTreeMap, BTreeSet};

use super::{EraseRequest, Erasure, Holding, Target};
use crate::failure::{Failure, Kind, Result};
use crate::name::{Ident, TableName, did_you_mean, listed};
use crate::spec::derived::{Body, DerivedSpec};
use crate::spec::load::LoadSpec;
use crate::spec::project::Project;

/// What is taken out of each table.
pub type Reach = BTreeMap<TableName, Erasure>;

fn wrong(message: String) -> Failure {
    Kind::Project.because(message)
}

/// The tables that have a subject of this kind.
pub fn tables_with<'a>(project: &'a Project, kind: &str) -> Result<Vec<&'a LoadSpec>> {
    let tables: Vec<_> = project.loads.iter().filter(|spec| spec.subjects.contains_key(kind)).collect();
    if tables.is_empty() {
        let hint = did_you_mean(kind, project.loads.iter().flat_map(|spec| spec.subjects.keys()));
        return Err(wrong(
            format!("no table has a `subject` of the kind `{kind}`.{hint}").trim_end_matches('.').into(),
        )
        .remedy(format!("Give each table that holds one `subject: {{{kind}: COLUMN}}`")));
    }
    Ok(tables)
}

pub fn of_subject(project: &Project, request: &EraseRequest) -> Result<Reach> {
    let is_digest = |text: &String| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if request.tokens.is_empty() || !request.tokens.iter().chain([&request.key]).all(is_digest) {
        return Err(wrong("`erase` takes the tokens that `nightshift erase` makes".into()));
    }
    let mut specs = tables_with(project, &request.kind)?;
    specs.retain(|spec| request.tenant.is_none() || spec.tenancy.is_some());
    if specs.is_empty() {
        return Err(wrong(format!("no table with a `{}` has tenants", request.kind)).remedy("Leave --tenant out"));
    }
    let target = |columns: Vec<Ident>, tenant_column: Option<&Ident>| Target::Subject {
        request: request.clone(),
        columns,
        tenant_column: tenant_column.filter(|_| request.tenant.is_some()).cloned(),
    };
    let mut reach = Reach::new();
    for spec in &specs {
        let own = spec.subjects.get(&request.kind).cloned().unwrap_or_default();
        let tenant_column = spec.tenancy.as_ref().map(|tenancy| &tenancy.column);
        let erasure = |holding| Erasure { target: target(own.clone(), tenant_column), holding };
        reach.insert(spec.table.clone(), erasure(Holding::Loaded));
        for (rollup, read) in spec.rollups.iter().filter(|(_, read)| own.iter().any(|name| read.contains(name))) {
            reach.insert(rollup.clone(), erasure(Holding::Rollup(spec.table.clone(), read.clone())));
        }
    }
    let tenant_column = specs.iter().find_map(|spec| Some(&spec.tenancy.as_ref()?.column));
    for DerivedSpec { table, .. } in keepers(project, &reach) {
        let columns = match project.labels.get(table).and_then(|labels| labels.subjects.as_ref()) {
            Some(subjects) if !subjects.contains_key(&request.kind) => continue,
            Some(subjects) => subjects.get(&request.kind).cloned().unwrap_or_default(),
            None if request.is_distinctive => Vec::new(),
            None => {
                return Err(wrong(format!(
                    "{table} keeps rows that its inputs lose, and does not say which of them are a {}'s",
                    request.kind
                ))
                .remedy(format!(
                    "Give it `subject: {{{}: COLUMN}}`, or `subject: {{}}` if it has none",
                    request.kind
                )));
            }
        };
        reach.insert(table.clone(), Erasure { target: target(columns, tenant_column), holding: Holding::Mart });
    }
    Ok(reach)
}

/// The marts that are built from these tables, and that a new build would not rid of what those lose.
pub fn keepers<'a>(project: &'a Project, reach: &Reach) -> Vec<&'a DerivedSpec> {
    let dependents = project.with_dependents(&reach.keys().cloned().collect::<BTreeSet<_>>());
    project.derived.iter().filter(|spec| dependents.contains(&spec.table) && spec.body.keeps_rows()).collect()
}

/// `name` is `TABLE.COLUMN`.
pub fn of_column(project: &Project, name: &str) -> Result<Reach> {
    let (table, column) = name.rsplit_once('.').ok_or_else(|| wrong(format!("`{name}` is not TABLE.COLUMN")))?;
    let (table, column): (_, Ident) = (project.find(table)?, column.parse().map_err(wrong)?);
    let spec = project.load(table).ok_or_else(|| wrong(format!("{table} is not read from a source")))?;
    let dropped = spec.columns.unread.iter().filter(|unread| unread.is_dropped).map(|unread| &unread.name);
    if !dropped.clone().any(|name| *name == column) {
        let others =
            Some(listed(dropped)).filter(|names| !names.is_empty()).map(|names| format!(". These are: {names}"));
        return Err(wrong(format!("`{column}` is not `drop` in {table}{}", others.unwrap_or_default()))
            .remedy(format!("Set `{column}: drop` first, or the next run would read it again")));
    }
    let reads_it = |spec: &&DerivedSpec| matches!(&spec.body, Body::Rollup(rollup) if rollup.grain.from == *table && rollup.columns_read().contains(&column));
    if let Some(DerivedSpec { table: rollup, .. }) = project.derived.iter().find(reads_it) {
        return Err(wrong(format!("the rollup {rollup} reads `{column}`")).remedy("Take the column out of it first"));
    }
    Ok([(table.clone(), Erasure { target: Target::Column(column), holding: Holding::Loaded })].into())
}
