//! Turns one Redshift statement into a [`Plan`] for PostgreSQL, or refuses it. No I/O.

mod access;
mod alter_table;
mod column;
mod create_table;
pub mod cursor;
mod keys;
pub mod lexer;
mod schema;
mod syntax;
mod translate;
pub mod types;
mod view;

pub use column::WIDTH_CONSTRAINT;
use cursor::{Cursor, contains, is_query};
use lexer::{Case, Kind, Token, print, quote_identifier, quote_literal};
pub use translate::{Catalogue, Translator};
pub use view::{LateView, ViewText};

use crate::{
    copy::CopyCommand,
    failure::{Failure, Result},
    unload::UnloadCommand,
};

pub enum Plan {
    /// Returns rows.
    Query(String),
    /// Reports how many rows it changed.
    Change(String),
    Command(String),
    /// Gives a name new columns, which late-binding views that read it must follow.
    Reshape {
        sql: String,
        name: String,
    },
    /// Its query is translated apart, since its tables need not exist.
    LateView(LateView),
    /// Commits the transaction that it is in.
    Truncate(String),
    /// Cannot run inside a transaction.
    Alone {
        sqls: Vec<String>,
        command: &'static str,
    },
    Copy(CopyCommand),
    Unload(UnloadCommand),
    /// Holds for the rest of the request.
    SetCase(Case),
}

/// The tokens of one statement.
pub fn read(sql: &str, case: Case) -> Result<Vec<Token>> {
    let mut tokens = lexer::tokenize(sql, case)?;
    while tokens.pop_if(|token| token.is(";")).is_some() {}
    if contains(&tokens, ";") {
        return Err(Failure::new("cannot insert multiple commands into a prepared statement"));
    }
    Ok(tokens)
}

/// A WITH clause may also lead a change.
fn is_change(tokens: &[Token]) -> bool {
    let verbs = ["select", "insert", "update", "delete", "merge"];
    let leading = tokens.iter().take(if Cursor(tokens).at("with") { usize::MAX } else { 1 });
    leading.into_iter().find(|token| token.is_any(&verbs)).is_some_and(|verb| !verb.is("select"))
}

pub fn only_reads(tokens: &[Token]) -> bool {
    (is_query(tokens) && !is_change(tokens)) || Cursor(tokens).eat_any(&["unload", "explain"]).is_some()
}

pub fn plan(tokens: &[Token], catalogue: &Catalogue) -> Result<Plan> {
    if is_change(tokens) {
        return Translator::new(catalogue).of_change(tokens).map(Plan::Change);
    }
    if is_query(tokens) {
        return Translator::new(catalogue).of_query(tokens).map(Plan::Query);
    }
    let mut cursor = Cursor(tokens);
    let plan = statement(&mut cursor, catalogue)?;
    cursor.expect_end()?;
    Ok(plan)
}

