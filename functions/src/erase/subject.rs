//! Takes a subject, or a column's values, out of one table and then out of its files.
//!
//! The subject is noted first. From then on no load brings it, so a place that has been searched stays clean.

use std::collections::HashSet;

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::erasure::sql::{Search, purge};
use nightshift_core::erasure::{EraseRequest, Erasure, Holding, Target};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::load::journal::Journal;
use nightshift_core::name::{Ident, TableName};
use nightshift_core::retention::restore::{self, MARK};
use nightshift_core::run::payload::Job;
use nightshift_core::run::plan::Work;
use nightshift_core::run::transitions::Records;
use nightshift_core::sql::catalog::{self, Existing};
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::sql::{drop_table, number, publish};
use nightshift_core::types::ColumnType;
use nightshift_core::{identity, s3_keys};
use nightshift_extract::erasure::Erased;
use nightshift_extract::erasure::files::Cut;

use super::files;
use crate::runtime::holder::Holder;
use crate::runtime::source::stored_hash_key;
use crate::writing::erased::{delete_matches, find_matches};

pub async fn erase(holder: &Holder<'_>, driver: &mut Driver<'_>, erasure: &Erasure) -> Result<Job, Halt> {
    let key = match &erasure.target {
        Target::Subject { request, .. } => note(holder, request).await?,
        Target::Column(_) => Vec::new(),
    };
    let eraser = Eraser { holder, erasure, key };
    let tables = eraser.tables(driver).await?;
    if !tables.is_empty() {
        holder.prepare(driver).await?;
        for (number, (table, columns)) in tables.iter().enumerate() {
            match &erasure.target {
                Target::Subject { .. } => eraser.take_rows(driver, number, table, columns).await?,
                Target::Column(column) if columns.iter().any(|own| own.name == *column) => {
                    eraser.take_values(driver, table, column).await?
                }
                Target::Column(_) => {}
            }
        }
        if !erasure.is_dry_run() {
            let table = holder.task.table();
            let beside =
                restore::work_tables(table).into_iter().chain([publish::rows(table)]).map(|left| drop_table(&left));
            driver.commit(&holder.commit("discard"), [publish::clear(table), beside.collect()].concat()).await?;
        }
    }
    if erasure.holding == Holding::Loaded {
        let cut = match &erasure.target {
            Target::Subject { columns, tenant_column, .. } => {
                Cut::Rows { erased: eraser.erased(columns)?, tenant_column: tenant_column.clone() }
            }
            Target::Column(column) => Cut::Values(column.clone()),
        };
        files::sweep(holder, &cut, erasure.is_dry_run()).await?;
    }
    if erasure.holding == Holding::Restored && !erasure.is_dry_run() {
        // They may hold the subject's hash.
        super::objects::delete_all(holder, &holder.context.bucket.list(&s3_keys::restores(holder.task.table())).await?)
            .await?;
    }
    let end = |Records { table, outcome }: &mut Records| {
        let found = outcome.sweep.get_or_insert_default().places.get(&holder.task.table().to_string()).copied();
        if !erasure.is_dry_run() && std::mem::take(&mut table.is_being_erased) {
            table.note_erasure();
            if matches!(erasure.target, Target::Subject { .. }) {
                outcome.counts.deleted = found.unwrap_or(0);
                table.upkeep.rows = table.upkeep.rows.saturating_sub(outcome.counts.deleted);
            } else {
                outcome.counts.updated = found.unwrap_or(0);
            }
        }
    };
    Ok(holder.complete(end).await?)
}

/// Puts the subject on the list that loads go by. Returns the hash key.
async fn note(holder: &Holder<'_>, request: &EraseRequest) -> Result<Vec<u8>> {
    let (context, project) = (holder.context, &holder.job.id.project);
    let key = stored_hash_key(context, project).await?;
    if identity::of_hash_key(&key) != request.key {
        return Err(Kind::Project
            .because("the erasure was asked for under another hash key")
            .remedy("Ask for it again"));
    }
    if matches!(&holder.task.work, Work::Erase(erasure) if erasure.holding == Holding::Loaded && !request.dry_run) {
        let begin = |Records { table, .. }: &mut Records| {
            table.erased.insert(request.kind.clone());
            // Even where the table has lost the rows, a rollup's final period or a paused mart may still have them.
            table.is_being_erased = true;
            table.note_erasure();
        };
        holder.change(begin).await?;
    }
    for token in request.tokens.iter().filter(|_| !request.dry_run) {
        context.bucket.put(&format!("{}{}/{token}", s3_keys::erased(project, &request.kind), request.key), "").await?;
    }
    Ok(key)
}

