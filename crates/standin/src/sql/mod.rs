//! Turns one Redshift statement into a [`Plan`] for PostgreSQL, or refuses it. No I/O.

mod access;
mod alter_table;
mod catalogue;
mod column;
mod create_table;
pub mod cursor;
mod dml;
mod expression;
mod functions;
mod keys;
pub mod lexer;
mod schema;
mod types;
mod view;

pub use column::WIDTH_CONSTRAINT;
use cursor::{Cursor, contains, is_query};
use lexer::{Case, Token, print, quote_identifier, quote_literal};
pub use view::ViewText;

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

pub fn plan(sql: &str, case: Case) -> Result<Plan> {
    let mut tokens = lexer::tokenize(sql, case)?;
    while tokens.pop_if(|token| token.is(";")).is_some() {}
    if contains(&tokens, ";") {
        return Err(Failure::new("cannot insert multiple commands into a prepared statement"));
    }
    catalogue::check_leader_only(&tokens)?;
    let mut cursor = Cursor(&tokens);
    let plan = statement(&mut cursor)?;
    cursor.expect_end()?;
    Ok(plan)
}

fn statement(cursor: &mut Cursor) -> Result<Plan> {
    let start = *cursor;
    if is_query(cursor.0) {
        return dml::query_or_change(cursor);
    }
    Ok(match cursor.identifier()? {
        "insert" => Plan::Change(dml::insert(cursor)?),
        "update" => dml::update(cursor, "")?,
        "delete" => dml::delete(cursor, "")?,
        "merge" => dml::merge(cursor)?,
        "copy" => Plan::Copy(CopyCommand::parse(cursor)?),
        "unload" => Plan::Unload(UnloadCommand::parse(cursor)?),
        "grant" => Plan::Command(access::grant(cursor)?),
        "revoke" => Plan::Command(access::revoke(cursor)?),
        "set" if cursor.eat("enable_case_sensitive_identifier") => {
            cursor.expect_any(&["to", "="])?;
            let is_on = matches!(cursor.expect_any(&["true", "on", "false", "off"])?, "true" | "on");
            Plan::SetCase(if is_on { Case::Kept } else { Case::Folded })
        }
        "set" => Plan::Command(set(cursor)?),
        "comment" => Plan::Command(comment(cursor)?),
        "explain" => Plan::Query(format!("EXPLAIN {}", expression::translate_query(cursor.rest())?)),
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
        "create" if cursor.eat("materialized view") => view::create_materialized(cursor)?,
        "create" if cursor.eat("table") => create_table::plan(cursor, false)?,
        "create" if cursor.eat_any(&["temp table", "temporary table"]).is_some() => create_table::plan(cursor, true)?,
        "create" if cursor.eat("view") => view::create(cursor, false)?,
        "create" if cursor.eat("or replace view") => view::create(cursor, true)?,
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
            let words = start.0.iter().take(2).take_while(|token| matches!(token, Token::Word(_)));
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
