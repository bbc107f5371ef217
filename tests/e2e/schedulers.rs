//! What a scheduler sends, and what it hears.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::support::{Site, assert_has, inbox, lab, wait_until};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        one_id_does_the_work_once_and_gives_its_result,
        status_knows_what_is_stale,
        a_run_has_its_commit_and_its_changed_marts,
    ]
}

/// Returns what reads the events of the project's runs, as a rule of a user's would get them.
fn subscribe(project: &str) -> impl FnMut() -> Vec<Value> {
    let queue = lab().emulator("sqs", "AmazonSQS.CreateQueue", &json!({ "QueueName": project }))["QueueUrl"].clone();
    let pattern = json!({ "source": ["nightshift"], "detail-type": ["Run Ended"], "detail": { "project": [project] } });
    lab().emulator("events", "AWSEvents.PutRule", &json!({ "Name": project, "EventPattern": pattern.to_string() }));
    let target = json!({ "Id": "queue", "Arn": format!("arn:aws:sqs:us-east-1:000000000000:{project}") });
    lab().emulator("events", "AWSEvents.PutTargets", &json!({ "Rule": project, "Targets": [target] }));
    move || {
        let got =
            lab().emulator("sqs", "AmazonSQS.ReceiveMessage", &json!({ "QueueUrl": queue, "MaxNumberOfMessages": 10 }));
        let detail = |message: &Value| {
            serde_json::from_str::<Value>(message["Body"].as_str().unwrap()).unwrap()["detail"].take()
        };
        got["Messages"].as_array().into_iter().flatten().map(detail).collect()
    }
}

fn one_id_does_the_work_once_and_gives_its_result() {
    let (site, key) = (Site::with_orders("one_id", 2), "scheduled__2026-12-24T02:00:00+00:00");
    site.tables("orders: {mode: snapshot}");
    site.succeeds(&["run", "--at", "2026-01-01"]);
    let (mut events, send) = (subscribe(&site.name), ["run", "--id", key]);
    let client = aws_sdk_sfn::Client::new(&lab().config);
    let mut runs = Vec::new();
    for (is_refused, code, status) in [(true, 1, "FAILED"), (false, 0, "SUCCEEDED")] {
        if is_refused {
            site.refuse("INSERT", "original.orders")
        } else {
            site.stop_refusing("original.orders")
        }
        let blocker = site.block_writes("original.orders");
        assert_eq!(site.succeeds(&["run", "--id", key, "--no-wait"]).json()["status"], "running");
        wait_until("a write is waiting", || site.has_blocked_write("original.orders"));
        let followers = [site.start(&send), site.start(&["wait", key])];
        let start = client.start_execution().state_machine_arn(&lab().settings["NIGHTSHIFT_STATE_MACHINE"]);
        let input = json!({ "project": site.name, "id": key }).to_string();
        let execution = crate::support::block_on(start.input(input).send()).unwrap().execution_arn;
        std::thread::sleep(std::time::Duration::from_secs(3));
        drop(blocker);
        runs.extend(followers.map(|follower| follower.wait().exits(code).run()));
        let state =
            || crate::support::block_on(client.describe_execution().execution_arn(&execution).send()).unwrap().status;
        wait_until("the execution that joined ends", || state().as_str() != "RUNNING");
        assert_eq!(state().as_str(), status);
        runs.extend([site.call(&["wait", key]), site.call(&send)].map(|printed| printed.exits(code).run()));
    }
    runs.dedup();
    assert_eq!((runs.len(), site.query("SELECT count(*) FROM original.orders").as_str()), (1, "4"));
    assert_has(&site.call(&["run", "--id", key, "--select", "orders"]).stderr, "was asked for other work");

    let (mut heard, posted) = (Vec::new(), || inbox::posts("webhook", &runs[0]));
    wait_until("the last event arrives", || {
        heard.extend(events());
        [&heard, &posted()].iter().all(|all| all.iter().any(|event| event["status"] == "succeeded"))
    });
    assert_eq!(heard, posted());
    let last = heard.pop().unwrap();
    assert_eq!((&last["id"], &last["changed"]), (&json!(key), &json!([site.qualify("original.orders")])));
    assert!(!heard.is_empty() && heard.iter().all(|event| event["status"] == "failed"), "{heard:#?}");
}

fn status_knows_what_is_stale() {
    let site = Site::with_orders("stale", 1);
    let stale = |age, code| site.call(&["status", "--max-age", age]).exits(code).json()["stale"].clone();
    assert_eq!(stale("26h", 1), json!(["original.orders"]));
    site.succeeds(&["run"]);
    assert_eq!(stale("26h", 0), json!([]));
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(stale("1s", 1), json!(["original.orders"]));
    site.tables("orders: {paused: true}");
    assert_eq!(stale("1s", 0), json!([]));
}

fn a_run_has_its_commit_and_its_changed_marts() {
    let site = Site::with_orders("versioned", 1);
    let git = |arguments: &str| {
        let mut git = std::process::Command::new("git");
        git.current_dir(&site.folder).args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        String::from_utf8(git.args(arguments.split(' ')).output().unwrap().stdout).unwrap()
    };
    let mut versions = Vec::new();
    for (number, is_redefined) in [(1, false), (2, true)] {
        site.write("marts/m.sql", &format!("SELECT {number} * COUNT(*) AS n FROM original.orders"));
        ["init", "add .", "commit -m m"].into_iter().for_each(|arguments| drop(git(arguments)));
        let run = site.succeeds(&["run"]);
        assert_eq!(run.json()["commit"], git("rev-parse HEAD").trim());
        assert_eq!(run.table("mart.m")["redefined"] == true, is_redefined);
        versions.push(run.json()["project_version"].clone());
    }
    assert_ne!(versions[0], versions[1]);
    let history = String::from_utf8(site.command(&["history"]).output().unwrap().stdout).unwrap();
    assert_has(&history, &site.qualify("the definition of mart.m changed in run"));
}
