//! The manual's examples.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::site::Started;
use crate::support::{assert_has, lab};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        each_file_in_the_manual_is_sound,
        each_command_in_the_manual_has_help_and_is_completed,
        each_link_in_the_manual_leads_somewhere,
        the_manual_has_the_schemas_settings_and_no_others,
    ]
}

/// The README and the manual.
fn pages() -> Vec<PathBuf> {
    let pages = std::fs::read_dir(lab::repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    [lab::repository().join("README.md")].into_iter().chain(pages.collect::<BTreeSet<_>>()).collect()
}

/// The pages' fenced blocks, each with its language.
fn blocks() -> Vec<(String, String)> {
    let texts: String = pages().iter().map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let blocks = texts.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks.map(|(language, text)| (language.to_owned(), text.to_owned())).collect()
}

fn nightshift(arguments: &[&str]) -> String {
    Started::new("unnamed", lab::nightshift().args(arguments)).wait().exits(0).stdout
}

/// A block that begins with a file's name is checked in a project of the others, and against its schema.
fn each_file_in_the_manual_is_sound() {
    let named = |(_, text): (String, String)| {
        let name = text.lines().next()?.split([' ', ',']).nth(1)?.to_owned();
        [".yaml", ".sql"].iter().any(|extension| name.ends_with(extension)).then_some((name, text))
    };
    let examples: Vec<_> = blocks().into_iter().filter_map(named).collect();
    assert!(examples.len() > 8);
    let mut others: BTreeMap<_, _> = examples.iter().rev().cloned().collect();
    others.insert("marts/sales.sql".into(), "SELECT * FROM original.orders".into());
    others.insert("lookups/regions.csv".into(), "code,opened\n01,2026-01-31\n".into());
    for (name, text) in &examples {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in others.iter().chain([(name, text)]) {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_has(&nightshift(&["--project", folder.path().to_str().unwrap(), "check"]), "is sound");
        if name.ends_with(".yaml") {
            assert_fits_its_schema(folder.path(), name);
        }
    }
    let shop = ["nightshift.yaml", "sources/shop.yaml", "marts/daily_sales.yaml"];
    shop.into_iter().for_each(|name| assert_fits_its_schema(&lab::repository().join("examples/shop"), name));
}

fn assert_fits_its_schema(project: &Path, name: &str) {
    let schema = crate::editor::schema_file(name);
    let judged = Command::new("check-jsonschema").arg("--schemafile").arg(schema).arg(project.join(name)).output();
    let judged = judged.expect("check-jsonschema is missing; `make test` installs it");
    assert!(judged.status.success(), "{}", String::from_utf8_lossy(&[judged.stdout, judged.stderr].concat()));
}

fn each_command_in_the_manual_has_help_and_is_completed() {
    let scripts: String = blocks().into_iter().filter(|(language, _)| language == "sh").map(|(_, text)| text).collect();
    let calls: Vec<_> = scripts.split(['\n', '&']).filter_map(|call| call.trim().strip_prefix("nightshift ")).collect();
    assert!(calls.len() > 10);
    let completions = nightshift(&["completions", "bash"]);
    for call in calls {
        let words: Vec<_> = call.split('#').next().unwrap().split_whitespace().collect();
        let path = &words[..if ["local", "changes"].contains(&words[0]) { 2 } else { 1 }];
        let help = nightshift(&[&["help"], path].concat());
        assert_has(&completions, &format!("nightshift,{})", words[0]));
        words.iter().filter(|word| word.starts_with("--")).for_each(|flag| assert_has(&help, flag));
    }
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    std::fs::read_to_string(page).unwrap().lines().filter(|line| line.starts_with("##")).map(anchor).collect()
}

fn each_link_in_the_manual_leads_somewhere() {
    let mut followed = 0;
    for page in pages().into_iter().chain([lab::repository().join("CHANGELOG.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let is_there = target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|own| own == anchor));
            assert!(is_there, "{} links to {link}", page.display());
            followed += 1;
        }
    }
    assert!(followed > 100);
}

fn settings_of(schema: &Value) -> Vec<String> {
    let own = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned());
    let below = schema.as_object().into_iter().flat_map(|fields| fields.values());
    own.chain(below.chain(schema.as_array().into_iter().flatten()).flat_map(settings_of)).collect()
}

fn the_manual_has_the_schemas_settings_and_no_others() {
    let read = |file| serde_json::from_slice(&std::fs::read(crate::editor::schema_file(file)).unwrap()).unwrap();
    let schemas: [Value; 4] = ["nightshift.yaml", "sources/s.yaml", "marts/m.yaml", "lookups/l.yaml"].map(read);
    let settings: BTreeSet<_> = schemas.iter().flat_map(settings_of).collect();
    let manual: String = pages().iter().map(|page| std::fs::read_to_string(page).unwrap() + "\n").collect();
    let words_in_code = |text: &str| -> Vec<String> {
        let words = text.split('`').skip(1).step_by(2);
        let words = words.flat_map(|code| code.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
        words.map(str::to_owned).collect()
    };

    let named: BTreeSet<_> = words_in_code(&manual).into_iter().collect();
    assert_eq!(settings.difference(&named).collect::<Vec<_>>(), [""; 0], "the manual lacks these");

    let tables = manual.split("\n\n").filter(|block| block.starts_with("| Key | Default |"));
    let first_cells = tables.flat_map(str::lines).filter_map(|row| row.split('|').nth(1));
    let listed: BTreeSet<_> = first_cells.flat_map(words_in_code).collect();
    assert!(listed.len() > 30);
    assert_eq!(listed.difference(&settings).collect::<Vec<_>>(), [""; 0], "these are no settings");
}
