//! `deploy`: creates or updates the stack, and publishes the project to it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::process::Command;

use anyhow::ensure;
use aws_sdk_cloudformation::types::StackStatus;
use nightshift_aws::bucket::Bucket;
use nightshift_aws::secrets::Secrets;
use nightshift_aws::{LOCAL_ACCOUNT, projects};
use nightshift_core::name::Ident;
use nightshift_core::run::schedule::Timing;
use nightshift_core::spec::connection::Auth;
use nightshift_core::spec::environment::Environment;
use nightshift_core::spec::lake::LakeSpec;
use nightshift_core::spec::project::Project;
use nightshift_core::spec::source::hash_key_secret_id;
use serde_json::json;

use super::doctor;
use crate::arguments::{DeployOptions, Global};
use crate::binaries::Binaries;
use crate::deployment::{Deployment, start_date};
use crate::folder::Folder;
use crate::local::LocalStack;
use crate::outputs::{Outputs, delete_stack, describe};
use crate::stack::{Remote, Stack};
use crate::usage::Usage;
use crate::{output, tools};

pub async fn deploy(global: &Global, options: DeployOptions) -> anyhow::Result<()> {
    let folder = Folder::open(global)?;
    let binaries = Binaries::find(options.functions.clone())?;
    let outputs = match Remote::chosen(global, &folder.project).await? {
        Some(remote) => match deploy_remote(global, &remote, &folder, binaries, &options).await? {
            Some(outputs) => outputs,
            None => {
                eprintln!("The stack was not changed.");
                if global.json {
                    output::json(json!({ "status": "skipped" }));
                }
                return Ok(());
            }
        },
        None if options.dry_run => {
            return Err(Usage("--dry-run is for an environment. Name one with --env".into()).into());
        }
        None => {
            let mut local = LocalStack::running(global)?;
            eprintln!("On the local stack");
            local.deploy(binaries).await?;
            local.publish(&folder).await?;
            local.outputs()?.clone()
        }
    };
    eprintln!("Published {}.", folder.project.name);
    if global.json {
        output::json(json!({ "status": "succeeded", "outputs": outputs }));
    }
    Ok(())
}

