//! Builds a rollup: from its journal where that holds every change, and otherwise from its source.

use jiff::civil::DateTime;
use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::command::command;
use nightshift_core::derive::freshness::Derivation;
use nightshift_core::derive::refresh::{FormerJournal, ROWS, Refresh};
use nightshift_core::derive::rollup::{Feed, past_would_be_lost};
use nightshift_core::failure::{Failure, Kind};
use nightshift_core::identity;
use nightshift_core::load::journal;
use nightshift_core::spec::derived::DerivedSpec;
use nightshift_core::spec::rollup::{Measure, RollupSpec};
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::sql::{Row, catalog, drop_table, number};
use nightshift_core::state::table::Rolled;

use super::build::Published;
use super::checks;
use crate::runtime::holder::Holder;
use crate::writing::publish::swap_in;

/// Refuses to put anything else in the place of a rollup that alone holds the figures of archived rows.
pub async fn ensure_past_is_kept(holder: &Holder<'_>, driver: &mut Driver<'_>, spec: &DerivedSpec) -> Result<(), Halt> {
    let before = holder.records.table.built.as_ref().and_then(|built| built.rolled.as_ref());
    let Some(before) = before.filter(|before| !before.is_continued_by(&spec.body)) else { return Ok(()) };
    let source = holder.context.state.table(&before.spec.grain.from).await?;
    let Some(refusal) = before.refusal_of(spec, &source) else { return Ok(()) };
    // Whoever dropped the table has given its past up.
    let is_there = holder.columns(driver).await?.iter().any(|column| column.name.as_str() == ROWS);
    if is_there { Err(refusal.into()) } else { Ok(()) }
}

pub async fn refresh(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    derivation: &Derivation,
    rollup: &RollupSpec,
    feed: &Feed,
) -> Result<Published, Halt> {
    let (spec, plan) = (&derivation.spec, &holder.plan);
    let before = holder.records.table.built.as_ref().and_then(|built| built.rolled.as_ref());
    let definition = feed.defining(identity::of_rollup(rollup, &spec.layout, &spec.grants));
    let zoned = RollupSpec { grain: rollup.grain.implying(feed.implied_zone.as_deref()), ..rollup.clone() };
    let is_asked_anew = derivation.is_forced && plan.backfill.is_none();
    let mut followed = before.filter(|before| !is_asked_anew && before.can_follow(&definition, feed));
    let mut live = Vec::new();
    if followed.is_none() || !holder.records.table.prepared {
        driver.create_missing("journal", &[journal::create(&feed.journal)]).await?;
        live = holder.columns(driver).await?;
        followed.take_if(|_| live.is_empty());
    }
    let reopened = plan.backfill.map(|backfill| backfill.times(plan.at.time_zone()));
    let closed_before = followed.and_then(|before| before.final_before);
    let refresh = Refresh {
        table: &spec.table,
        spec: &zoned,
        feed,
        layout: &spec.layout,
        token: holder.job.token,
        // A range of ids tells no period, and so opens them all.
        closed_before: closed_before.filter(|_| reopened != Some(None)),
        reopened: reopened.flatten(),
        final_before: closed_before.max(rollup.final_before(&plan.at)),
    };
    let mut published = match followed {
        Some(_) => follow(holder, driver, spec, &refresh).await?,
        None => rebuild(holder, driver, spec, &refresh, before, &live).await?,
    };
    let review = driver.query("review", &refresh.review()).await?;
    let [sizes, waiting] = review.as_slice() else { return Err(holder.misrouted().into()) };
    let late = number(waiting, 0)?;
    published.counts.late = late.saturating_sub(followed.map_or(0, |before| before.late));
    if let Some((first, last)) = periods(waiting, 1)?.filter(|_| published.counts.late > 0) {
        let (from, to) = (first.date(), rollup.grain.every.next(last.end_of_day()).date());
        published.notices.push(format!(
            "{} rows came or changed after their periods were final, and {late} now wait. {} takes them in",
            published.counts.late,
            holder.command(&format!("backfill --from {from} --to {to} --select {}", spec.table))
        ));
    }
    let rolled = Rolled {
        spec: rollup.clone(),
        definition,
        journal: feed.journal.table.clone(),
        source_version: feed.version,
        final_before: refresh.final_before,
        has_provisional_rows: number(sizes, 1)? > 0,
        late,
    };
    Ok(Published { rows: Some(number(sizes, 0)?), rolled: Some(rolled), ..published })
}

