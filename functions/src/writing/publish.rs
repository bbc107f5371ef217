//! Puts a table that was built on the side in the live one's place. Marts, deep copies, reloads
//! and widened tables all go this way.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::name::TableName;
use nightshift_core::spec::grantee::Grantee;
use nightshift_core::sql;
use nightshift_core::sql::catalog::{self, Existing};
use nightshift_core::sql::publish::{self, Succession};
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::sql::views::{MAX_FOLLOWED, MAX_REPOINTED, Views};
use nightshift_core::state::ledger::{Commit, Entry};

use super::grants;
use crate::runtime::holder::Holder;

/// What stands under a table's name, and what has been built to replace it.
pub struct Inspection {
    table: TableName,
    pub live: Option<Existing>,
    views: Views,
    pub built: Vec<ExistingColumn>,
}

impl Inspection {
    pub async fn of(holder: &Holder<'_>, driver: &mut Driver<'_>, name: &str) -> Result<Self, Halt> {
        let (table, is_vouched_for) = (holder.task.table(), holder.consent().is_accepted);
        let existing = |answers: &[_]| {
            let mut found = Existing::from_answers(answers)?;
            found.is_wholly_seen |= is_vouched_for;
            Some(found)
        };
        let queries = [Existing::queries(table), vec![catalog::columns_query(&publish::next(table))]].concat();
        let mut answers = driver.query(name, &queries).await?;
        let built = catalog::columns(&answers.pop().unwrap_or_default());
        let (live, mut views) = (existing(&answers), Views::default());
        if let Some(live) = live.as_ref().filter(|live| !live.bound_views.is_empty()) {
            let (mut unexplored, mut depth) = (vec![table.clone()], 0);
            while !unexplored.is_empty() && views.count() <= MAX_FOLLOWED {
                unexplored =
                    views.add(&driver.query(&format!("{name} views {depth}"), &Views::queries(&unexplored)).await?);
                depth += 1;
            }
            for (number, view) in views.to_remake(table, &live.columns, &built).iter().take(MAX_REPOINTED).enumerate() {
                let answers = driver.query(&format!("{name} view {number}"), &Existing::queries(view)).await?;
                views.describe(view, existing(&answers));
            }
        }
        Ok(Self { table: table.clone(), live, views, built })
    }

    pub fn succession<'a>(&'a self, live: &'a Existing, built: &'a [ExistingColumn]) -> Succession<'a> {
        Succession { table: &self.table, live, views: &self.views, built }
    }
}

/// Swaps the names, and `also` commits with that. Otherwise says why it could not.
pub async fn try_swap(
    driver: &mut Driver<'_>,
    succession: &Succession<'_>,
    commit: &Commit,
    declared: &[String],
    also: &[String],
) -> Result<Result<Entry, String>, Halt> {
    let swap = match succession.swap() {
        Ok(swap) => swap,
        Err(why) => return Ok(Err(why)),
    };
    let swapping = async {
        grants::execute(driver, &format!("prepare {}", commit.operation()), &[&swap.preparation, declared].concat())
            .await?;
        driver.commit(commit, [&swap.switch, also].concat()).await
    };
    let entry = match swapping.await {
        Ok(entry) => entry,
        Err(halt) => return Ok(Err(succession.refused(&halt.refusal()?))),
    };
    driver.execute(&format!("clean up {}", commit.operation()), swap.cleanup.as_slice()).await?;
    Ok(Ok(entry))
}

/// Publishes what was built under [`publish::next`]: by a swap, or else in place. Also returns a warning.
pub async fn swap_in(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    commit: &Commit,
    grantees: &[Grantee],
    also: Vec<String>,
) -> Result<(Entry, Option<String>), Halt> {
    let (table, next) = (holder.task.table(), publish::next(holder.task.table()));
    // Asked after the build, which may have taken hours, so that no new grant or view is missed.
    let found = Inspection::of(holder, driver, &format!("inspect for {}", commit.operation())).await?;
    if found.built.is_empty() {
        // An earlier attempt has published it, or a successor has cleared it. The ledger knows which.
        let entry = driver.commit(commit, vec![publish::count_built(table)]).await?;
        driver.execute("clean up", &[publish::drop_prior(table)]).await?;
        return Ok((entry, None));
    }
    let declared = sql::grants::declared(&next, grantees);
    let Some(live) = &found.live else {
        grants::execute(driver, "grant", &declared).await?;
        return Ok((driver.commit(commit, [vec![publish::rename(&next, table)], also].concat()).await?, None));
    };
    let succession = found.succession(live, &found.built);
    let why = match try_swap(driver, &succession, commit, &declared, &also).await? {
        Ok(entry) => return Ok((entry, None)),
        Err(why) => why,
    };
    let replace = match succession.in_place(&why) {
        Ok(replace) => replace,
        Err(failure) => return Err(discard(holder, driver, failure.into()).await),
    };
    // First, so that a grantee who does not exist fails the build, as it has failed the swap.
    grants::execute(driver, "grant in place", &sql::grants::declared(table, grantees)).await?;
    let entry = driver.commit_as(&format!("{} in place", commit.operation()), commit, [replace, also].concat()).await?;
    Ok((entry, Some(format!("its rows were replaced in place, because {why}"))))
}

/// Drops a table that was built and will not be published. Returns `cause`, unless it has to wait.
pub async fn discard(holder: &Holder<'_>, driver: &mut Driver<'_>, cause: Halt) -> Halt {
    if matches!(cause, Halt::Pending) {
        return cause;
    }
    let table = holder.task.table();
    let clear = [publish::clear(table), vec![sql::drop_table(&publish::rows(table))]].concat();
    match driver.commit(&holder.commit("discard"), clear).await {
        Err(Halt::Pending) => Halt::Pending,
        _ => cause,
    }
}
