//! A batch is compared with its table and merged into it, by the load plan's own SQL.

use std::collections::BTreeSet;

use nightshift_core::ids::BatchId;
use nightshift_core::load::figures::Figures;
use nightshift_core::load::merge::Merge;
use nightshift_core::load::plan::{Absent, LoadPlan, Matching};
use nightshift_core::load::rows::TargetRows;
use nightshift_core::load::work::WorkTables;
use nightshift_core::name::{Ident, TableName};
use nightshift_core::own_columns::FILE_COLUMN;
use nightshift_core::retention::removal::Reason;
use nightshift_core::source::batch::FileBatch;
use nightshift_core::spec::layout::Layout;
use nightshift_core::sql::drop_table;
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::state::ledger::{self, Commit};
use nightshift_core::types::ColumnType;

use super::probe::{Bench, Probe, same};

pub fn probes(bench: &Bench) -> Vec<Probe> {
    let typed = |name, kind| (Ident::fixed(name), kind);
    let (id, note) = (typed("id", ColumnType::Integer), typed("note", ColumnType::Varchar(9)));
    let columns = vec![id.clone(), note.clone(), typed(FILE_COLUMN, ColumnType::Varchar(9))];
    let held = columns.iter().map(|(name, kind)| ExistingColumn::new(name.clone(), *kind)).collect();
    let among = TargetRows::OfFilesRead;
    let absent = Absent {
        among: among.clone(),
        has_key_list: false,
        is_by_log: false,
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
    let merge = merge_of(&plan, &table, &tables, &layout);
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
    let compare = [
        stored,
        staged,
        tables.list_files(&FileBatch::default(), &BTreeSet::new()),
        merge.compare(),
        vec![merge.figures_query()],
    ]
    .concat();
    let select = format!("SELECT id, note FROM {} ORDER BY 1", table.sql());
    let finish = [ledger::prepare(&table, None), apply, vec![drop_table(&ledger::table_for(&table)), select]].concat();
    Probe::new(claim, "loads fail, or count wrongly")
        .judged(compare, move |answers| {
            let merge = merge_of(&plan, &table, &tables, &layout);
            let found =
                merge.read_figures(answers.last().map_or(&[], Vec::as_slice)).map_err(|failure| failure.to_string())?;
            same(&format!("{found:?}"), &format!("{figures:?}"))
        })
        .gives(finish, "1|NULL, 2|old , 4|other, 5|new")
}

fn merge_of<'a>(plan: &'a LoadPlan, table: &'a TableName, tables: &'a WorkTables, layout: &'a Layout) -> Merge<'a> {
    Merge {
        plan,
        table,
        home: table,
        tables,
        layout,
        key_bounds: None,
        archived_below: None,
        times: Default::default(),
    }
}
