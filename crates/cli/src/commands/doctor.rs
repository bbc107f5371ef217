//! `doctor`: reaches the sources, the bucket and the warehouse, and tries what Nightshift relies on.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::manifest::Manifest;
use nightshift_core::name::{Ident, listed};
use nightshift_core::run::payload::{RunInput, Submitted};
use nightshift_core::run::plan::Plan;
use nightshift_core::spec::project::Project;
use nightshift_core::{csv, s3_keys};
use serde::Serialize;
use serde_json::json;

use crate::arguments::Global;
use crate::probes;
use crate::probes::probe::{Bench, Expectation, Probe};
use crate::quota::lambda_quota;
use crate::stack::Stack;
use crate::{examine, output};

/// For each table, under the default `max_connections`.
const MOST_SLICES_AT_ONCE: u32 = 8;
/// For one small transaction, which may first have to wake the warehouse.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Holds,
    Warning,
    Fails,
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    verdict: Verdict,
    /// What is wrong, and how to mend it.
    detail: Option<String>,
}

struct Findings {
    all: Vec<Finding>,
    is_quiet: bool,
}

impl Findings {
    fn add(&mut self, subject: impl Into<String>, verdict: Verdict, detail: Option<String>) {
        let finding = Finding { subject: subject.into(), verdict, detail };
        if !self.is_quiet {
            let word = match verdict {
                Verdict::Holds => "holds  ",
                Verdict::Warning => "warning",
                Verdict::Fails => "FAILS  ",
            };
            let detail = finding.detail.as_ref().map(|detail| format!("\n         {detail}")).unwrap_or_default();
            output::line(format_args!("{word}  {}{detail}", finding.subject));
        }
        self.all.push(finding);
    }

    fn judge(&mut self, subject: impl Into<String>, result: Result<(), String>) {
        self.add(subject, if result.is_ok() { Verdict::Holds } else { Verdict::Fails }, result.err());
    }
}

