//! Ends one pass of `verify`: compares what was read with the table, and repairs it if asked.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::audit::{Audit, Findings, unequal_ranges};
use nightshift_core::batch::Part;
use nightshift_core::failure::Kind;
use nightshift_core::s3_keys::BatchKeys;
use nightshift_core::spec::Mode;
use nightshift_core::sql::audit::Comparison;
use nightshift_core::sql::ledger::Entry;
use nightshift_core::sql::merge::Merge;

use crate::load::Load;

pub async fn compare(
    load: &Load<'_>,
    driver: &mut Driver<'_>,
    audit: &Audit,
    keys: &BatchKeys,
) -> Result<(Entry, Findings), Halt> {
    let Load { turn, spec, survey, .. } = *load;
    let (staged, census) = (load.staged(Part::Rows), load.staged(*survey.parts().last().unwrap_or(&Part::Rows)));
    let comparison = Comparison { spec, survey, audit, staged: &staged, census: &census };
    // Kept, since the staged rows are gone by the time that a second attempt gets here.
    let bucket = &turn.context.bucket;
    let findings = match bucket.load(&keys.findings()).await? {
        Some(findings) => findings,
        None => bucket.store_once(&keys.findings(), find(load, driver, &comparison).await?).await?,
    };
    let (commit, mut work) = (turn.commit("verify").ending(load.batch), Vec::new());
    if findings.repaired {
        let (within, census) = (comparison.repairable(), (spec.mode != Mode::Append).then_some(&census));
        work.extend((findings.doubled > 0).then(|| comparison.remove_doubles()));
        work.extend(Merge { census, within: Some(&within), ..load.merge(&commit, &staged) }.merge());
    }
    Ok((driver.commit(&commit, [work, load.drop_staged()].concat()).await?, findings))
}

async fn find(load: &Load<'_>, driver: &mut Driver<'_>, comparison: &Comparison<'_>) -> Result<Findings, Halt> {
    let (turn, repairs) = (load.turn, load.turn.plan.verify.is_some_and(|verify| verify.repair));
    let (mut findings, held) = comparison.read(&driver.query("compare", &comparison.statements()).await?);
    if comparison.audit.suspects.is_some() {
        let first = turn.records.outcome.findings.clone().unwrap_or_default();
        findings.suspects.clear();
        findings.repaired = repairs && findings.differences() > 0;
        return Ok(Findings {
            compared: first.compared,
            not_yet_due: first.not_yet_due.max(findings.not_yet_due),
            ..findings
        });
    }
    let read = load.progress.tally(Part::Sums).sums;
    let compared = read.values().map(|(rows, _)| rows).sum::<u64>() + load.progress.tally(Part::Rows).rows;
    if repairs && compared == 0 && !held.is_empty() && !load.spec.allow_empty && load.spec.mode != Mode::Append {
        let advice = "If that is right, set `allow_empty: true` for the table";
        return Err(Kind::Data
            .because(format!("the source gave no rows, so a repair would empty the table. {advice}"))
            .into());
    }
    findings.suspects.extend(unequal_ranges(&read, &held));
    Ok(Findings { compared, not_yet_due: findings.not_yet_due, suspects: findings.suspects, ..Findings::default() })
}
