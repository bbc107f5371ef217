//! Turns one Redshift statement into a [`Plan`] for PostgreSQL, or refuses it. No I/O.

mod access;
mod alter_table;
mod column;
mod create_table;
pub mod cursor;
mod dml;
mod expression;
mod functions;
pub mod lexer;
mod types;

pub use column::WIDTH_CONSTRAINT;
use cursor::{Cursor, Relation, contains, is_query, quote_all};
use lexer::{Token, print, quote_identifier, quote_literal};

use crate::{
    copy::CopyCommand,
    failure::{Failure, Result},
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
        sql: String,
        command: &'static str,
    },
    Copy(CopyCommand),
}

pub fn plan(sql: &str) -> Result<Plan> {
    let mut tokens = lexer::tokenize(sql)?;
    while tokens.pop_if(|token| token.is(";")).is_some() {}
    if contains(&tokens, ";") {
        return Err(Failure::new("cannot insert multiple commands into a prepared statement"));
    }
    functions::check_leader_only(&tokens)?;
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
        "update" => Plan::Change(dml::update(cursor)?),
        "delete" => Plan::Change(dml::delete(cursor)?),
        "merge" => Plan::Change(dml::merge(cursor)?),
        "copy" => Plan::Copy(CopyCommand::parse(cursor)?),
        "grant" => Plan::Command(access::grant(cursor)?),
        "revoke" => Plan::Command(access::revoke(cursor)?),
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
        "vacuum" => {
            cursor.eat_any(&["full", "sort only", "delete only", "reindex", "recluster"]);
            Plan::Alone { sql: format!("VACUUM {}", optional_relation(cursor)?), command: "VACUUM" }
        }
        "create" if cursor.eat("schema") => {
            let guard = if cursor.eat("if not exists") { "IF NOT EXISTS" } else { "" };
            Plan::Command(format!("CREATE SCHEMA {guard} {}", quote_identifier(cursor.identifier()?)))
        }
        "create" if cursor.eat("table") => create_table::plan(cursor, false)?,
        "create" if cursor.eat_any(&["temp table", "temporary table"]).is_some() => create_table::plan(cursor, true)?,
        "create" if cursor.eat("view") => create_view(cursor, false)?,
        "create" if cursor.eat("or replace view") => create_view(cursor, true)?,
        "create" if access::at_identity(*cursor) => Plan::Command(access::create_identity(cursor)?),
        "alter" if cursor.eat("table") => alter_table::plan(cursor)?,
        "alter" if cursor.eat("group") => Plan::Command(access::alter_group(cursor)?),
        "drop" if access::at_identity(*cursor) => Plan::Command(access::drop_identity(cursor)?),
        "drop" if let Some(kind) = cursor.eat_any(&["table", "view", "schema"]) => {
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

fn create_view(cursor: &mut Cursor, replace: bool) -> Result<Plan> {
    let view = cursor.relation()?;
    let columns = if cursor.at_group() { format!("({})", quote_all(&cursor.columns()?)) } else { String::new() };
    cursor.expect("as")?;
    let mut query = expression::translate_query(cursor.until("with no schema binding"))?;
    let sql = if cursor.eat("with no schema binding") {
        if !columns.is_empty() {
            query = format!("SELECT * FROM ({query}) AS renamed {columns}");
        }
        let schema = Some(view.schema.clone().unwrap_or_else(|| "public".into()));
        let qualified = Relation { schema, name: view.name.clone() };
        let (name, query) = (qualified.literal(), quote_literal(&query));
        format!("SELECT redshift.create_late_view({name}, {query}, {replace})")
    } else {
        let verb = if replace { "CREATE OR REPLACE" } else { "CREATE" };
        format!("{verb} VIEW {view} {columns} AS {query}")
    };
    Ok(Plan::Reshape { sql, name: view.name })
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
        "search_path" => Ok(format!("SET {scope} search_path TO {value}, redshift, pg_catalog")),
        "query_group" => Ok(format!("SET {scope} redshift.query_group TO {value}")),
        _ => Err(Failure::unknown(format!("the setting \"{setting}\""))),
    }
}