/// Nothing if the changes were only shown.
async fn deploy_remote(
    global: &Global,
    remote: &Remote<'_>,
    folder: &Folder,
    binaries: Binaries,
    options: &DeployOptions,
) -> anyhow::Result<Option<Outputs>> {
    let (project, secrets) = (&folder.project, Secrets::new(&remote.config));
    if !clear_failed_creation(remote, options.dry_run).await? {
        return Ok(None);
    }
    let before = Outputs::of(&remote.config, &remote.stack_name).await?;
    let mut parameters = parameters(remote, project, &secrets).await?;
    parameters.insert("Architecture", binaries.architecture(remote.settings.account == LOCAL_ACCOUNT)?.into());
    // Taking the lake's database away would take its tables with it.
    parameters.insert("Lake", (project.lake.is_some() || before.as_ref().is_some_and(Outputs::has_lake)).to_string());
    let was_on = before.as_ref().is_some_and(Outputs::has_schedules_on);
    parameters.insert("Schedules", if was_on { "ENABLED" } else { "DISABLED" }.into());
    let (stack, region) = (remote.stack_name.clone(), remote.settings.region.clone());
    let mut deployment = Deployment { stack, region, parameters, binaries, cadences: Vec::new() };
    let (scratch, program) = (tempfile::tempdir()?, tools::SAM.path()?);
    let run_sam = |deployment: &mut Deployment, how: &str| {
        let mut sam = Command::new(&program);
        time_schedules(deployment, project);
        deployment.prepare(scratch.path(), &mut sam)?;
        let status =
            sam.args([how, "--resolve-s3", "--s3-prefix", &remote.stack_name]).stdout(std::io::stderr()).status()?;
        ensure!(status.success(), "the stack was not deployed; SAM's reasons are above");
        Ok(())
    };
    // SAM's own question cannot be used: its exit status does not tell a no from a yes.
    if options.dry_run || (!options.yes && std::io::stdin().is_terminal()) {
        run_sam(&mut deployment, "--no-execute-changeset")?;
        if options.dry_run
            || !output::confirm(&format!("Make these changes to {}, and publish the project?", remote.stack_name))?
        {
            return Ok(None);
        }
    }
    run_sam(&mut deployment, "--no-confirm-changeset")?;

    // Made outside the template, so that a stack that is deleted and made again finds the same key.
    secrets.create(&hash_key_secret_id(&project.name, remote.name), &crate::random::new_key()).await?;
    let outputs = remote.outputs().await?;
    projects::publish(
        &Bucket::new(&remote.config, &outputs.bucket),
        project,
        &folder.files,
        folder.commit().as_deref(),
    )
    .await?;
    let database = Ident::verbatim(&remote.settings.warehouse.database).sql();
    eprintln!(
        "{}",
        include_str!("setup.txt")
            .replace("{role}", &outputs.copy_role)
            .replace("{database}", &database)
            .replace("{env}", remote.name)
    );
    for id in source_secrets(remote, project) {
        if secrets.arn(&id).await?.is_none() {
            eprintln!(
                "warning: there is no secret {id} yet. Store the source's URL under that name before the first run."
            );
        }
    }
    if was_on || !has_schedules(project, remote.settings) {
        return Ok(Some(outputs));
    }
    if !options.start_schedules
        && let Err(why) = doctor::first_copy(&Stack::open(global).await?).await?
    {
        eprintln!(
            "warning: the schedules are off, as the warehouse is not set up: {why}\n\
             Once it is, `nightshift deploy --env {}` turns them on. With --start-schedules, it does so without trying.",
            remote.name
        );
        return Ok(Some(outputs));
    }
    eprintln!("Turning the schedules on");
    deployment.parameters.insert("Schedules", "ENABLED".into());
    run_sam(&mut deployment, "--no-confirm-changeset")?;
    Ok(Some(remote.outputs().await?))
}

pub fn has_schedules(project: &Project, settings: &Environment) -> bool {
    project.schedule.is_some()
        || settings.alerts.deadline.is_some()
        || project.loads.iter().any(|spec| spec.schedule.is_some())
}

fn time_schedules(deployment: &mut Deployment, project: &Project) {
    let timing = |schedule: &String| Timing::of(schedule, &project.timezone, jiff::Timestamp::now());
    let cadences: BTreeSet<_> = project
        .loads
        .iter()
        .filter(|spec| !project.is_paused(&spec.table))
        .filter_map(|spec| spec.schedule.as_ref())
        .collect();
    deployment.cadences = cadences.into_iter().map(|cadence| (cadence.clone(), timing(cadence))).collect();
    let nightly = project.schedule.as_ref().map(timing);
    deployment.parameters.insert(
        "ScheduleStart",
        nightly.as_ref().and_then(|nightly| nightly.start).map(start_date).unwrap_or_default(),
    );
    deployment.parameters.insert("Schedule", nightly.map(|nightly| nightly.expression).unwrap_or_default());
}

/// A stack whose creation failed holds nothing, and can only be deleted. False if it is still in the way.
async fn clear_failed_creation(remote: &Remote<'_>, is_dry_run: bool) -> anyhow::Result<bool> {
    let (config, name) = (&remote.config, &remote.stack_name);
    let status = describe(config, name).await?.and_then(|stack| stack.stack_status);
    if !matches!(status, Some(StackStatus::RollbackComplete | StackStatus::RollbackFailed)) {
        return Ok(true);
    }
    eprintln!(
        "The first deployment of {name} failed. What is left of it {} deleted first.",
        if is_dry_run { "would be" } else { "is" }
    );
    if is_dry_run {
        return Ok(false);
    }
    delete_stack(config, name).await?;
    Ok(true)
}

fn source_secrets(remote: &Remote, project: &Project) -> impl Iterator<Item = String> {
    let with_secret = project.databases().filter(|source| source.has_secret(remote.name));
    with_secret.map(|source| source.secret_id(&project.name, remote.name))
}

