//! Gives a rig a bucket, a state table, a source table and a published project of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use aws_sdk_dynamodb::types::{AttributeDefinition, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType};
use nightshift_aws::secrets::Secrets;
use nightshift_aws::warehouse::Target;
use nightshift_core::state::ledger;
use nightshift_functions::Settings;
use nightshift_project::folder::Files;

use super::Rig;
use crate::support::{Database, block_on, lab};

impl Rig {
    /// The source table has the rig's name and twelve rows. `table_settings` is more YAML for it.
    pub fn new(name: &str, source: &Database, table_settings: &str) -> Self {
        source.run(&format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, note text, updated_at timestamptz NOT NULL);
             INSERT INTO {name} SELECT n * 10, 'first', '2020-01-01Z' FROM generate_series(1, 12) n; ANALYZE {name}"
        ));
        let resource = format!("rig-{}", name.replace('_', "-"));
        let settings = Settings {
            environment: "local".into(),
            bucket: resource.clone(),
            state_table: resource,
            warehouse: Target {
                workgroup: Some("warehouse".into()),
                cluster: None,
                database: "warehouse".into(),
                secret_arn: lab().settings["NIGHTSHIFT_WAREHOUSE_SECRET"].clone(),
            },
            copy_role: "arn:aws:iam::000000000000:role/copy".into(),
            alert_topic: Some(lab().settings["NIGHTSHIFT_ALERT_TOPIC"].clone()),
            ..Settings::default()
        };
        block_on(async {
            create(&settings).await;
            Secrets::new(&lab().config).set(&format!("{name}/local/db"), &source.url).await.unwrap();
        });
        let (table, warehouse) = (format!("{name}.t").parse().unwrap(), lab().warehouse());
        let rig = Self {
            name: name.to_owned(),
            table,
            source: source.session(),
            warehouse,
            world: Arc::default(),
            settings,
            executions: AtomicU32::new(0),
        };
        rig.publish("", &format!("cursor: updated_at, lookback: 0s, {table_settings}"), &[]);
        rig
    }

    /// All layers share one schema, which has the rig's name.
    pub fn publish(&self, settings: &str, table_settings: &str, more: &[(&str, &str)]) {
        let name = &self.name;
        let schemas = ["staging", "original", "model", "mart"].map(|layer| format!("{layer}: {name}")).join(", ");
        let settings = format!("version: 1\nname: {name}\nschemas: {{{schemas}}}\n{settings}");
        let source = format!(
            "type: postgres\nmax_connections: 16\ntables:\n  t: {{from: {name}, columns: all, {table_settings}}}"
        );
        let files = [[("nightshift.yaml", settings.as_str()), ("sources/db.yaml", &source)].as_slice(), more].concat();
        let files = Files::from_iter(files);
        block_on(nightshift_aws::projects::publish(
            &self.bucket(),
            &nightshift_project::parse(&files).unwrap(),
            &files,
            None,
        ))
        .unwrap();
    }

    /// Keeps the catalogues short, for tests that make rigs by the thousand.
    pub fn remove(self) {
        self.source.run(&format!("DROP TABLE {}", self.name));
        self.warehouse.run(&format!(
            "DROP SCHEMA {} CASCADE; DROP TABLE {}",
            self.name,
            ledger::table_for(&self.table).sql()
        ));
    }
}

async fn create(settings: &Settings) {
    let config = &lab().config;
    aws_sdk_s3::Client::new(config).create_bucket().bucket(&settings.bucket).send().await.unwrap();
    let mut table = aws_sdk_dynamodb::Client::new(config)
        .create_table()
        .table_name(&settings.state_table)
        .billing_mode(BillingMode::PayPerRequest);
    for (name, role) in [("pk", KeyType::Hash), ("sk", KeyType::Range)] {
        table = table.key_schema(KeySchemaElement::builder().attribute_name(name).key_type(role).build().unwrap());
        table = table.attribute_definitions(
            AttributeDefinition::builder().attribute_name(name).attribute_type(ScalarAttributeType::S).build().unwrap(),
        );
    }
    table.send().await.unwrap();
}
