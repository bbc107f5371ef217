//! sqlfluff judges the SQL, since the generator and the stand-in could share a mistake.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use nightshift_core::stored::fingerprint;
use serde_json::Value;

use crate::support::lab;

/// Marks SQL that a test breaks on purpose, as a user would by mistake.
pub const BROKEN_ON_PURPOSE: &str = "-- broken on purpose";
const MISSING: &str = "sqlfluff is missing; `make test` installs it";

pub fn trials() -> Vec<Trial> {
    crate::trials![sqlfluff_accepts_every_statement_that_the_warehouse_received]
}

fn sqlfluff_accepts_every_statement_that_the_warehouse_received() {
    let statements = lab().statements();
    let cases = include_str!("../../crates/cli/src/probes/dialect.jsonl").lines();
    let cases: BTreeSet<_> =
        cases.map(|line| serde_json::from_str::<Value>(line).unwrap()["sql"].to_string()).collect();
    // Those of `doctor --sql` are nobody's output. Some are wrong on purpose, and some go beyond sqlfluff.
    let is_case = |sql: &str| {
        let schema = sql.find("nightshift_doctor_").and_then(|at| sql[at..].split('.').next());
        cases.contains(&Value::from(sql.replace(schema.unwrap_or("@"), "@")).to_string())
    };
    let sound = statements.iter().filter(|sql| !sql.contains(BROKEN_ON_PURPOSE) && !is_case(sql));
    let forms: BTreeMap<_, _> = sound.map(|sql| (form(sql), sql.as_str())).collect();
    // Parsing them all takes two minutes of CPU, so a form that this sqlfluff has accepted is not parsed again.
    let version = Command::new("sqlfluff").arg("--version").output().expect(MISSING).stdout;
    let accepted = Path::new(env!("CARGO_TARGET_TMPDIR")).join("accepted-sql");
    let mark = |form: &String| accepted.join(fingerprint(&(&version, form)));
    let new: Vec<_> = forms.iter().filter(|(form, _)| !mark(form).exists()).collect();
    println!("{} statements, of {} forms, of which {} are new", statements.len(), forms.len(), new.len());
    assert_eq!(complaints(new.iter().map(|(_, sql)| **sql)), "");
    assert!(complaints(["INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING"].into_iter()).contains("PRS"));
    std::fs::create_dir_all(&accepted).unwrap();
    new.iter().for_each(|(form, _)| std::fs::write(mark(form), "").unwrap());
}

/// A statement without its quoted names, literals and numbers, none of which a grammar looks into.
fn form(sql: &str) -> String {
    let (mut form, mut quote) = (String::new(), None);
    for character in sql.chars() {
        match (quote, character) {
            (Some(open), _) if open != character && character != '\\' => {}
            (Some(_), '\\') => form.push(character),
            (_, '"' | '\'') => {
                quote = quote.xor(Some(character));
                form.push(character);
            }
            (_, '0'..='9') if form.ends_with('0') => {}
            (_, '0'..='9') => form.push('0'),
            _ => form.push(character),
        }
    }
    form
}

fn complaints<'a>(statements: impl Iterator<Item = &'a str>) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (number, sql) in statements.enumerate() {
        std::fs::write(folder.path().join(format!("{number}.sql")), format!("{sql}\n;\n")).unwrap();
    }
    // By default sqlfluff passes over a large file without failing.
    std::fs::write(folder.path().join(".sqlfluff"), "[sqlfluff]\nlarge_file_skip_byte_limit = 0\ntemplater = raw\n")
        .unwrap();
    let mut sqlfluff = Command::new("sqlfluff");
    // Only `lint` uses every core. It has to be given a rule, whose findings are ignored.
    sqlfluff
        .args(["lint", "--dialect", "redshift", "--processes", "0", "--rules", "LT13", "--ignore", "linting", "."])
        .current_dir(folder.path());
    let output = sqlfluff.output().expect(MISSING);
    let printed = String::from_utf8_lossy(&output.stdout);
    let complaints: Vec<_> = printed
        .lines()
        .filter(|line| line.contains("| PRS |") || line.contains("|  PRS |") || line.contains("LXR |"))
        .collect();
    assert_eq!(output.status.success(), complaints.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    complaints.join("\n")
}
