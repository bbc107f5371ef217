//! A batch is compared with its table and merged into it, by the load plan's own SQL.

use std::collections::BTreeSet;

use super::{Bench, Probe, same};
use crate::batch::BatchId;
use crate::files::FILE_COLUMN;
use crate::load::figures::Figures;
use crate::load::merge::Merge;
use crate::load::plan::{Absent, LoadPlan, Matching};
use crate::load::removal::Reason;
use crate::load::rows::TargetRows;
use crate::load::work::WorkTables;
use crate::name::Ident;
use crate::spec::Layout;
use crate::sql::drop_table;
use crate::sql::ledger::{self, Commit};
use crate::sql::table::ExistingColumn;
use crate::types::ColumnType;

pub fn probes(bench: &Bench) -> Vec<Probe> {
    let typed = |name, kind| (Ident::fixed(name), kind);
    let (id, note) = (typed("id", ColumnType::Integer), typed("note", ColumnType::Varchar(9)));
    let columns = vec![id.clone(), note.clone(), typed(FILE_COLUMN, ColumnType::Varchar(9))];
    let held = columns.iter().map(|(name, kind)| ExistingColumn::new(name.clone(), *kind)).collect();
    let among = TargetRows::OfFilesRead;
    let absent = Absent {
        among: among.clone(),
        has_key_list: false,
        removal: Some(Reason::Overwritten),
        history: TargetRows::None,
    };
    let by_key = LoadPlan { absent: Some(absent), ..LoadPlan::upsert(columns, vec![id], held) };
    let by_value = LoadPlan { matching: Matching::Value, refilled: vec![note.0], stands_for: among, ..by_key.clone() };
    vec![
        merged(bench, "by_key", by_key, "a batch is compared and merged by its key"),
        merged(bench, "by_value", by_value, "a batch is compared and merged by its values"),
    ]
}

fn merged(bench: &Bench, name: &'static str, plan: LoadPlan, claim: &'static str) -> Probe {
    let (table, layout) = (bench.table(name), Layout::default());
    let tables = WorkTables::new(&bench.schema, &table, BatchId { token: 0, ordinal: 0 });
    let merge = Merge {
        plan: &plan,
        table: &table,
        home: &table,
        tables: &tables,
        layout: &layout,
        key_bounds: None,
        archived_below: None,
    };
    let fill = |table: String, rows: &str| {
        vec![
            format!("CREATE TABLE {table} (id INTEGER, note VARCHAR(9), {FILE_COLUMN} VARCHAR(9))"),
            format!("INSERT INTO {table} VALUES {rows}"),
        ]
    };
    let stored = fill(table.sql(), "(1, NULL, 'a'), (2, 'old', 'a'), (3, 'gone', 'a'), (4, 'other', 'a ')");
    let staged = fill(tables.rows.sql(), "(1, NULL, 'a'), (2, 'old ', 'a'), (5, 'new', 'a')");
    let figures =
        Figures { staged: 3, held: 4, live: 4, inserted: 1, updated: 1, removed: 1, lost: 1, ..Figures::default() };
    let commit = Commit::once_per_holder(&table, 1, "doctor", "probe", 0);
    let apply = commit.around(
        [merge.apply(&figures, &[], &commit), vec![merge.account(&figures, &commit), tables.drop_all()]].concat(),
    );
    let compare =
        [stored, staged, tables.list_files(&[], &BTreeSet::new()), merge.compare(), vec![merge.figures_query()]]
            .concat();
    let select = format!("SELECT id, note FROM {} ORDER BY 1", table.sql());
    let finish = [ledger::prepare(&table, None), apply, vec![drop_table(&ledger::table_for(&table)), select]].concat();
    Probe::new(claim, "loads fail, or count wrongly")
        .judged(compare, move |answers| {
            let merge = Merge {
                plan: &plan,
                table: &table,
                home: &table,
                tables: &tables,
                layout: &layout,
                key_bounds: None,
                archived_below: None,
            };
            let found =
                merge.read_figures(answers.last().map_or(&[], Vec::as_slice)).map_err(|failure| failure.message)?;
            same(&format!("{found:?}"), &format!("{figures:?}"))
        })
        .gives(finish, "1|NULL, 2|old , 4|other, 5|new")
}
