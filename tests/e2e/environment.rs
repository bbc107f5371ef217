//! Nights on a deployed stack, through nothing but the command and the bucket, so that they run on AWS too.

use std::path::Path;
use std::process::Command;

use aws_config::{Region, SdkConfig};
use libtest_mimic::Trial;
use nightshift_aws::bucket::Bucket;
use nightshift_aws::secrets::Secrets;
use nightshift_core::spec::environment::Environment;
use nightshift_core::spec::project::Project;
use nightshift_core::spec::source::Engine;
use nightshift_project::folder::{Files, SETTINGS_FILE};
use serde_json::{Value, json};

use crate::deploy::first_deployment;
use crate::support::mysql_server::MysqlServer;
use crate::support::site::{Printed, Started};
use crate::support::{assert_has, block_on, lab};

const LAYERS: [&str; 5] = ["staging", "original", "model", "mart", "lake"];
/// Text that a careless loader bends, as CSV fields.
const NOTES: [&str; 7] = ["NULL", "\\N", "__NULL__", "ends in \\", "\"a,\"\"b\"\"\nc\"", "🦀 ", "\"\""];

pub fn trials() -> Vec<Trial> {
    let named = crate::trials![on_the_named_environment].into_iter().map(|trial| trial.with_ignored_flag(true));
    crate::trials![on_the_emulator].into_iter().chain(named).collect()
}

/// With all that an environment can have, and a source of each engine.
fn on_the_emulator() {
    let (mariadb, secrets) = (MysqlServer::start(&[], &[]), Secrets::new(&lab().config));
    let urls = [("pg", lab().source_url("postgres")), ("maria", mariadb.url("mysql"))];
    let warehouse_secret = lab().warehouse_secret("emulated");
    block_on(secrets.set(&warehouse_secret, "{}")).unwrap();
    urls.iter().for_each(|(name, url)| block_on(secrets.set(&format!("emulated/dev/{name}"), url)).unwrap());
    let environment = json!({
        "account": "000000000000", "region": "us-east-1",
        "warehouse": { "workgroup": "dw", "database": "warehouse", "secret": warehouse_secret },
        "vpc": { "subnets": ["subnet-0a", "subnet-0b"], "security_groups": ["sg-0c"] },
        "kms_key": lab().emulator("kms", "TrentService.CreateKey", &json!({}))["KeyMetadata"]["Arn"],
    });
    let settings = json!({ "version": 1, "name": "emulated", "environments": { "dev": environment } }).to_string();
    let files =
        [(SETTINGS_FILE, &*settings), ("sources/pg.yaml", "type: postgres"), ("sources/maria.yaml", "type: mysql")];
    let project = nightshift_project::parse(&Files::from_iter(files)).unwrap();
    Deployed::beside(&project, "dev", &lab().config, &|| lab().with_emulator_as_account(lab::nightshift())).play();
}

/// For `make test-aws`.
fn on_the_named_environment() {
    let [folder, name, program] = ["PROJECT", "ENV", "PROGRAM"]
        .map(|part| std::env::var(format!("NIGHTSHIFT_TEST_{part}")).expect("`make test-aws` sets this"));
    let folder = Path::new(&folder);
    let sources = std::fs::read_dir(folder.join("sources")).into_iter().flatten();
    let sources = sources
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| Files::is_read("sources", name));
    let paths = sources.map(|name| format!("sources/{name}")).chain([SETTINGS_FILE.to_owned()]);
    let files = paths.map(|path| (path.clone(), std::fs::read_to_string(folder.join(path)).unwrap())).collect();
    let project = nightshift_project::parse(&Files { files, environment: Some(name.clone()) }).unwrap();
    let region = project.environments.get(&name).expect("the project has no such environment").region.clone();
    let config = block_on(nightshift_aws::config_loader().region(Region::new(region)).load());
    Deployed::beside(&project, &name, &config, &|| Command::new(&program)).play();
}

