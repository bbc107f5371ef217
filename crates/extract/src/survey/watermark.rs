//! Finds the next watermark. Any doubt makes it lower, which only means reading rows again.

use std::time::Duration;

use nightshift_core::cursor::{CursorValue, Watermark};
use nightshift_core::failure::Result;
use nightshift_core::name::listed;
use nightshift_core::source::scope::Scope;
use nightshift_core::source::table::Column;
use nightshift_core::source::writers::{PendingWatermark, Transactions, hold_back};
use nightshift_core::spec::load::Reconcile;
use nightshift_core::types::ColumnType;

use super::surveyor::Surveyor;
use crate::database::dialect::{Dialect, where_all};
use crate::database::record::{Record, only};
use crate::database::{Activity, OpenTransaction};

/// A busy server always has transactions open, and nearly all of them end within this.
const WAIT_FOR_WRITERS: Duration = Duration::from_secs(1);
const RECENT_ROWS: u32 = 100_000;
/// Above every DECIMAL, and below PostgreSQL's NaN.
const HIGHEST_DECIMAL: i128 = 10_i128.pow(38) - 1;

/// Where to look for one cursor's highest value.
struct Search<'a> {
    column: &'a Column,
    old: Option<CursorValue>,
    now: Option<CursorValue>,
}

impl Search<'_> {
    fn bounds(&self, dialect: &dyn Dialect) -> Vec<String> {
        let natural = self.column.source.natural;
        let first_day = natural.is_time().then(|| CursorValue::parse(natural, "0001-01-01 00:00:00")).flatten();
        let finite = matches!(natural, ColumnType::Decimal { .. }).then_some(CursorValue::Integer(HIGHEST_DECIMAL));
        let bound = |operator, value| dialect.compare(self.column, operator, &dialect.cursor_value(value));
        let from = self.old.or(first_day).map(|value| bound(">=", value));
        from.into_iter().chain(self.now.or(finite).map(|value| bound("<=", value))).collect()
    }
}

impl Surveyor<'_> {
    /// With `refills`, the marks so far may mean something else.
    pub(super) async fn next_watermark(
        &mut self,
        scope: &Scope,
        refills: bool,
    ) -> Result<(Watermark, Option<PendingWatermark>)> {
        let (shape, request) = (self.shape, self.request);
        if shape.cursor.is_empty() {
            return Ok((Watermark::new(), None));
        }
        // This comes first: whatever it does not see open has either committed or is yet to begin.
        let Activity { open, horizon, doubt } = self.database.activity().await?;
        let zones = horizon.zones(request.spec.source.zone().as_ref());
        // A whole read finds its marks anew, since the source may have gone back.
        let keeps_marks = *scope != Scope::Whole || (doubt.is_some() && !refills);
        let searches = shape.at(&shape.cursor).map(|column| {
            let Column { name, source, .. } = column;
            let old = request.watermark.get(name).copied().flatten().filter(|_| keeps_marks);
            Search { column, old, now: CursorValue::lowest_from(source.natural, horizon.clock, &zones) }
        });
        let searches: Vec<_> = searches.collect();
        if let Some(why) = horizon.blind_spot.as_ref().filter(|_| request.spec.reconcile == Reconcile::Never) {
            self.warnings.push(format!("only the lookback protects against late commits, because {why}"));
        }
        let highest = if let Some(doubt) = doubt {
            self.warnings.push(format!("the watermark stays where it is while {doubt}"));
            None
        } else {
            self.highest(&searches).await?
        };
        let marks = searches.iter().enumerate().map(|(at, Search { column, old, .. })| {
            let natural = column.source.natural;
            let highest = highest.as_ref().and_then(|record| CursorValue::parse(natural, record.get(at)?));
            (column.name.clone(), horizon.advance(natural, &zones, *old, highest))
        });
        let wanted = marks.collect();
        let (safe, pending) =
            if refills { (&Watermark::new(), None) } else { (request.watermark, request.pending_watermark) };
        let lasting = if wanted == *safe { Transactions::new() } else { self.lasting(open).await? };
        Ok(hold_back(wanted, lasting, safe, pending))
    }

    /// Those that stay open, and whose rows may be anywhere below the highest values.
    async fn lasting(&mut self, open: Vec<OpenTransaction>) -> Result<Transactions> {
        let (shape, request) = (self.shape, self.request);
        let goes_by_clock = shape.at(&shape.cursor).all(|column| match column.source.natural {
            ColumnType::Timestamptz => true,
            natural => natural.is_time() && request.spec.source.timezone.is_some(),
        });
        let unplaced = |open: Vec<OpenTransaction>| -> Transactions {
            open.into_iter().filter(|open| !(open.is_dated && goes_by_clock)).map(|open| open.id).collect()
        };
        let at_first = unplaced(open);
        if at_first.is_empty() {
            return Ok(at_first);
        }
        let tenants = request.tenants.map_or(1, |count| u32::try_from(count).unwrap_or(u32::MAX).max(1));
        tokio::time::sleep(WAIT_FOR_WRITERS.min(request.patience / 10) / tenants).await;
        let Activity { open, doubt, .. } = self.database.activity().await?;
        // One that has been prepared is no longer listed, and has not ended.
        Ok(if doubt.is_some() { at_first } else { &at_first & &unplaced(open) })
    }

    /// The highest value of each cursor, or of the most recent rows, or nothing, as patience allows.
    async fn highest(&mut self, searches: &[Search<'_>]) -> Result<Option<Record>> {
        let (shape, dialect, patience) = (self.shape, self.database.dialect(), self.request.patience);
        let filter = dialect.conditions(self.request.spec, shape, &Scope::Whole);
        let of_all = listed(searches.iter().map(|search| {
            let rows = dialect.rows(&shape.relation, &[search.bounds(dialect), filter.clone()].concat());
            format!("(SELECT {} {rows})", dialect.highest(search.column))
        }));
        if let Some(records) = self.database.query_within(&format!("SELECT {of_all}"), patience).await? {
            return only(records).map(Some);
        }
        let mut found = None;
        if !shape.order.is_empty() {
            let last_first = listed(shape.at(&shape.order).map(|column| format!("{} DESC", dialect.column(column))));
            let rows = dialect.rows(&shape.relation, &filter);
            let of_recent = listed(searches.iter().map(|search| {
                let (name, bounds) = (dialect.column(search.column), where_all(&search.bounds(dialect)));
                let recent = format!("SELECT {name} {rows} ORDER BY {last_first} LIMIT {RECENT_ROWS}");
                format!("(SELECT {} FROM ({recent}) AS recent{bounds})", dialect.highest(search.column))
            }));
            found = self.database.query_within(&format!("SELECT {of_recent}"), patience).await?;
        }
        self.warnings.push(format!(
            "finding the highest cursor value took too long, so the watermark {}. Index {} at the source",
            if found.is_some() { "comes from the last rows by key" } else { "stays where it is" },
            listed(searches.iter().map(|search| format!("`{}`", search.column.source.name))),
        ));
        found.map(only).transpose()
    }
}
