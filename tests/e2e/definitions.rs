//! What AWS enforces about the workflows and the local stack does not: sizes, history and roles.

use std::collections::BTreeMap;

use libtest_mimic::Trial;
use nightshift_core::failure::Explanation;
use nightshift_core::failure::Kind;
use nightshift_core::ids::PassId;
use nightshift_core::run::alert::About;
use nightshift_core::run::history::Setback;
use nightshift_core::run::payload::{Job, Pass, RunInput, Stage};
use nightshift_core::run::plan::{MAX_ITEM_BYTES, Outcomes, Plan};
use nightshift_core::run::request::MAX_RUN_ID_BYTES;
use nightshift_core::source::backfill::MAX_WINDOWS;
use nightshift_core::source::occasion::Purpose;
use nightshift_core::source::slice::MAX_SLICES;
use nightshift_core::spec::limits::{MAX_CHECKED_TABLES, MAX_DERIVED, MAX_ROLLUPS, MAX_TABLES};
use nightshift_project::folder::Files;
use serde_json::{Value, json};

use crate::support::lab::repository;

const MAX_PAYLOAD_BYTES: usize = 256 << 10;
const MAX_EVENTS: u64 = 25_000;
const THROTTLE: &str = "Lambda.TooManyRequestsException";

pub fn trials() -> Vec<Trial> {
    crate::trials![
        the_largest_project_keeps_its_payloads_under_the_limit,
        the_largest_project_keeps_each_history_under_the_limit_through_three_redrives,
        each_machines_role_covers_what_it_calls,
        only_errors_that_may_pass_are_retried,
        nothing_names_one_partition,
        the_template_has_what_only_aws_would_miss,
    ]
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

fn definition(machine: &str) -> Value {
    serde_json::from_str(&read(&format!("statemachine/{machine}.asl.json"))).unwrap()
}

/// With the longest names, and every mart in a wave of its own.
fn largest_pass() -> (Plan, Pass) {
    let name = |number: usize| format!("{:x<127}", format!("n{number}_"));
    let tables: String = (0..MAX_TABLES).map(|number| format!("  {}: {{columns: all}}\n", name(number))).collect();
    let mut files = BTreeMap::from([
        ("nightshift.yaml".to_owned(), format!("version: 1\nname: {:x<32}", "p")),
        ("sources/db.yaml".to_owned(), format!("type: postgres\ntables:\n{tables}")),
    ]);
    for number in 0..MAX_DERIVED {
        let input = number
            .checked_sub(1)
            .map_or_else(|| format!("original.{}", name(0)), |before| format!("mart.{}", name(before)));
        files.insert(format!("marts/{}.sql", name(number)), format!("SELECT * FROM {input}"));
        files.insert(format!("marts/{}.yaml", name(number)), "export: csv".into());
    }
    let project = nightshift_project::parse(&Files { files, environment: None }).unwrap();
    let plan =
        Plan::new(&project, &RunInput::default(), jiff::Timestamp::UNIX_EPOCH, jiff::Timestamp::UNIX_EPOCH).unwrap();
    let id = PassId {
        project: project.name,
        run: "r".repeat(MAX_RUN_ID_BYTES),
        pass: "p".repeat(32),
        execution: "e".repeat(256),
    };
    let (load, derive) = (plan.load_stage(&Outcomes::new(), &BTreeMap::new()), plan.derive_stage(&Outcomes::new()));
    (
        plan,
        Pass {
            has_caught_up: false,
            id,
            duplicate: false,
            wait_seconds: 0,
            unmeasured: true,
            upkeep: Stage::default(),
            load,
            derive,
            stage_error: None,
        },
    )
}

fn the_largest_project_keeps_its_payloads_under_the_limit() {
    let (plan, pass) = largest_pass();
    assert_eq!((pass.load.waves[0].len(), pass.derive.waves.len()), (MAX_TABLES, MAX_DERIVED + 1));
    let size = |value: &Value| value.to_string().len();
    // The result of a child execution repeats its input. The upkeep, no longer than the loads, takes their place.
    assert!(2 * size(&json!(pass)) < MAX_PAYLOAD_BYTES);
    assert!(
        MAX_RUN_ID_BYTES
            + pass.load.waves[0].iter().map(String::len).max().unwrap().max(MAX_ITEM_BYTES)
            + "--12345678".len()
            <= 80
    );

    // Every slice fails with the longest message, full of quotes, which Lambda wraps in JSON.
    let message = Kind::Source.because("a \"b\"".repeat(9999)).to_string();
    let slice = json!({ "next": "fail", "error": { "Error": "SourceFailed", "Cause": json!({ "errorMessage": message, "errorType": "SourceFailed" }).to_string() } });
    assert!(size(&slice) as u64 * MAX_SLICES < MAX_PAYLOAD_BYTES as u64);

    let shortfall: Vec<_> = plan
        .tasks
        .iter()
        .map(|task| (task.subject.clone(), Setback::failed(Explanation::from_error_message("SourceFailed", &message))))
        .collect();
    let cause = About { project: &pass.id.project, environment: "prod", run: &pass.id.run }.undone(&shortfall).body;
    assert!(size(&json!({ "errorMessage": cause })) < 32_768);
}

/// The events of one visit to a state, with every retry used if `retried`. A Map's items are extra, and so are throttles.
fn events(state: &Value, retried: bool) -> u64 {
    let retriers = state["Retry"].as_array().into_iter().flatten().filter(|retry| retry["ErrorEquals"][0] != THROTTLE);
    let retries: u64 = retriers.filter_map(|retry| retry["MaxAttempts"].as_u64()).sum();
    let per_attempt = if state["Resource"].as_str().is_some_and(|resource| resource.contains(".sync")) { 4 } else { 3 };
    match state["Type"].as_str().unwrap() {
        "Task" => 2 + per_attempt * (1 + if retried { retries } else { 0 }),
        "Map" => 4,
        _ => 2,
    }
}

/// One visit to each state of a machine or of a Map's item, and the two events around them.
fn visit_all(machine: &Value, retried: bool) -> u64 {
    2 + machine["States"].as_object().unwrap().values().map(|state| events(state, retried)).sum::<u64>()
}

fn the_largest_project_keeps_each_history_under_the_limit_through_three_redrives() {
    // Only the run is redriven, and each redrive visits Finish once more before it plans again.
    // The loads and their planning come twice.
    let run = 4 * 3 * visit_all(&definition("run"), true);

    let stage = definition("stage");
    let wave = &stage["States"]["Each wave"]["ItemProcessor"];
    let (per_wave, per_table) =
        (visit_all(wave, true), visit_all(&wave["States"]["Each table"]["ItemProcessor"], true));
    let loads = visit_all(&stage, true) + per_wave + MAX_TABLES as u64 * per_table;
    let upkeep = loads + per_wave + MAX_ROLLUPS as u64 * per_table;
    // Logs and renamings come first, and the checks or the moments last.
    let loads = loads + 2 * per_wave + MAX_CHECKED_TABLES as u64 * per_table;
    // Each mart is exported too, and then the lake is crawled.
    let derives = visit_all(&stage, true) + (MAX_DERIVED as u64 + 2) * (per_wave + 2 * per_table);

    let table = definition("table");
    let (states, slice) = (&table["States"], &table["States"]["Extract slices"]["ItemProcessor"]);
    let route = events(&states["What next?"], false);
    let batch = |slices: u64, retried| visit_all(&table, retried) + 6 * route + slices * visit_all(slice, retried);
    let backfill = (1..=MAX_WINDOWS)
        .map(|windows| u64::from(windows) * batch(Purpose::Backfill { window: 0, windows }.max_slices(), false))
        .max()
        .unwrap();
    // The Data API ends a statement after a day. The waits alone are counted, not the time in between.
    let mut job: Job = serde_json::from_value(json!({ "id": largest_pass().1.id, "item": "0", "holder": "" })).unwrap();
    let (mut waited, mut polls) = (0, 0);
    while waited < 24 * 3600 {
        job = job.pending(BTreeMap::new());
        (waited, polls) = (waited + job.wait_seconds, polls + 1);
    }
    let longest = 2 * batch(MAX_SLICES, true)
        + polls * (events(&states["Upsert"], false) + events(&states["Wait"], false) + 2 * route);

    println!(
        "worst-case events: run {run}, load stage {loads}, upkeep stage {upkeep}, derive stage {derives}, backfill {backfill}, longest load {longest}"
    );
    assert!([run, loads, upkeep, derives, backfill, longest].iter().all(|events| *events < MAX_EVENTS));

    // With full jitter, a wait is half of its bound on average.
    let throttle = &slice["States"]["Extract"]["Retry"][1];
    let [wait, attempts] =
        [throttle["MaxDelaySeconds"].as_u64().unwrap() / 2, throttle["MaxAttempts"].as_u64().unwrap()];
    assert!(throttle["ErrorEquals"][0] == THROTTLE && wait * attempts >= 4 * 3600);
    assert!(
        batch(MAX_SLICES, true) + 8 * 3 * (12 * 3600 / wait) < MAX_EVENTS,
        "eight slices are throttled for half a day"
    );
}

fn each_machines_role_covers_what_it_calls() {
    let template = read("infra/template.yaml");
    for (machine, resource) in [("run", "RunMachine"), ("stage", "StageMachine"), ("table", "TableMachine")] {
        let section = template
            .split("\n\n")
            .find(|section| section.lines().any(|line| line == format!("  {resource}:")))
            .unwrap();
        let (substitutions, policies) = section.split_once("Policies:").unwrap();
        let text = definition(machine).to_string();
        let named = text.split("${").skip(1).map(|rest| rest.split_once('}').unwrap().0);
        let called: Vec<_> = named.filter(|name| *name != "Partition").collect();
        assert!(!called.is_empty());
        for name in called {
            let (action, reference) = match name.ends_with("Function") {
                true => ("lambda:InvokeFunction", format!("!GetAtt {name}.Arn")),
                false => ("states:StartExecution", format!("!Ref {name}")),
            };
            assert!(substitutions.contains(&format!("{name}: {reference}")), "{machine} lacks the substitution {name}");
            let statement = policies.split("Effect: Allow").find(|statement| statement.contains(action));
            assert!(statement.is_some_and(|statement| statement.contains(&reference)), "{machine} may not call {name}");
        }
        assert_eq!(text.contains(".sync"), policies.contains("!Ref AwaitChildPolicy"), "{machine}");
    }
}

fn only_errors_that_may_pass_are_retried() {
    fn retried(value: &Value) -> Vec<&str> {
        let here =
            value["Retry"].as_array().into_iter().flatten().flat_map(|retry| retry["ErrorEquals"].as_array().unwrap());
        here.filter_map(Value::as_str)
            .chain(value.as_object().into_iter().flat_map(|fields| fields.values()).flat_map(retried))
            .collect()
    }
    let machines = ["run", "stage", "table"].map(definition);
    let is_aws_own = |name: &&str| {
        ["Lambda.", "StepFunctions.", "Sandbox.", "Runtime."].iter().any(|prefix| name.starts_with(prefix))
    };
    let mut ours: Vec<_> = machines.iter().flat_map(retried).filter(|name| !is_aws_own(name)).collect();
    ours.dedup();
    assert_eq!(ours, [Kind::Transient.name()]);
}

fn nothing_names_one_partition() {
    let template = read("infra/template.yaml");
    assert!(!template.contains("arn:aws:"));
    for machine in ["run", "stage", "table", "examine"] {
        assert!(!definition(machine).to_string().contains("arn:aws"), "{machine}");
    }
    assert_eq!(template.matches("DefinitionSubstitutions:\n        Partition: !Ref AWS::Partition").count(), 4);
}

fn the_template_has_what_only_aws_would_miss() {
    let template = read("infra/template.yaml");
    for (kind, part) in [
        ("Scheduler::Schedule\n", "State: !Ref Schedules"),
        ("Glue::Database", "Condition: HasLake"),
        ("Glue::Crawler", "Condition: HasLake"),
    ] {
        let mut resources =
            template.split("\n\n").filter(|section| section.contains(&format!("Type: AWS::{kind}"))).peekable();
        assert!(resources.peek().is_some() && resources.all(|section| section.contains(part)), "{kind} lacks {part}");
    }
    let extract = template.split("\n\n").find(|section| section.contains("  ExtractFunction:\n")).unwrap();
    assert!(extract.contains("rds-db:connect") && extract.contains("kms:ViaService"));
}
