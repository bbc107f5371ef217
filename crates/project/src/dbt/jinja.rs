//! dbt's templates, as far as they have to be edited or run to be carried.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use minijinja::machinery::Token;
use nightshift_core::name::{Ident, TableName};
use serde_json::Value;

use super::project::{Config, DbtProject, merge};
use super::report::Report;
use crate::problem::Problems;
use crate::query::Mistake;
use crate::template::macros::Macros;
use crate::template::names::Names;
use crate::template::{self, syntax};

/// The schema that `ref` gives while it is not yet known what a model will be.
const PLACEHOLDER: &str = "_dbt";
/// dbt calls these itself, and Nightshift does not.
const OVERRIDES: [&str; 7] = [
    "ref",
    "source",
    "config",
    "is_incremental",
    "generate_schema_name",
    "generate_alias_name",
    "generate_database_name",
];

pub const TARGET_DIFFERS: &str =
    "it goes by `target.name`, which is the environment's name or `local`. Name the environments as dbt's targets are";

pub fn placeholder(name: &str) -> TableName {
    TableName::new(&Ident::fixed(PLACEHOLDER), &Ident::verbatim(&name.to_lowercase()))
}

/// What a template gives to `config`, and the names that it gives to `ref`.
pub struct Trial {
    pub sql: String,
    pub config: Config,
    pub refs: BTreeSet<String>,
}

pub fn try_out(names: &Arc<Names>, text: &str, name: &str, is_incremental: bool) -> Result<Trial, String> {
    let rendered = template::render(names, text, &placeholder(name), is_incremental);
    let rendered = rendered.map_err(|Mistake { line, message }| format!("line {line}: {message}"))?;
    let lead = format!("{}.\"", Ident::fixed(PLACEHOLDER).sql());
    let refs = rendered.sql.split(&lead).skip(1).filter_map(|rest| Some(rest.split_once('"')?.0.to_owned())).collect();
    let mut config = Config::new();
    merge(&mut config, &rendered.config);
    Ok(Trial { sql: rendered.sql, config, refs })
}

/// A setting that is itself a template.
pub fn evaluated(names: &Arc<Names>, value: &Value) -> Result<Value, String> {
    let Some(text) = value.as_str().filter(|text| syntax::has_delimiters(text)) else { return Ok(value.clone()) };
    let text = try_out(names, text, "setting", false)?.sql;
    Ok(text.trim().to_lowercase().parse::<bool>().map_or_else(|_| text.trim().into(), Value::from))
}

/// Where `{{ config(...) }}` or `{% do config(...) %}` stands.
pub fn config_calls(text: &str) -> Vec<Range<usize>> {
    let tokens = syntax::tokens(text).unwrap_or_default();
    let call = |at: usize| {
        let (start, rest) = match &tokens[at..] {
            [(Token::VariableStart, start), rest @ ..]
            | [(Token::BlockStart, start), (Token::Ident("do"), _), rest @ ..] => (start, rest),
            _ => return None,
        };
        let [(Token::Ident("config"), _), (Token::ParenOpen, _), ..] = rest else { return None };
        Some(start.start..rest.iter().find(|(token, _)| matches!(token, Token::VariableEnd | Token::BlockEnd))?.1.end)
    };
    (0..tokens.len()).filter_map(call).collect()
}

pub fn has_varying_config(text: &str) -> bool {
    // What stands before a call may be a condition on it, or set one of its values.
    config_calls(text).last().is_some_and(|call| ["target.", "var("].iter().any(|word| text[..call.end].contains(word)))
}

/// Without its calls of `config`, and marked as a template where its braces alone would not show that.
pub fn carried(text: &str, project: &str) -> String {
    let edits = config_calls(text).into_iter().map(|call| (call, " ".to_owned())).collect();
    let text = unqualified(&syntax::edited(text, edits), project);
    let mark = if syntax::has_delimiters(&text) && !syntax::is_template(&text) { "{# A template. #}\n" } else { "" };
    format!("{mark}{}\n", text.trim())
}

/// `project.macro()` is `macro()`, and `ref('project', 'model')` is `ref('model')`.
pub fn unqualified(text: &str, project: &str) -> String {
    let tokens = syntax::tokens(text).unwrap_or_default();
    let qualifier = |four: &[(Token, Range<usize>)]| match four {
        [(Token::Ident(own), start), (Token::Dot, end), (Token::Ident(_), _), (Token::ParenOpen, _)]
            if *own == project =>
        {
            Some((start.start..end.end, String::new()))
        }
        [(Token::Ident("ref"), _), (Token::ParenOpen, _), (Token::Str(own), start), (Token::Comma, end)]
            if *own == project =>
        {
            Some((start.start..end.end, String::new()))
        }
        _ => None,
    };
    syntax::edited(text, tokens.windows(4).filter_map(qualifier).collect())
}

/// The files for `macros/`. A generic test is a macro whose name begins with `test_`.
pub fn macro_files(dbt: &DbtProject, macros: &mut Macros, report: &mut Report) -> Vec<(String, String)> {
    let generic = dbt.under("test", &["sql"]).into_iter().filter(|file| file.folders.starts_with("generic/"));
    let mut files = Vec::new();
    for file in dbt.under("macro", &["sql"]).into_iter().chain(generic) {
        let (path, mut kept) = (format!("macros/{}{}.sql", file.folders, file.stem), Vec::new());
        let blocks = syntax::blocks(file.text, &["macro", "test", "materialization"]).unwrap_or_else(|(line, why)| {
            report.leave_out(file.path, format!("line {line}: {why}"));
            Vec::new()
        });
        for block in blocks {
            let name = file.text[block.name.clone()].to_owned();
            if block.kind == "materialization" || OVERRIDES.contains(&name.as_str()) {
                report.leave_out(
                    file.path,
                    format!("`{name}` changes how dbt itself works, and Nightshift has no such hook"),
                );
                continue;
            }
            let within = |range: &Range<usize>| range.start - block.whole.start..range.end - block.whole.start;
            let lead = if block.kind == "test" { "test_" } else { "" };
            let edits = [
                (&block.words[0], "macro".into()),
                (&block.name, format!("{lead}{name}")),
                (&block.words[1], "endmacro".into()),
            ];
            let edits = edits.map(|(range, new)| (within(range), new));
            let (text, mut problems) = (
                unqualified(&syntax::edited(&file.text[block.whole.clone()], edits.into()), &dbt.name),
                Problems::default(),
            );
            if text.contains("target.name") {
                report.differs(file.path, TARGET_DIFFERS);
            }
            macros.add(&path, &text, &mut problems);
            match problems.iter().next() {
                Some(problem) => report.leave_out(file.path, format!("`{name}`: {}", problem.message)),
                None => kept.push(text),
            }
        }
        files.extend((!kept.is_empty()).then(|| (path, kept.join("\n\n") + "\n")));
    }
    files
}