/// Two periods, from `position` on in a result's first row. Nothing if both are NULL.
fn periods(rows: &[Row], position: usize) -> Result<Option<(DateTime, DateTime)>, Failure> {
    let values = rows.first().and_then(|row| row.get(position..position + 2));
    let unreadable = || Kind::Warehouse.because(format!("the warehouse gave {values:?} where two periods belong"));
    let period = |text: &str| text.parse().map_err(|_| unreadable());
    match values {
        Some([None, None]) => Ok(None),
        Some([Some(first), Some(last)]) => Ok(Some((period(first)?, period(last)?))),
        _ => Err(unreadable()),
    }
}

async fn follow(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    refresh: &Refresh<'_>,
) -> Result<Published, Halt> {
    let recounts = periods(&driver.query("find recounts", &[refresh.find_recounts()]).await?.concat(), 0)?;
    driver.commit(&holder.commit("build"), refresh.build_changes(recounts)).await?;
    ensure_source_uncut(holder, refresh).await?;
    let notices = checks::before_publishing(holder, driver, spec, Some(refresh.candidate())).await?;
    driver.commit(&holder.publication(), refresh.publish_changes()).await?;
    Ok(Published { notices, ..Published::default() })
}

async fn rebuild(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    refresh: &Refresh<'_>,
    before: Option<&Rolled>,
    live: &[ExistingColumn],
) -> Result<Published, Halt> {
    let past = Some(live).filter(|live| !live.is_empty() && refresh.feed.intact_from.is_some());
    if past.is_some() && before.is_some_and(|before| !before.is_continued_by(&spec.body)) {
        return Err(past_would_be_lost(spec, &refresh.spec.grain.from).into());
    }
    holder
        .change(|records| {
            records
                .table
                .built
                .iter_mut()
                .flat_map(|built| &mut built.rolled)
                .for_each(|rolled| rolled.definition.clear())
        })
        .await?;
    let still_means = |measure: &Measure| before.is_none_or(|before| before.spec.measures.contains(measure));
    let old_journal = before.map(|before| &before.journal).filter(|old| **old != refresh.feed.journal.table);
    // Periods that are whole are read again, so only the others need what waits in it.
    let (mut former, mut is_late_lost) = (None, false);
    if let Some(table) = old_journal.filter(|_| past.is_some()) {
        let columns =
            catalog::columns(&driver.query("former journal", &[catalog::columns_query(table)]).await?.concat());
        is_late_lost = columns.is_empty() && before.is_some_and(|before| before.late > 0);
        former = (!columns.is_empty()).then_some(FormerJournal { table, columns });
    }
    driver.commit(&holder.commit("build"), refresh.build_all(past, former.as_ref(), still_means)).await?;
    ensure_source_uncut(holder, refresh).await?;
    let notices = checks::before_publishing(holder, driver, spec, None).await?;
    let (_, warning) =
        swap_in(holder, driver, &holder.publication(), &spec.grants, refresh.clear_taken(former.as_ref())).await?;
    driver.execute("drop journal", old_journal.map(drop_table).as_slice()).await?;
    let is_unnoted = past.is_some() && before.is_some_and(|before| !before.has_every_change(refresh.feed));
    let uncounted = refresh.feed.intact_from.filter(|_| is_unnoted).map(|start| {
        format!(
            "periods before {} have lost rows to the archive, and keep their figures. What a reload or a repair \
             changed in them is not counted",
            start.date()
        )
    });
    let lost = refresh.feed.intact_from.filter(|_| is_late_lost).map(|start| {
        format!("its journal is gone, so late rows that waited for periods before {} are not counted", start.date())
    });
    Ok(Published {
        notices,
        warnings: warning.into_iter().chain(uncounted).chain(lost).collect(),
        ..Published::default()
    })
}

/// Another run's upkeep may have archived rows from periods that the build took for whole.
async fn ensure_source_uncut(holder: &Holder<'_>, refresh: &Refresh<'_>) -> Result<(), Halt> {
    let from = &refresh.spec.grain.from;
    let now = Feed::of(refresh.table, refresh.spec, &holder.context.state.table(from).await?)?;
    if now.intact_from == refresh.feed.intact_from {
        return Ok(());
    }
    Err(Kind::Locked
        .because(format!("{from} archived rows during the build"))
        .remedy(format!("{} builds it again", command("resume")))
        .into())
}
