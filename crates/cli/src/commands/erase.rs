//! `erase` and `purge`.

use std::process::ExitCode;

use anyhow::Context;
use nightshift_aws::positions::positions;
use nightshift_aws::secrets::Secrets;
use nightshift_core::erasure::{EraseRequest, reach};
use nightshift_core::identity;
use nightshift_core::name::did_you_mean;
use nightshift_core::run::payload::RunInput;
use nightshift_core::spec::load::LoadSpec;
use nightshift_core::spec::project::Project;
use nightshift_core::spec::source::hash_key_secret_id;
use nightshift_extract::erasure::{Tokens, is_distinctive};

use super::run::{launch, publish_locally};
use crate::arguments::{Confirmation, EraseOptions, Global};
use crate::output;
use crate::receipt::Receipt;
use crate::stack::Stack;
use crate::usage::Usage;

pub async fn erase(global: &Global, options: EraseOptions) -> anyhow::Result<ExitCode> {
    let EraseOptions { kind, value, tenant, dry_run, confirmation } = options;
    if value.trim().is_empty() {
        return Err(Usage("the value to erase is empty".into()).into());
    }
    let (stack, kind) = (Stack::open(global).await?, kind.to_lowercase());
    let project = stack.current_project(global).await?;
    let tables = reach::tables_with(&project, &kind)?;
    let tenant = chosen_tenant(&stack, &tables, tenant, is_distinctive(&value)).await?;
    publish_locally(global, &stack).await?;
    let id = hash_key_secret_id(&project.name, &stack.environment);
    let key = Secrets::new(&stack.config)
        .get(&id)
        .await?
        .with_context(|| format!("the hash key {id} is missing from Secrets Manager"))?;
    let tokens = Tokens::new(key.as_bytes())?.of(&value, tenant.as_deref());
    let question =
        format!("Erase this {kind} from every table and copy? It cannot be undone, and the {kind} never loads again.");
    let request = EraseRequest {
        kind,
        tokens,
        key: identity::of_hash_key(key.as_bytes()),
        tenant,
        is_distinctive: is_distinctive(&value),
        dry_run,
    };
    let confirmation = Confirmation { yes: confirmation.yes || dry_run };
    carry_out(
        global,
        &stack,
        &project,
        RunInput { erase: Some(request), ..RunInput::default() },
        &confirmation,
        &question,
    )
    .await
}

/// Nothing for all tenants. An id means someone else in each of them, so it has to be said.
async fn chosen_tenant(
    stack: &Stack,
    tables: &[&LoadSpec],
    tenant: Option<String>,
    is_distinctive: bool,
) -> anyhow::Result<Option<String>> {
    let mut of_tenants = tables.iter().filter(|spec| spec.tenancy.is_some()).peekable();
    let name = match (tenant, of_tenants.peek()) {
        (None, Some(LoadSpec { table, .. })) if !is_distinctive => {
            let advice = "Name its schema with --tenant, or erase it from all with --tenant '*'";
            return Err(Usage(format!("in each tenant of {table}, this value may mean someone else. {advice}")).into());
        }
        (Some(name), Some(_)) if name != "*" => name,
        (tenant, _) => return Ok(tenant.filter(|name| name != "*")),
    };
    let mut known = Vec::new();
    for LoadSpec { table, .. } in of_tenants {
        known.extend(positions(&stack.bucket, table, &stack.state.table(table).await?).await?.into_keys());
    }
    if !known.contains(&name) {
        // Its rows may still be in an archive.
        eprintln!("warning: no table now has a tenant `{name}`.{}", did_you_mean(&name, &known));
    }
    Ok(Some(name))
}

pub async fn purge(global: &Global, column: String, confirmation: &Confirmation) -> anyhow::Result<ExitCode> {
    let (stack, question) =
        (Stack::open(global).await?, format!("Take the values of {column} out of every copy? It cannot be undone."));
    let project = stack.current_project(global).await?;
    carry_out(
        global,
        &stack,
        &project,
        RunInput { purge: Some(column), ..RunInput::default() },
        confirmation,
        &question,
    )
    .await
}

async fn carry_out(
    global: &Global,
    stack: &Stack,
    project: &Project,
    input: RunInput,
    confirmation: &Confirmation,
    question: &str,
) -> anyhow::Result<ExitCode> {
    let reach = input.erasures(project)?.unwrap_or_default();
    output::require_consent(confirmation, question)?;
    let (_, report) = launch(global, stack, input.clone()).await?;
    let receipt = Receipt::of(stack, project, &input, &reach, &report).await?;
    if global.json {
        output::json(serde_json::to_value(&receipt)?);
    } else {
        receipt.print();
    }
    eprintln!("{}", report.summary(stack));
    Ok(report.exit_code())
}