struct Eraser<'a> {
    holder: &'a Holder<'a>,
    erasure: &'a Erasure,
    key: Vec<u8>,
}

impl Eraser<'_> {
    fn erased(&self, columns: &[Ident]) -> Result<Erased> {
        let Target::Subject { request, .. } = &self.erasure.target else { return Ok(Erased::default()) };
        let tokens: HashSet<_> = request.tokens.iter().cloned().collect();
        Erased::new(&self.key, columns.iter().map(|column| (column.clone(), tokens.clone())).collect())
    }

    /// The table and its journals, as far as they exist, each with its columns.
    async fn tables(&self, driver: &mut Driver<'_>) -> Result<Vec<(TableName, Vec<ExistingColumn>)>, Halt> {
        let (holder, table) = (self.holder, self.holder.task.table());
        let mut tables = vec![table.clone()];
        match &self.erasure.holding {
            Holding::Loaded | Holding::Mart => {}
            Holding::Restored => {
                let found = Existing::from_answers(&driver.query("inspect", &Existing::queries(table)).await?);
                tables.retain(|_| found.as_ref().is_some_and(|found| found.comment() == Some(MARK)));
            }
            Holding::Rollup(source, read) => {
                let loaded = holder.context.state.table(source).await?.loaded;
                tables.extend(
                    loaded
                        .and_then(|loaded| Journal::new(table, source, read, &loaded).ok())
                        .map(|journal| journal.table),
                );
                tables.extend(
                    holder
                        .records
                        .table
                        .built
                        .iter()
                        .flat_map(|built| &built.rolled)
                        .map(|rolled| rolled.journal.clone()),
                );
                tables.dedup();
            }
        }
        let found = driver.query("columns", &tables.iter().map(catalog::columns_query).collect::<Vec<_>>()).await?;
        Ok(tables
            .into_iter()
            .zip(found.iter().map(|rows| catalog::columns(rows)))
            .filter(|(_, columns)| !columns.is_empty())
            .collect())
    }

    async fn take_rows(
        &self,
        driver: &mut Driver<'_>,
        number: usize,
        table: &TableName,
        held: &[ExistingColumn],
    ) -> Result<(), Halt> {
        let (holder, Target::Subject { request, columns, tenant_column }) = (self.holder, &self.erasure.target) else {
            return Ok(());
        };
        let has = |name: &&Ident| held.iter().any(|column| column.name == **name);
        let is_wanted = |column: &&ExistingColumn| match columns.as_slice() {
            [] => column.kind().is_some_and(ColumnType::is_text),
            named => named.contains(&column.name),
        };
        let searched: Vec<_> = held.iter().filter(is_wanted).cloned().collect();
        let lacking = columns.iter().chain(tenant_column).find(|name| !has(name));
        if let (Some(name), Holding::Mart) = (lacking, &self.erasure.holding) {
            return Err(Kind::Project
                .because(format!("it has no column `{name}` to find the {} by", request.kind))
                .remedy("Mend its `subject`, or have it select that column")
                .into());
        }
        if searched.is_empty() || !tenant_column.iter().all(|name| has(&name)) {
            let place = table.to_string();
            return Ok(holder
                .change(|records| records.outcome.sweep.get_or_insert_default().unsearched.extend([(place.clone(), 1)]))
                .await?);
        }
        let erased = self.erased(&searched.iter().map(|column| column.name.clone()).collect::<Vec<_>>())?;
        let [.., values, _] = restore::work_tables(holder.task.table());
        let search = Search { table, columns: searched, tenant_column: tenant_column.as_ref(), values };
        let commit = holder.commit("erase").phase(number);
        let Some(found) = find_matches(holder, driver, &commit, &search, &erased).await? else { return Ok(()) };
        self.count(table, found).await?;
        delete_matches(driver, &commit, &search, found > 0 && !request.dry_run).await
    }

    async fn take_values(&self, driver: &mut Driver<'_>, table: &TableName, column: &Ident) -> Result<(), Halt> {
        let [count, empty] = purge(table, column);
        let found = number(&driver.query("count", &[count]).await?.concat(), 0)?;
        self.count(table, found).await?;
        if found > 0 {
            driver.commit(&self.holder.commit("purge"), vec![empty]).await?;
        }
        Ok(())
    }

    /// Before the rows go, so that whatever is built from them is built again even if this gets no further.
    async fn count(&self, place: &TableName, found: u64) -> Result<()> {
        let count = |Records { table, outcome }: &mut Records| {
            outcome.sweep.get_or_insert_default().count_whole(&place.to_string(), found);
            if found > 0 && !self.erasure.is_dry_run() && !std::mem::replace(&mut table.is_being_erased, true) {
                table.note_erasure();
            }
        };
        self.holder.change(count).await
    }
}