struct Deployed<'a> {
    /// Begins the names of this test's schemas and files, as the stack outlives it.
    prefix: String,
    folder: tempfile::TempDir,
    /// One for each of the environment's databases.
    catalogue_tables: Vec<String>,
    config: &'a SdkConfig,
    program: &'a dyn Fn() -> Command,
}

impl<'a> Deployed<'a> {
    /// A stack and schemas of the test's own, which reach the warehouse and the databases as the environment does.
    fn beside(project: &Project, name: &str, config: &'a SdkConfig, program: &'a dyn Fn() -> Command) -> Self {
        let prefix = format!("nightshift_test_{}", jiff::Timestamp::now().as_second());
        let schemas: serde_json::Map<_, _> =
            LAYERS.into_iter().map(|layer| (layer.to_owned(), format!("{prefix}_{layer}").into())).collect();
        let Environment { account, region, warehouse, vpc, kms_key, .. } = &project.environments[name];
        let environment = json!({
            "account": account, "region": region, "kms_key": kms_key,
            "warehouse": { "workgroup": warehouse.workgroup, "cluster": warehouse.cluster, "database": warehouse.database, "secret": warehouse.secret },
            "vpc": vpc.as_ref().map(|vpc| json!({ "subnets": vpc.subnets, "security_groups": vpc.security_groups })),
        });
        let settings =
            json!({ "version": 1, "name": "nightshift", "schemas": schemas, "environments": { "test": environment } });
        let folder = tempfile::tempdir().unwrap();
        let mut deployed = Self { prefix, folder, catalogue_tables: Vec::new(), config, program };
        deployed.write(SETTINGS_FILE, &settings.to_string());
        for (number, source) in project.databases().enumerate() {
            // Every server has such a table, which needs no grant and holds none of its owner's data.
            let (engine, from, key) = match source.engine {
                Engine::Postgres => ("postgres", "information_schema.sql_parts", "feature_id"),
                _ => ("mysql", "information_schema.CHARACTER_SETS", "CHARACTER_SET_NAME"),
            };
            let (table, secret) = (format!("catalogue_{number}"), source.secret_id(&project.name, name));
            let settings = json!({ "from": from, "key": "id", "columns": { "id": { "from": key }, "*": "keep" } });
            let file = json!({ "type": engine, "secret": secret, "tables": { &table: settings } });
            deployed.write(&format!("sources/{table}.yaml"), &file.to_string());
            deployed.catalogue_tables.push(table);
        }
        deployed
    }

