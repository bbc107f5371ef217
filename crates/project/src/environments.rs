//! `environments:`: where a project is deployed, and what differs there.

use std::collections::{BTreeMap, HashMap};

use nightshift_core::command::LOCAL_ENVIRONMENT;
use nightshift_core::name::{Ident, listed};
use nightshift_core::spec::environment::{Alerts, Environment, Vpc, Warehouse};
use nightshift_core::spec::project::Schemas;
use serde::Deserialize;

use crate::yaml::{Checker, Setting, Spanned};

/// The only ones that CloudWatch Logs takes.
const LOG_RETENTIONS: [u32; 22] =
    [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653];

pub type Vars = BTreeMap<String, serde_json::Value>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EnvironmentYaml {
    account: Option<String>,
    region: Option<String>,
    warehouse: Option<Warehouse>,
    vpc: Option<Vpc>,
    alerts: Option<Alerts>,
    kms_key: Option<String>,
    log_retention_days: Option<u32>,
    pub vars: Option<Vars>,
    pub schemas: Setting<SchemasYaml>,
    pub schedule: Setting<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchemasYaml {
    staging: Option<Ident>,
    original: Option<Ident>,
    model: Option<Ident>,
    mart: Option<Ident>,
    lake: Option<Ident>,
}

/// `usual`, with the layers that the setting names.
pub fn schemas(check: &mut Checker, setting: &Setting<SchemasYaml>, usual: &Schemas) -> Schemas {
    let Some(setting) = setting else { return usual.clone() };
    let SchemasYaml { staging, original, model, mart, lake } = &setting.value;
    if [staging, original, model, mart, lake].into_iter().flatten().any(|schema| schema.as_str().contains('.')) {
        check.error(setting, "a schema's name cannot hold a dot");
    }
    let or = |own: &Option<Ident>, usual: &Ident| own.as_ref().unwrap_or(usual).clone();
    Schemas {
        staging: or(staging, &usual.staging),
        original: or(original, &usual.original),
        model: or(model, &usual.model),
        mart: or(mart, &usual.mart),
        lake: or(lake, &usual.lake),
    }
}

pub fn is_unscheduled(setting: &Setting<String>) -> bool {
    setting.as_ref().is_some_and(|schedule| schedule.value.eq_ignore_ascii_case("none"))
}

/// Those on AWS.
pub fn read(
    check: &mut Checker,
    all: &[(Spanned<String>, EnvironmentYaml)],
    usual: &Schemas,
) -> BTreeMap<String, Environment> {
    let (mut environments, mut writers) = (BTreeMap::new(), HashMap::new());
    for (name, yaml) in all {
        check.name("an environment's name", name, 16);
        let Schemas { original, model, mart, .. } = schemas(check, &yaml.schemas, usual);
        if !is_unscheduled(&yaml.schedule) {
            check.schedule(&yaml.schedule);
        }
        let Some(environment) = on_aws(check, name, yaml) else { continue };
        let Environment { account, region, warehouse: Warehouse { workgroup, cluster, database, secret: _ }, .. } =
            &environment;
        let parts = [Some(account), Some(region), workgroup.as_ref(), cluster.as_ref(), Some(database)];
        let place = parts.map(|part| part.map(|part| part.to_lowercase()));
        let firsts =
            [original, model, mart].map(|schema| *writers.entry((place.clone(), schema)).or_insert(&name.value));
        if let Some(first) = firsts.into_iter().find(|first| **first != name.value) {
            check.error(
                name,
                format!(
                    "`{}` and `{first}` name one warehouse database and the same schemas, so each would overwrite the \
                     other's tables. Give one of them another `database`, or `schemas` of its own for original, model and mart",
                    name.value
                ),
            );
        }
        environments.insert(name.value.clone(), environment);
    }
    environments
}

fn on_aws(check: &mut Checker, name: &Spanned<String>, yaml: &EnvironmentYaml) -> Option<Environment> {
    let EnvironmentYaml { account, region, warehouse, vpc, alerts, kms_key, log_retention_days, .. } = yaml;
    let required = [("account", account.is_some()), ("region", region.is_some()), ("warehouse", warehouse.is_some())];
    if name.value == LOCAL_ENVIRONMENT {
        let others = [vpc.is_some(), alerts.is_some(), kms_key.is_some(), log_retention_days.is_some()];
        if required.iter().any(|(_, is_set)| *is_set) || others.contains(&true) {
            check.error(name, "`local` is the local stack, which takes only `vars`, `schemas` and `schedule`");
        }
        return None;
    }
    if let Some((key, _)) = required.iter().find(|(_, is_set)| !is_set) {
        check.error(name, format!("`{key}` is required"));
    }
    let environment = Environment {
        account: account.clone()?,
        region: region.clone()?,
        warehouse: warehouse.clone()?,
        vpc: vpc.clone(),
        alerts: alerts.clone().unwrap_or_default(),
        kms_key: kms_key.clone(),
        log_retention_days: *log_retention_days,
    };
    if environment.account.len() != 12 || !environment.account.bytes().all(|byte| byte.is_ascii_digit()) {
        check.error(name, "`account` is the 12 digits of an AWS account");
    }
    if environment.warehouse.workgroup.is_some() == environment.warehouse.cluster.is_some() {
        check.error(name, "`warehouse` takes either `workgroup` or `cluster`");
    }
    if environment.alerts.deadline.is_some() && environment.alerts.deadline_schedule().is_none() {
        check.error(name, "`deadline` is a time of day in quotes, such as \"07:00\"");
    }
    if environment.kms_key.as_ref().is_some_and(|key| !key.starts_with("arn:") || !key.contains(":key/")) {
        check.error(name, "`kms_key` is the ARN of a key, not its id or an alias");
    }
    if environment.log_retention_days.is_some_and(|days| !LOG_RETENTIONS.contains(&days)) {
        check.error(name, format!("`log_retention_days` is one of {}", listed(LOG_RETENTIONS)));
    }
    if environment.vpc.as_ref().is_some_and(|vpc| vpc.subnets.is_empty() || vpc.security_groups.is_empty()) {
        check.error(name, "`vpc` takes at least one subnet and one security group");
    }
    Some(environment)
}