async fn parameters(
    remote: &Remote<'_>,
    project: &Project,
    secrets: &Secrets,
) -> anyhow::Result<BTreeMap<&'static str, String>> {
    let settings = remote.settings;
    let existing = async |id: &str| -> anyhow::Result<String> {
        let missing = || {
            Usage(format!("nightshift.yaml names the secret {id}, but Secrets Manager in {} has none", settings.region))
        };
        Ok(secrets.arn(id).await?.ok_or_else(missing)?)
    };
    // By pattern, as a source's secret may be made after the stack. An ARN ends in six random characters.
    let pattern = |id: String| match id.starts_with("arn:") {
        true => id,
        false => format!(
            "arn:{}:secretsmanager:{}:{}:secret:{id}-??????",
            remote.partition, settings.region, settings.account
        ),
    };
    let hash_key = pattern(hash_key_secret_id(&project.name, remote.name));
    let source_secrets: Vec<_> = source_secrets(remote, project).map(pattern).chain([hash_key.clone()]).collect();
    // The project does not know a database's resource id, and only a user who is set up for IAM can log in so.
    let database_users = project.databases().filter(|source| source.connection.auth == Auth::Iam);
    let database_users: BTreeSet<_> = (database_users.filter_map(|source| source.connection.user.as_ref()))
        .map(|user| format!("arn:{}:rds-db:*:{}:dbuser:*/{user}", remote.partition, settings.account))
        .collect();
    let optional = async |id: &Option<String>| if let Some(id) = id { existing(id).await } else { Ok(String::new()) };
    let (vpc, text) = (settings.vpc.as_ref(), |text: &Option<String>| text.clone().unwrap_or_default());
    let elsewhere = project
        .loads
        .iter()
        .filter_map(|spec| spec.kind.files())
        .filter_map(|files| Some((files.bucket.as_ref()?, &files.prefix)));
    let arns = |(bucket, prefix)| {
        [String::new(), format!("/{prefix}*")].map(|keys| format!("arn:{}:s3:::{bucket}{keys}", remote.partition))
    };
    let source_files: BTreeSet<_> = elsewhere.flat_map(arns).collect();
    let lake = project.lake.clone().unwrap_or_else(|| LakeSpec::new(project.schemas.lake.clone()));
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    Ok(BTreeMap::from([
        ("SourceFileArns", source_files.into_iter().collect::<Vec<_>>().join(",")),
        ("Emulated", (settings.account == LOCAL_ACCOUNT).to_string()),
        ("KmsKeyArn", text(&settings.kms_key)),
        ("LogRetentionDays", settings.log_retention_days.unwrap_or(90).to_string()),
        ("Deadline", text(&settings.alerts.deadline_schedule())),
        ("CrawlMode", word(json!(lake.crawl))),
        ("SchemaPolicy", word(json!(lake.schema))),
        ("LakeDatabase", remote.stack_name.to_lowercase().replace('-', "_")),
        ("Project", project.name.clone()),
        ("Environment", remote.name.to_owned()),
        ("HashKeyArn", hash_key),
        ("DatabaseUserArns", Vec::from_iter(database_users).join(",")),
        ("Timezone", project.timezone.iana_name().unwrap_or("UTC").to_owned()),
        ("Workgroup", text(&settings.warehouse.workgroup)),
        ("Cluster", text(&settings.warehouse.cluster)),
        ("Database", settings.warehouse.database.clone()),
        ("WarehouseSecretArn", existing(&settings.warehouse.secret).await?),
        ("SourceSecretArns", source_secrets.join(",")),
        ("Subnets", vpc.map(|vpc| vpc.subnets.join(",")).unwrap_or_default()),
        ("SecurityGroups", vpc.map(|vpc| vpc.security_groups.join(",")).unwrap_or_default()),
        ("AlertEmail", text(&settings.alerts.email)),
        ("SlackSecretArn", optional(&settings.alerts.slack_secret).await?),
        ("WebhookSecretArn", optional(&settings.alerts.webhook_secret).await?),
    ]))
}