    fn qualify(&self, text: &str) -> String {
        text.replace('@', &format!("{}_", self.prefix))
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, self.qualify(text)).unwrap();
    }

    fn call(&self, arguments: &[&str]) -> Printed {
        let mut command = (self.program)();
        command.current_dir(&self.folder).args(arguments.iter().map(|argument| self.qualify(argument)));
        Started::new(&self.prefix, command.args(["--env", "test", "--json"]).stdin(std::process::Stdio::null())).wait()
    }

    fn rows(&self, sql: &str) -> Value {
        self.call(&["sql", sql]).exits(0).json()["rows"].clone()
    }

    fn play(&self) {
        self.write(
            "sources/files.yaml",
            "type: files\ntables:\n  sales: {from: landing/@sales/, key: [id], escape: none, deep_copy: daily, retain: {column: day, keep: 30d},
               columns: {id: integer, day: date, note: text, amount: \"decimal(9,2)\"}}",
        );
        self.write("marts/daily.yaml", "rollup: {from: sales, time: day, every: day, measures: {total: sum(amount)}}");
        self.write("marts/days.sql", "SELECT day FROM @original.sales");
        self.write("marts/days.yaml", "checks: [{unique: [day]}]\nexport: csv");
        let outputs = first_deployment(|| self.call(&["deploy"])).exits(0).json()["outputs"].clone();
        let doctor = self.call(&["doctor"]);
        let checks = doctor.json()["checks"].as_array().unwrap().clone();
        let failed: Vec<_> = checks.iter().filter(|check| check["verdict"] == "fails").collect();
        assert!(failed.is_empty(), "{failed:#?}\nThe warehouse needs the role {}", outputs["CopyRole"]);

        let quota = checks.iter().find(|check| check["subject"].as_str().unwrap().starts_with("Lambda runs")).unwrap();
        assert!(!quota["detail"].to_string().contains("cannot be read"), "{quota}");

        let bucket = Bucket::new(self.config, outputs["Bucket"].as_str().unwrap());
        let land = |name: &str, rows: &str| {
            let (key, text) = (self.qualify(&format!("landing/@sales/{name}")), format!("id,day,note,amount\n{rows}"));
            block_on(bucket.put(&key, text)).unwrap();
        };
        land(
            "1.csv",
            &NOTES.iter().zip(1..).map(|(note, id)| format!("{id},2026-01-01,{note},0.10\n")).collect::<String>(),
        );
        self.mend_a_failed_check();
        let notes = |table: &str| self.rows(&format!("SELECT note FROM @original.{table} ORDER BY id"));
        let as_landed = json!([["NULL"], ["\\N"], ["__NULL__"], ["ends in \\"], ["a,\"b\"\nc"], ["🦀 "], [""]]);
        assert_eq!(notes("sales"), as_landed);

        self.rows("CREATE VIEW @original.theirs AS SELECT id FROM @original.sales");
        land("2.csv", "8,2026-03-01,old,1\n8,2026-03-01,new,2.50\n");
        let second = self.call(&["run", "--at", "2026-03-02"]).exits(0);
        let upkeep = second.task("upkeep", "original.sales");
        assert_eq!((&upkeep["archived"], &upkeep["deep_copied"]), (&7.into(), &true.into()));
        assert_eq!(second.json()["crawl"]["status"], "succeeded");
        assert_eq!(self.rows("SELECT id FROM @original.theirs"), json!([[8]]));
        assert_eq!(self.rows("SELECT total FROM @mart.daily ORDER BY period"), json!([["0.70"], ["2.50"]]));
        self.call(&["restore", "sales", "--from", "2026-01-01", "--to", "2026-02-01"]).exits(0);
        assert_eq!(notes("sales_restored"), as_landed);

        self.catalogue_tables.iter().for_each(|table| self.repair_and_reload(table));
        for layer in LAYERS {
            self.rows(&format!("DROP SCHEMA IF EXISTS @{layer} CASCADE"));
        }
    }

    fn repair_and_reload(&self, table: &str) {
        let (name, everything) = (format!("original.{table}"), format!("SELECT * FROM @original.{table} ORDER BY id"));
        let loaded = self.rows(&everything);
        self.rows(&format!("DELETE FROM @{name} WHERE id = (SELECT MIN(id) FROM @{name})"));
        let found = self.call(&["verify", table]).exits(1).table(&name);
        assert_eq!(found["findings"]["compared"], loaded.as_array().unwrap().len());
        assert_eq!(self.call(&["verify", "--repair", table]).exits(0).changes(&name), [1, 0, 0]);
        assert_eq!(self.rows(&everything), loaded);
        self.call(&["reload", table]).exits(0);
        assert_eq!(self.rows(&everything), loaded);
    }

    /// On AWS, `resume` redrives.
    fn mend_a_failed_check(&self) {
        let failed = self.call(&["run", "--at", "2026-01-02"]).exits(1);
        assert_eq!(failed.changes("original.sales"), [7, 0, 0], "{}", failed.reason("original.sales"));
        assert_has(&failed.reason("mart.days"), "unique");
        self.write("marts/days.sql", "SELECT DISTINCT day FROM @original.sales");
        self.call(&["deploy"]).exits(0);
        let resumed = self.call(&["resume", &failed.run()]).exits(0);
        assert_eq!(resumed.task("exports", "mart.days")["rows"], 1);
    }
}
