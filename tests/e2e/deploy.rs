//! The commands' path to AWS, with the emulator as the account.

use std::sync::Mutex;

use libtest_mimic::Trial;
use nightshift_aws::secrets::Secrets;

use crate::support::postgres_server::{PASSWORD, PostgresServer};
use crate::support::site::{Printed, Started};
use crate::support::{Database, Site, assert_has, block_on, lab, wait_until};

pub fn trials() -> Vec<Trial> {
    crate::trials![an_environment_is_deployed_to_its_own_account_alone_and_runs_what_was_published]
}

fn an_environment_is_deployed_to_its_own_account_alone_and_runs_what_was_published() {
    let server = PostgresServer::start(&[("wal_level", "logical")], &[]);
    let mut site = Site::new("deployed", "", "orders: {changes: log}");
    site.source_url = format!("postgres://postgres:{PASSWORD}@127.0.0.1:{}/postgres", server.port);
    site.source = Database::connect(&site.source_url);
    site.source.run("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2), (3)");
    let secret = lab().warehouse_secret("deployed/etl");
    let in_account = |account: &str, database: &str| {
        let warehouse = format!("warehouse: {{cluster: dw, database: {database}, secret: {secret}}}");
        let environment =
            format!("{{account: {account}, region: us-east-1, {warehouse}, alerts: {{email: data@example.com}}}}");
        site.settings(&format!(
            "schedule: cron(0 2 1 1 ? 2099)\ntimezone: Asia/Tokyo\nenvironments:\n  prod: {environment}"
        ));
    };
    let on_prod = |words: &str| {
        let arguments = Vec::from_iter(words.split(' ').chain(["--env", "prod", "--json"]));
        let mut command = lab().with_emulator_as_account(site.command(&arguments));
        Started::new(&site.name, &mut command).wait()
    };
    in_account("123456789012", "warehouse");
    assert_has(
        &on_prod("deploy").exits(2).stderr,
        "credentials are for account 000000000000, but `prod` is in 123456789012",
    );
    in_account("\"000000000000\"", "not_set_up");
    assert_has(&on_prod("deploy").exits(2).stderr, "names the secret deployed/etl");
    assert_has(&on_prod("run").exits(2).stderr, "the stack deployed-prod is not deployed");

    let secrets = Secrets::new(&lab().config);
    block_on(secrets.set(&secret, "{}")).unwrap();
    fail_to_create("deployed-prod");
    let first = first_deployment(|| on_prod("deploy")).exits(0);
    for part in
        ["What is left of it is deleted first", "there is no secret deployed/prod/db yet", "the schedules are off"]
    {
        assert_has(&first.stderr, part);
    }
    let outputs = |printed: &Printed| ["Schedules", "Lake"].map(|name| printed.json()["outputs"][name].clone());
    assert_eq!(outputs(&first), ["DISABLED", "false"]);
    in_account("\"000000000000\"", "warehouse");
    assert_eq!(outputs(&on_prod("deploy").exits(0)), ["ENABLED", "false"]);
    assert_has(
        &on_prod("run").exits(1).reason("original.orders"),
        "Store its URL in Secrets Manager as deployed/prod/db",
    );
    block_on(secrets.set("deployed/prod/db", &site.source_url)).unwrap();
    let run_sql_of = |words: &str| site.source.run(on_prod(words).exits(0).json()["sql"].as_str().unwrap());
    run_sql_of("changes setup db");
    site.write("marts/unpublished.sql", "SELECT 1 AS one");
    let run = on_prod("run").exits(0);
    assert_has(&run.stderr, "On AWS: stack deployed-prod");
    assert_eq!(run.statuses(), "original.orders succeeded");
    site.assert_mirrors("orders");

    site.query("DROP TABLE original.orders");
    site.source.run("INSERT INTO orders VALUES (4)");
    let failed = on_prod("run").exits(1);
    assert_has(&failed.reason("original.orders"), "run `nightshift reload original.orders --env prod`");

    assert_has(&on_prod("destroy").exits(2).stderr, "--yes");
    let outliving = on_prod("destroy --yes").exits(0).json()["outliving"].clone();
    assert_has(&outliving.to_string(), "original.orders");
    assert_has(&outliving.to_string(), "nightshift changes teardown db --env prod");
    let slots = || site.source.text("SELECT count(*) FROM pg_replication_slots");
    assert_eq!(slots(), "1");
    run_sql_of("changes teardown db");
    assert_eq!(slots(), "0");
    let bucket = nightshift_aws::bucket::Bucket::new(&lab().config, outliving[0]["name"].as_str().unwrap());
    assert!(!block_on(bucket.list("projects/")).unwrap().is_empty());
    assert_has(&on_prod("run").exits(2).stderr, "the stack deployed-prod is not deployed");
    assert_has(&on_prod("destroy --yes").exits(0).stderr, "was not there");
}

/// SAM makes a bucket of its own at an account's first deployment, and fails if two do so at once.
pub fn first_deployment(deploy: impl FnOnce() -> Printed) -> Printed {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    deploy()
}

fn fail_to_create(stack: &str) {
    let client = aws_sdk_cloudformation::Client::new(&lab().config);
    // Its machine has no definition at the place named.
    let template = "Resources: {M: {Type: AWS::StepFunctions::StateMachine, Properties: {RoleArn: none, DefinitionS3Location: {Bucket: none, Key: none}}}}";
    block_on(client.create_stack().stack_name(stack).template_body(template).send()).unwrap();
    wait_until("the stack is rolled back", || {
        let found = block_on(client.describe_stacks().stack_name(stack).send()).unwrap();
        found.stacks()[0].stack_status().unwrap().as_str() == "ROLLBACK_COMPLETE"
    });
}
