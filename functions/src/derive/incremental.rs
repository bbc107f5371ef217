//! Builds an incremental mart: from its latest rows where that gives what a full build would, and otherwise anew.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::derive::blend::Blend;
use nightshift_core::derive::incremental::{Increment, Occasion, Way, count_lost, count_whole, would_lose_rows};
use nightshift_core::failure::Kind;
use nightshift_core::run::history::Counts;
use nightshift_core::spec::derived::{DerivedSpec, Incremental};
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::sql::{self, catalog, count_rows, number, publish};

use super::build::{self, Published};
use super::checks;
use crate::runtime::holder::Holder;
use crate::writing::grants;
use crate::writing::publish::discard;

struct Mart<'a> {
    holder: &'a Holder<'a>,
    spec: &'a DerivedSpec,
    incremental: &'a Incremental,
    live: Vec<ExistingColumn>,
    held: u64,
}

pub async fn build(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    incremental: &Incremental,
    occasion: &Occasion<'_>,
) -> Result<Published, Halt> {
    let (spec, live) = (&occasion.derivation.spec, holder.columns(driver).await?);
    let held =
        if live.is_empty() { 0 } else { number(&driver.query("held", &[count_rows(&spec.table)]).await?.concat(), 0)? };
    let (mart, way) = (Mart { holder, spec, incremental, live, held }, Way::of(incremental, occasion, held > 0));
    let why = match way {
        Way::Anew(why) => why.map(str::to_owned),
        Way::AnewIfWhole => (!occasion.leave.reloads).then(|| "its definition changed".into()),
        Way::Add | Way::AddAside | Way::AddNothing => match mart.add(driver, way).await {
            Ok(Ok(published)) => return Ok(published),
            Ok(Err(why)) => Some(why),
            Err(Halt::Failed(failure)) if matches!(failure.kind, Kind::Project | Kind::Schema) => {
                return Err(discard(holder, driver, failure.into()).await);
            }
            Err(halt) => return Err(halt),
        },
    };
    let mut published = mart.anew(driver, way).await?;
    published.warnings.extend(why.map(|why| format!("it was built anew, because {why}")));
    Ok(published)
}

impl Mart<'_> {
    /// Otherwise says why that would not do.
    async fn add(&self, driver: &mut Driver<'_>, way: Way) -> Result<Result<Published, String>, Halt> {
        let Self { holder, spec, incremental, held, .. } = *self;
        let (table, at, keeps_rows) = (&spec.table, &holder.plan.at, incremental.keeps_rows);
        let select = match way {
            Way::AddNothing => format!("SELECT * FROM {} WHERE 1 = 0", table.sql()),
            _ => incremental.increment.sql(at),
        };
        let new = build::rows(holder, driver, &select).await?;
        let blend = Blend::of(&self.live, &new);
        let fits = blend.as_ref().is_ok_and(|blend| blend.fits(&self.live));
        if !keeps_rows && (!fits || new.len() != self.live.len()) {
            return Ok(Err("its columns changed".into()));
        }
        let blend = blend?;
        let mut increment = Increment::new(table, &blend, &incremental.key)?;
        let added = increment.note_nulls(&driver.query("added", &[increment.nulls_query()]).await?.concat())?;
        let (mut replaced, mut replaced_keys) = (0, 0);
        if added > 0 && !incremental.key.is_empty() {
            let answer = driver.query("replaced", &[increment.count_replaced()]).await?.concat();
            (replaced, replaced_keys) = (number(&answer, 0)?, number(&answer, 1)?);
        }
        let rows = (held + added).saturating_sub(replaced);
        // The new rows cannot tell of one that an update took out of its WHERE, or of one that its filter passed over.
        if !keeps_rows {
            match driver.query("whole", &[count_whole(&incremental.whole.sql(at))]).await {
                Ok(answers) => match number(&answers.concat(), 0)? {
                    whole if whole == rows => {}
                    whole => {
                        return Ok(Err(format!("adding to it would give {rows} rows, and a full build gives {whole}")));
                    }
                },
                Err(halt) => return Ok(Err(format!("its rows could not be counted ({})", halt.refusal()?))),
            }
        }
        let updated = replaced.min(added);
        let counts = Counts { inserted: added - updated, updated, deleted: replaced - updated, ..Counts::default() };
        if !fits || way == Way::AddAside {
            let published = build::table(holder, driver, spec, &increment.candidate()).await?;
            return Ok(Ok(Published { counts, ..published }));
        }
        let notices = checks::before_publishing(holder, driver, spec, Some(increment.candidate())).await?;
        grants::execute(driver, "grant", &sql::grants::declared(table, &spec.grants)).await?;
        let commit = holder.publication();
        driver.commit(&commit, increment.publish(replaced, rows, &commit)).await?;
        Ok(Ok(Published {
            rows: Some(rows),
            notices,
            counts,
            // A group may have lost a row, which leaves no stamp.
            is_rewritten: replaced > replaced_keys,
            ..Published::default()
        }))
    }

    async fn anew(&self, driver: &mut Driver<'_>, way: Way) -> Result<Published, Halt> {
        let Self { holder, spec, incremental, .. } = *self;
        let rows = build::aside(holder, driver, spec, &incremental.whole.sql(&holder.plan.at)).await?;
        let built = driver.query("built columns", &[catalog::columns_query(&publish::next(&spec.table))]).await?;
        let built = catalog::columns(&built.concat());
        // It has none if an earlier attempt has published it.
        if let (Err(failure), false) = (Blend::of(&[], &built)?.named("key", &incremental.key), built.is_empty()) {
            return Err(discard(holder, driver, failure.into()).await);
        }
        if way == Way::AnewIfWhole {
            let lost = match driver.query("lost", &[count_lost(&spec.table, &incremental.key, &self.live)]).await {
                Ok(answers) => Some(number(&answers.concat(), 0)?),
                Err(halt) => halt.refusal().map(|_| None)?,
            };
            if lost != Some(0) {
                return Err(discard(holder, driver, would_lose_rows(&spec.table, incremental, lost).into()).await);
            }
        }
        build::swap(holder, driver, spec, rows).await
    }
}
