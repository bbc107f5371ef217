//! Puts what release 1 left into the shared stack.

use std::fs;
use std::path::{Path, PathBuf};

use aws_sdk_dynamodb::types::AttributeValue;
use serde_json::Value;

use crate::support::site::{Printed, Started};
use crate::support::{Site, block_on, lab};

pub const PROJECT: &str = "release1";
/// Stands in the fixture for the bucket's name, which differs from stack to stack.
const BUCKET: &str = "release-1-bucket";

pub struct Fixture {
    pub site: Site,
    state: PathBuf,
}

impl Fixture {
    pub fn put_back() -> Self {
        let site = Site::new(PROJECT, &[1, 2, 3].map(|night| read(&format!("nights/{night}.sql"))).concat(), "");
        copy_folder(&folder().join("project"), &site.folder);
        put_objects();
        put_items();
        // Another test's run may be making this schema just now.
        let warehouse = site.warehouse.session();
        warehouse.run(
            "SET ROLE nightshift;
             DO $$ BEGIN CREATE SCHEMA nightshift; EXCEPTION WHEN duplicate_schema OR unique_violation THEN END $$",
        );
        // The dump makes its late-binding views with their translations alone, which is all that release 1 kept.
        warehouse.run(&read("left/warehouse.sql").replace("', 'select ", "', NULL, 'select "));
        Self { site, state: state_with_old_hash_key() }
    }

    pub fn call(&self, arguments: &[&str]) -> Printed {
        let mut command = self.site.command(arguments);
        Started::new(PROJECT, command.arg("--json").env("NIGHTSHIFT_STATE_DIR", &self.state)).wait()
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &[&str]) -> Printed {
        self.call(arguments).exits(0)
    }

    /// The source's file as release 1 had it, but for this.
    pub fn edit_source(&self, from: &str, to: &str) {
        let text = read("project/sources/db.yaml");
        assert!(text.contains(from));
        fs::write(self.site.folder.join("sources/db.yaml"), text.replacen(from, to, 1)).unwrap();
    }
}

/// What a command of release 1 printed, with the schemas named as a site prints them.
pub fn printed(command: &str) -> Value {
    let plain = |text: String, layer| text.replace(&format!("{PROJECT}_{layer}"), layer);
    let text = ["staging", "original", "model", "mart"].into_iter().fold(read(&format!("left/{command}.json")), plain);
    serde_json::from_str(&text).unwrap()
}

fn read(path: &str) -> String {
    fs::read_to_string(folder().join(path)).unwrap().replace(BUCKET, &lab().settings["NIGHTSHIFT_BUCKET"])
}

fn folder() -> PathBuf {
    lab::repository().join("tests/fixtures/release-1")
}

fn json_lines(path: &str) -> Vec<Value> {
    read(path).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

fn put_objects() {
    let bucket = lab().bucket();
    for object in json_lines("left/s3.jsonl") {
        let body: Vec<u8> = match object["hex"].as_str() {
            Some(hex) => {
                (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
            }
            None => object["text"].as_str().unwrap().into(),
        };
        block_on(bucket.put(object["key"].as_str().unwrap(), body)).unwrap();
    }
}

fn put_items() {
    let dynamodb = aws_sdk_dynamodb::Client::new(&lab().config);
    for item in json_lines("left/dynamodb.jsonl") {
        let mut put = dynamodb.put_item().table_name(&lab().settings["NIGHTSHIFT_STATE_TABLE"]);
        for (name, value) in item.as_object().unwrap() {
            let value = match value["N"].as_str() {
                Some(number) => AttributeValue::N(number.into()),
                None => AttributeValue::S(value["S"].as_str().unwrap().into()),
            };
            put = put.item(name, value);
        }
        block_on(put.send()).unwrap();
    }
}

/// Each local run gives its project the hash key in the stack's folder. So this project gets a folder
/// of its own, which leads to the shared stack's servers but has the key that made the fixture's hashes.
fn state_with_old_hash_key() -> PathBuf {
    let (shared, own) = (lab::folder().join("state"), lab::folder().join("release1-state"));
    fs::create_dir(&own).unwrap();
    for name in ["ministack.pid", "standin.pid", "postgres"] {
        std::os::unix::fs::symlink(shared.join(name), own.join(name)).unwrap();
    }
    let saved = fs::read_to_string(shared.join("stack.json")).unwrap();
    let saved = saved.replace(&lab().settings["NIGHTSHIFT_HASH_KEY"], read("left/hash-key.txt").trim());
    fs::write(own.join("stack.json"), saved).unwrap();
    own
}