fn statement(cursor: &mut Cursor, catalogue: &Catalogue) -> Result<Plan> {
    let start = *cursor;
    Ok(match cursor.identifier()? {
        "copy" => Plan::Copy(CopyCommand::parse(cursor)?),
        "unload" => Plan::Unload(UnloadCommand::parse(cursor, catalogue)?),
        "grant" => Plan::Command(access::grant(cursor)?),
        "revoke" => Plan::Command(access::revoke(cursor)?),
        "set" if cursor.eat("enable_case_sensitive_identifier") => {
            cursor.expect_any(&["to", "="])?;
            let is_on = matches!(cursor.expect_any(&["true", "on", "false", "off"])?, "true" | "on");
            Plan::SetCase(if is_on { Case::Kept } else { Case::Folded })
        }
        "set" => Plan::Command(set(cursor)?),
        "comment" => Plan::Command(comment(cursor)?),
        "explain" => Plan::Query(format!("EXPLAIN {}", Translator::new(catalogue).of_query(cursor.rest())?)),
        "lock" => {
            cursor.eat("table");
            Plan::Command(format!("LOCK {}", cursor.relations()?))
        }
        "truncate" => {
            cursor.eat("table");
            Plan::Truncate(format!("TRUNCATE {}", cursor.relation()?))
        }
        "analyze" => {
            let sql = format!("ANALYZE {}", optional_relation(cursor)?);
            cursor.eat_any(&["predicate columns", "all columns"]);
            Plan::Command(sql)
        }
        "vacuum" => vacuum(cursor)?,
        "refresh" if cursor.eat("materialized view") => view::refresh(cursor)?,
        "create" if cursor.eat("schema") => Plan::Command(schema::create(cursor)?),
        "create" if cursor.eat("external schema") => Plan::Command(schema::create_external(cursor)?),
        "create" if cursor.eat("materialized view") => view::create_materialized(cursor, catalogue)?,
        "create" if cursor.eat("table") => create_table::plan(cursor, catalogue, false)?,
        "create" if cursor.eat_any(&["temp table", "temporary table"]).is_some() => {
            create_table::plan(cursor, catalogue, true)?
        }
        "create" if cursor.eat("view") => view::create(cursor, catalogue, false)?,
        "create" if cursor.eat("or replace view") => view::create(cursor, catalogue, true)?,
        "create" if access::at_identity(*cursor) => Plan::Command(access::create_identity(cursor)?),
        "alter" if cursor.eat("table") => alter_table::plan(cursor)?,
        "alter" if cursor.eat("group") => Plan::Command(access::alter_group(cursor)?),
        "drop" if access::at_identity(*cursor) => Plan::Command(access::drop_identity(cursor)?),
        "drop" if let Some(kind) = cursor.eat_any(&["table", "view", "materialized view", "schema"]) => {
            let guard = if cursor.eat("if exists") { "IF EXISTS" } else { "" };
            let names = cursor.relations()?;
            let behaviour = cursor.eat_any(&["cascade", "restrict"]).unwrap_or_default();
            Plan::Command(format!("DROP {kind} {guard} {names} {behaviour}"))
        }
        _ => {
            let words = start.0.iter().take(2).take_while(|token| matches!(token.kind, Kind::Word(_)));
            let opening = print(&start.0[..words.count()]).to_uppercase();
            return Err(Failure::unknown(format!("the statement \"{opening}\"")));
        }
    })
}

fn optional_relation(cursor: &mut Cursor) -> Result<String> {
    Ok(if cursor.is_done() { String::new() } else { cursor.relation()?.to_string() })
}

fn vacuum(cursor: &mut Cursor) -> Result<Plan> {
    let kind = cursor.eat_any(&["full", "sort only", "delete only", "reindex", "recluster"]);
    let table = optional_relation(cursor)?;
    let mut sqls = vec![format!("VACUUM {table}")];
    if kind != Some("delete only") {
        let table = if table.is_empty() { "NULL".into() } else { quote_literal(&table) };
        sqls.push(format!("SELECT redshift.mark_all_sorted({table})"));
    }
    Ok(Plan::Alone { sqls, command: "VACUUM" })
}

fn comment(cursor: &mut Cursor) -> Result<String> {
    cursor.expect("on")?;
    let kind = cursor.expect_any(&["table", "view", "column", "schema"])?;
    let mut object = cursor.relation()?.to_string();
    if cursor.eat(".") {
        object = format!("{object}.{}", quote_identifier(cursor.identifier()?));
    }
    cursor.expect("is")?;
    let text = if cursor.eat("null") { "NULL".into() } else { quote_literal(cursor.text()?) };
    Ok(format!("COMMENT ON {kind} {object} IS {text}"))
}

fn set(cursor: &mut Cursor) -> Result<String> {
    let scope = cursor.eat_any(&["session", "local"]).unwrap_or_default();
    let setting = cursor.identifier()?;
    cursor.expect_any(&["to", "="])?;
    let value = print(cursor.rest());
    match setting {
        "statement_timeout" | "timezone" => Ok(format!("SET {scope} {setting} TO {value}")),
        "extra_float_digits" => match value.replace([' ', '\''], "").parse::<i8>() {
            Ok(digits @ -15..=2) => Ok(format!("SET {scope} extra_float_digits TO {digits}")),
            _ => {
                Err(Failure::new(format!("{value} is outside the valid range for parameter \"{setting}\" (-15 .. 2)")))
            }
        },
        "search_path" => Ok(format!("SET {scope} search_path TO {value}, redshift, pg_catalog")),
        "query_group" => Ok(format!("SET {scope} redshift.query_group TO {value}")),
        _ => Err(Failure::unknown(format!("the setting \"{setting}\""))),
    }
}