pub async fn doctor(global: &Global) -> anyhow::Result<ExitCode> {
    let stack = Stack::open(global).await?;
    let project = stack.current_project(global).await?;
    let mut findings = Findings { all: Vec::new(), is_quiet: global.json };
    check_sources(global, &stack, &project, &mut findings).await?;
    check_account(&stack, &project, &mut findings).await;
    check_warehouse(&stack, probes::all, &mut findings).await?;
    let failed = findings.all.iter().filter(|finding| finding.verdict == Verdict::Fails).count();
    if global.json {
        output::json(json!({ "status": if failed == 0 { "succeeded" } else { "failed" }, "checks": findings.all }));
    }
    eprintln!("{failed} of {} checks fail.", findings.all.len());
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether a run could load anything, and if not, why.
pub async fn first_copy(stack: &Stack) -> anyhow::Result<Result<(), String>> {
    let mut findings = Findings { all: Vec::new(), is_quiet: true };
    check_warehouse(stack, probes::first_copy, &mut findings).await?;
    Ok(findings.all.into_iter().find_map(|finding| finding.detail).map_or(Ok(()), Err))
}

async fn check_account(stack: &Stack, project: &Project, findings: &mut Findings) {
    let Some(settings) = stack.project.environments.get(&stack.environment).filter(|_| stack.local.is_none()) else {
        return;
    };
    if super::deploy::has_schedules(project, settings) {
        let off = || {
            format!("no run starts by itself. Once the warehouse is set up, {} turns them on", stack.command("deploy"))
        };
        let detail = (!stack.outputs.has_schedules_on()).then(off);
        findings.add("the schedules are on", if detail.is_some() { Verdict::Warning } else { Verdict::Holds }, detail);
    }
    let wanted = project.concurrency.load * MOST_SLICES_AT_ONCE;
    let detail = match lambda_quota(&stack.config).await {
        Ok(quota) if quota >= wanted => None,
        Ok(quota) => Some(format!(
            "it runs {quota} at once. Steps wait their turn, so a large load is slower. Service Quotas can raise it"
        )),
        Err(why) => Some(format!("its quota cannot be read: {why}. That takes lambda:GetAccountSettings")),
    };
    findings.add(
        format!("Lambda runs {wanted} functions at once"),
        if detail.is_some() { Verdict::Warning } else { Verdict::Holds },
        detail,
    );
}

async fn check_sources(
    global: &Global,
    stack: &Stack,
    project: &Project,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let now = jiff::Timestamp::now();
    let (plan, states) = (Plan::new(project, &RunInput::default(), now, now)?, stack.state.tables().await?);
    for (source, examination) in examine::databases(global, stack, &plan, &states).await? {
        let tables = examination.clone().unwrap_or_default();
        let unreadable: Vec<_> =
            tables.iter().filter_map(|(table, examined)| Some((table, examined.as_ref().err()?))).collect();
        findings.judge(format!("source `{source}` is reached"), examination.map(drop));
        unreadable.iter().for_each(|(table, why)| findings.judge(format!("{table} can be read"), Err((*why).clone())));
        let mut warned = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (table, examined) in tables.iter().filter_map(|(table, examined)| Some((table, examined.as_ref().ok()?))) {
            let index = |column| {
                format!("no index begins with the cursor `{column}`, so every run scans the table. Create one")
            };
            for warning in examined.survey.warnings.iter().cloned().chain(examined.unindexed.iter().map(index)) {
                warned.entry(warning).or_default().push(table);
            }
        }
        warned.into_iter().for_each(|(warning, tables)| findings.add(listed(tables), Verdict::Warning, Some(warning)));
    }
    for (source, (state, health)) in examine::logs(global, stack, &plan, &states).await? {
        let setup = stack.command(&format!("changes setup {source}"));
        let obstacle = health.obstacle.map(|why| format!("{why}. {setup} prints what it takes"));
        findings.judge(format!("the log of source `{source}` can be read"), obstacle.map_or(Ok(()), Err));
        for (table, why) in health.table_obstacles {
            findings.judge(
                format!("{table} can be followed in the log"),
                Err(format!("{why}. Until then, every run reconciles it")),
            );
        }
        let harms = if health.harms.is_empty() { Ok(()) } else { Err(health.harms.join(". ")) };
        findings.judge(format!("following the log makes no write of source `{source}` fail"), harms);
        for danger in health.held.iter().flat_map(|held| held.dangers(state.read_until, now)) {
            findings.add(
                format!("the log of source `{source}` is kept as long as it should be"),
                Verdict::Warning,
                Some(danger),
            );
        }
    }
    for (source, examination) in examine::files(stack, &plan).await? {
        let unreadable = examination.and_then(|tables| {
            let causes: Vec<_> =
                tables.into_iter().filter_map(|(table, found)| Some(format!("{table}: {}", found.err()?))).collect();
            if causes.is_empty() { Ok(()) } else { Err(causes.join(". ")) }
        });
        findings.judge(format!("the files of source `{source}` can be read"), unreadable);
    }
    Ok(())
}

async fn check_warehouse(
    stack: &Stack,
    probes: fn(&Bench) -> Vec<Probe>,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let id = crate::random::suffix();
    let (inputs, outputs) = s3_keys::probes(&id);
    let schema: Ident = format!("nightshift_doctor_{id}").parse().map_err(anyhow::Error::msg)?;
    let bench = Bench {
        schema,
        role: stack.outputs.copy_role.clone(),
        has_key: stack.kms_key().is_some(),
        input_url: stack.bucket.url(&inputs),
        output_url: stack.bucket.url(&outputs),
    };
    let once = format!("{inputs}once");
    let is_conditional =
        async { Result::<_>::Ok(stack.bucket.put_new(&once, "").await? && !stack.bucket.put_new(&once, "").await?) };
    let written = match is_conditional.await {
        Ok(true) => Ok(()),
        Ok(false) => Err("it let an object be written twice".to_owned()),
        Err(failure) => Err(format!("{failure}. Your own credentials need to read and write the stack's bucket")),
    };
    findings.judge("the bucket takes an object, and only once", written);

    let created = stack.warehouse.query(&format!("CREATE SCHEMA {}", bench.schema.sql())).await;
    let advice = "Check `warehouse:` and its secret, and run the one-time SQL that `nightshift deploy` prints";
    findings.judge(
        "the warehouse is reached, and lets its user create",
        created.clone().map(drop).map_err(|why| format!("{why}. {advice}")),
    );
    for (number, probe) in probes(&bench).iter().filter(|_| created.is_ok()).enumerate() {
        let result = try_probe(stack, probe, &inputs, &format!("{id} {number}")).await.map_err(|why| {
            let lacks_role = why.to_lowercase().contains("role");
            let advice = format!("If the role is the cause, associate {} with the warehouse", bench.role);
            format!("{why}. {}", if lacks_role { advice } else { format!("So {}", probe.consequence) })
        });
        match result {
            Err(why) if probe.is_optional => findings.add(probe.claim, Verdict::Warning, Some(why)),
            result => findings.judge(probe.claim, result),
        }
    }
    if bench.has_key
        && let Some(unloaded) = stack.bucket.list(&outputs).await.ok().and_then(|mut keys| keys.pop())
    {
        let keys = futures_util::try_join!(stack.bucket.key_of(&unloaded), stack.bucket.key_of(&once));
        let is_alike =
            keys.map_err(|failure| stack.explain(&failure)).and_then(|(theirs, ours)| match theirs == ours {
                true => Ok(()),
                false => Err("it is under another until it is delivered, and removed rows stay so".into()),
            });
        findings.judge("what UNLOAD writes is under the bucket's key", is_alike);
    }
    let tidying = async {
        for key in [stack.bucket.list(&inputs).await?, stack.bucket.list(&outputs).await?].concat() {
            stack.bucket.delete(&key).await?;
        }
        if created.is_ok() {
            // Nothing else can hang on a schema that is a minute old and has a random name.
            stack.warehouse.query(&format!("DROP SCHEMA {} CASCADE", bench.schema.sql())).await?;
        }
        Result::<_>::Ok(())
    };
    findings.judge(
        "the scratch files and schema are removed",
        tidying.await.map_err(|why| format!("{why}. Drop {}", bench.schema)),
    );
    Ok(())
}

async fn try_probe(stack: &Stack, probe: &Probe, inputs: &str, scope: &str) -> Result<(), String> {
    if let Some((name, text)) = &probe.file {
        put_file(stack, &format!("{inputs}{name}"), text).await.map_err(|error| error.to_string())?;
    }
    let mut number = 0;
    for transaction in &probe.transactions {
        number += usize::from(!transaction.is_repeat);
        let mut driver = Driver::new(&stack.warehouse, scope.to_owned(), Submitted::new(), Instant::now() + PATIENCE);
        match (driver.query(&format!("probe {number}"), &transaction.statements).await, &transaction.expectation) {
            (Ok(answers), Expectation::Answers(judge)) => judge(&answers)?,
            (Ok(_), Expectation::Failure) => return Err("a transaction that has to fail went through".into()),
            (Err(Halt::Failed(failure)), Expectation::Failure) if failure.kind == Kind::Warehouse => {}
            (Err(Halt::Failed(failure)), _) => return Err(stack.explain(&failure)),
            (Err(Halt::Pending), _) => return Err("the warehouse did not answer in time".into()),
        }
    }
    Ok(())
}

async fn put_file(stack: &Stack, stem: &str, text: &str) -> anyhow::Result<()> {
    let (key, mut gzip) =
        (format!("{stem}.{}", csv::EXTENSION), flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    gzip.write_all(text.as_bytes())?;
    stack.bucket.put(&key, gzip.finish()?).await?;
    Ok(stack.bucket.put(&format!("{stem}.manifest"), Manifest::of([stack.bucket.url(&key)]).to_bytes()).await?)
}
