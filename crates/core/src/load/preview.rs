//! The statements that would move a table's rows, for `plan --sql`, and whether the Data API can take them.
//!
//! They come from the functions' own generators, with 0 for ids and counts that only a run has.
//! What depends on the rows read or on the catalogues, such as key bounds and a swap's grants, is left out.

use std::collections::BTreeSet;

use super::figures::Figures;
use super::keys::BatchKeys;
use super::merge::{Merge, Times};
use super::plan::LoadPlan;
use super::situation::Situation;
use super::survey::Survey;
use super::work::WorkTables;
use super::{recall, staging};
use crate::command::command_in;
use crate::cursor::CursorValue;
use crate::failure::{Kind, Result};
use crate::ids::BatchId;
use crate::name::Ident;
use crate::retention::lots::{Listing, Lot};
use crate::retention::upkeep;
use crate::s3_keys;
use crate::source::loaded::Loaded;
use crate::source::occasion::{Consent, Purpose};
use crate::spec::load::LoadSpec;
use crate::sql::copy::Files;
use crate::sql::table::Definition;
use crate::sql::unload::Unloader;
use crate::sql::{LEDGER_BYTES, MAX_SQL_BYTES, SAFE_SQL_BYTES};
use crate::state::archive::Cutoff;
use crate::state::ledger::{Commit, LOAD};

const BATCH: BatchId = BatchId { token: 0, ordinal: 0 };

/// Where a stack keeps a load's work.
pub struct Places<'a> {
    pub staging: &'a Ident,
    pub bucket_url: &'a str,
    pub by: Unloader<'a>,
}

/// What runs beside the table, in any number of transactions, and then what commits in one.
fn statements(
    spec: &LoadSpec,
    survey: &Survey,
    before: Option<&Loaded>,
    archived_below: Option<&Cutoff>,
    places: &Places,
) -> Result<[Vec<String>; 2]> {
    let (table, held) = (&spec.table, before.map(Loaded::held).unwrap_or_default());
    let plan = LoadPlan::of(Situation { spec, survey, before, held: &held, consent: Consent::default() })?;
    let (tables, layout) = (WorkTables::new(places.staging, table, BATCH), staging::layout(&survey.shape));
    let merge = Merge {
        plan: &plan,
        table,
        home: table,
        tables: &tables,
        layout: &layout,
        key_bounds: None,
        archived_below,
        times: Times::default(),
    };
    let copy = |part| {
        let manifest_url = format!("{}{}", places.bucket_url, BatchKeys::new(table, BATCH).manifest(part));
        let files = Files { manifest_url: &manifest_url, role: places.by.role };
        staging::fill(tables.of(part), &survey.shape_of(part), Some(files), &BTreeSet::new())
    };
    let tenants = survey.tenants.iter().flat_map(|batch| tables.list_tenants(batch));
    let mut aside: Vec<_> = survey.parts().into_iter().flat_map(copy).chain(tenants).chain(merge.compare()).collect();
    aside.push(merge.figures_query());
    if let Some(cutoff) = merge.archived_below {
        let lot = Lot {
            listing: Listing::Files(Vec::new()),
            columns: held.clone(),
            retired: Vec::new(),
            policies: None,
            rank: 0,
            condition: String::new(),
        };
        let recall = recall::statements(
            &merge,
            0,
            &[lot],
            &[Files { manifest_url: places.bucket_url, role: places.by.role }],
            Some(cutoff),
        );
        aside.extend(recall.iter().map(|group| group.concat()));
    }
    let removal = plan.absent.as_ref().map(|absent| absent.removal.is_some());
    if removal == Some(true) {
        aside.extend(
            merge.unload_removed(&format!("{}{}", places.bucket_url, s3_keys::removed_rows(table, BATCH)), places.by),
        );
    }
    let (removed, marked) = (u64::from(removal == Some(true)), u64::from(removal == Some(false)));
    let versions = u64::from(merge.adds_versions());
    let some = Figures {
        inserted: 1,
        updated: u64::from(before.is_some()) + versions,
        removed,
        marked,
        versions,
        ..Figures::default()
    };
    let commit = Commit::once_per_holder(table, 0, "0", LOAD, 0).ending(BATCH);
    let create = before.is_none().then(|| Definition::of(&plan, &survey.shape).create(table));
    let mut work: Vec<_> = create.into_iter().chain(merge.apply(&some, &survey.journals, &commit)).collect();
    work.extend([merge.account(&Figures::default(), &commit), tables.drop_all()]);
    Ok([aside, commit.around(work)])
}

pub fn load(spec: &LoadSpec, survey: &Survey, before: Option<&Loaded>, places: &Places) -> Result<Vec<String>> {
    Ok(statements(spec, survey, before, None, places)?.concat())
}

/// Refuses columns with which a later night's SQL would be too long, before they are loaded. Returns a warning if it may be.
pub fn check_size(spec: &LoadSpec, survey: &Survey, places: &Places, environment: &str) -> Result<Option<String>> {
    let loaded = &survey.drift.loaded;
    let mut later = survey.clone();
    (later.purpose, later.drift.refilled, later.drift.breach) = (Purpose::Changes, Vec::new(), None);
    // A list of ranges has a limit of its own, and stands in no statement that names the columns.
    later.checksumming = None;
    let cutoff = spec.retain.as_ref().and_then(|retain| {
        let value = CursorValue::parse(loaded.column(&retain.column)?.column_type, "2000-01-01 00:00:00")?;
        Some(Cutoff { column: retain.column.clone(), value })
    });
    let [mut aside, commit] = statements(spec, &later, Some(loaded), cutoff.as_ref(), places)?;
    aside.extend(spec.retain.iter().flat_map(|_| upkeep::longest_statements(&spec.table, &loaded.held())));
    let longest = aside.iter().map(|statement| statement.len() + LEDGER_BYTES).chain([commit.concat().len()]).max();
    let (bytes, columns) = (longest.unwrap_or(0), loaded.columns.len());
    let cause = format!("updating its {columns} columns would take {bytes} bytes of SQL at once, and the Data API");
    let remedy = "List fewer `columns`, or give them shorter names";
    if bytes > MAX_SQL_BYTES {
        return Err(Kind::Project.because(format!("{cause} takes {MAX_SQL_BYTES}")).remedy(remedy));
    }
    let doctor = command_in(environment, "doctor");
    Ok((bytes > SAFE_SQL_BYTES)
        .then(|| format!("{cause} may take only {SAFE_SQL_BYTES}, which {doctor} tells. {remedy}")))
}
