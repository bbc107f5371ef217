//! ALTER TABLE, which in Redshift takes one action a statement.

use super::{
    Plan,
    column::{Column, column_name},
    cursor::{Cursor, Relation},
    keys::Key,
    lexer::{quote_identifier, quote_literal},
    types::Type,
};
use crate::failure::{Failure, Result};

pub fn plan(cursor: &mut Cursor) -> Result<Plan> {
    let table = cursor.relation()?;
    if cursor.eat("rename to") {
        let name = cursor.identifier()?.to_owned();
        let sql = format!(
            "SELECT redshift.strand_materialized_views({}); ALTER TABLE {table} RENAME TO {}",
            table.literal(),
            quote_identifier(&name)
        );
        return Ok(Plan::Reshape { sql, name });
    }
    let mut ahead = *cursor;
    if ahead.eat("add")
        && let Some(key) = Key::parse(&mut ahead)?
    {
        *cursor = ahead;
        return Ok(Plan::Command(key.add_to(&table)));
    }
    if cursor.eat("owner to") {
        let owner = quote_literal(cursor.identifier()?);
        return Ok(Plan::Command(format!("SELECT redshift_private.change_owner({}, {owner})", table.literal())));
    }
    let action = cursor
        .eat_any(&["add", "drop", "rename", "alter"])
        .filter(|_| cursor.eat_any(&["constraint", "diststyle", "distkey", "sortkey", "compound"]).is_none())
        .ok_or_else(|| Failure::unknown("this form of ALTER TABLE"))?;
    cursor.eat("column");
    let sql = match action {
        "add" => format!("ALTER TABLE {table} ADD COLUMN {}", added_column(cursor)?),
        "drop" => {
            let column = quote_literal(cursor.identifier()?);
            let cascade = cursor.eat_any(&["cascade", "restrict"]) == Some("cascade");
            format!("SELECT redshift.drop_column({}, {column}, {cascade})", table.literal())
        }
        "rename" => {
            let old = quote_identifier(cursor.identifier()?);
            cursor.expect("to")?;
            let new = quote_identifier(column_name(cursor)?);
            format!("ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
        }
        _ => return resize(cursor, &table),
    };
    Ok(Plan::Reshape { sql, name: table.name })
}

fn added_column(cursor: &mut Cursor) -> Result<String> {
    if cursor.at("if not exists") {
        return Err(Failure::not_in_redshift("ADD COLUMN IF NOT EXISTS"));
    }
    let column = Column::parse(cursor)?;
    if column.is_distkey || column.is_sortkey || !column.keys.is_empty() {
        return Err(Failure::not_in_redshift("adding a key column"));
    }
    if column.not_null && column.default.is_none() {
        return Err(Failure::new("ALTER TABLE ADD COLUMN defined as NOT NULL must have a non-null default expression"));
    }
    Ok(column.to_sql())
}

fn resize(cursor: &mut Cursor, table: &Relation) -> Result<Plan> {
    let column = cursor.identifier()?;
    if cursor.at("encode") {
        return Err(Failure::unknown("ALTER COLUMN ENCODE"));
    }
    if !cursor.eat("type") {
        return Err(Failure::not_in_redshift("this form of ALTER COLUMN"));
    }
    let Type::Varchar(Some(width)) = Type::of_column(cursor)? else {
        return Err(Failure::new(format!(
            "cannot alter column \"{column}\" of relation \"{}\", only a VARCHAR can be resized",
            table.name
        )));
    };
    let (table, column) = (table.literal(), quote_literal(column));
    Ok(Plan::Alone {
        sqls: vec![format!("SELECT redshift.resize_varchar({table}, {column}, {width})")],
        command: "ALTER TABLE ALTER COLUMN",
    })
}
