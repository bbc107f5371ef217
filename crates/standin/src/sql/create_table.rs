//! CREATE TABLE in its three forms: with columns, LIKE another, and AS a query.

use super::{
    Plan,
    column::{Column, column_name, marker},
    cursor::{Cursor, Relation, contains, quote_all, split_commas},
    keys::Key,
    lexer::{Token, quote_literal},
    translate::{Catalogue, Translator},
};
use crate::failure::{Failure, Result};

pub fn plan(cursor: &mut Cursor, catalogue: &Catalogue, temporary: bool) -> Result<Plan> {
    let if_missing = cursor.eat("if not exists");
    let table = cursor.relation()?;
    let create = if temporary { "CREATE TEMP TABLE" } else { "CREATE TABLE" };
    let sql = if contains(cursor.0, "as") {
        if if_missing {
            return Err(Failure::not_in_redshift("CREATE TABLE IF NOT EXISTS with AS"));
        }
        from_query(cursor, catalogue, create, &table)?
    } else {
        let body = cursor.group()?;
        if Cursor(body).at("like") {
            let sql = quote_literal(&format!("{create} {table} ({})", like(body)?));
            format!("SELECT redshift.create_table_like({}, {sql}, {if_missing})", table.literal())
        } else {
            with_columns(body, Layout::parse(cursor)?, create, &table, if_missing)?
        }
    };
    Ok(if temporary { Plan::Command(sql) } else { Plan::Reshape { sql, name: table.name } })
}

fn from_query(cursor: &mut Cursor, catalogue: &Catalogue, create: &str, table: &Relation) -> Result<String> {
    let mut columns = String::new();
    if let Some(mut names) = cursor.eat_group().map(Cursor) {
        columns = format!("({})", quote_all(&names.list(column_name)?));
        names.expect_end()?;
    }
    let layout = Layout::parse(cursor)?;
    cursor.expect("as")?;
    let query = Translator::new(catalogue).of_query(cursor.rest())?;
    let mut sql = format!("{create} {table} {columns} AS {query}; SELECT redshift.adopt_columns({})", table.literal());
    for marker in layout.markers()? {
        sql += &format!("; ALTER TABLE {table} ADD {marker}");
    }
    Ok(sql)
}

fn like(body: &[Token]) -> Result<String> {
    let mut cursor = Cursor(body);
    cursor.expect("like")?;
    let parent = cursor.relation()?;
    let defaults = cursor.eat_any(&["including defaults", "excluding defaults"]).unwrap_or_default();
    cursor.expect_end()?;
    Ok(format!("LIKE {parent} INCLUDING CONSTRAINTS {defaults}"))
}

fn with_columns<'a>(
    body: &'a [Token],
    mut layout: Layout<'a>,
    create: &str,
    table: &Relation,
    if_missing: bool,
) -> Result<String> {
    let mut columns = Vec::new();
    let mut keys = Vec::new();
    for definition in split_commas(body) {
        let mut cursor = Cursor(definition);
        if let Some(key) = Key::parse(&mut cursor)? {
            keys.push(key);
        } else {
            columns.push(Column::parse(&mut cursor)?);
        }
        cursor.expect_end()?;
    }
    if columns.is_empty() {
        return Err(Failure::new("a table must have at least one column"));
    }
    for column in &mut columns {
        layout.distkey.extend(column.is_distkey.then_some(column.name));
        layout.sortkeys.extend(column.is_sortkey.then(|| vec![column.name]));
        keys.append(&mut column.keys);
    }
    let is_placing =
        |name: &&str| layout.distkey.contains(name) || layout.sortkeys.iter().any(|key| key.contains(name));
    if columns.iter().any(|column| column.data_type.is_super() && is_placing(&column.name)) {
        return Err(Failure::refused("a SUPER column cannot be a distribution key or a sort key"));
    }
    let primary_keys: Vec<_> = keys.iter().filter_map(Key::primary_columns).collect();
    if primary_keys.len() > 1 {
        return Err(Failure::new("multiple primary keys are not allowed"));
    }
    for column in &mut columns {
        column.not_null |= primary_keys.iter().any(|key| key.contains(&column.name));
    }
    let mut parts: Vec<_> = columns.iter().map(Column::to_sql).collect();
    parts.extend(keys.iter().filter_map(Key::marker));
    parts.extend(layout.markers()?);
    let parts = parts.join(", ");
    // Foreign keys come last, as one may point at a key of this same table.
    let foreign: Vec<_> =
        keys.iter().filter(|key| matches!(key, Key::Foreign(..))).map(|key| key.add_to(table)).collect();
    if foreign.is_empty() {
        let guard = if if_missing { "IF NOT EXISTS" } else { "" };
        return Ok(format!("{create} {guard} {table} ({parts})"));
    }
    let sql = format!("{create} {table} ({parts}); {}", foreign.join("; "));
    Ok(if if_missing {
        format!("SELECT redshift.unless_exists({}, {})", table.literal(), quote_literal(&sql))
    } else {
        sql
    })
}

/// Distribution and sort order, as often as the statement gave them.
#[derive(Default)]
pub struct Layout<'a> {
    style: Option<&'static str>,
    distkey: Vec<&'a str>,
    sortkeys: Vec<Vec<&'a str>>,
}

impl<'a> Layout<'a> {
    pub fn parse(cursor: &mut Cursor<'a>) -> Result<Self> {
        let mut layout = Self::default();
        cursor.eat_any(&["backup yes", "backup no"]);
        loop {
            if layout.style.is_none() && cursor.eat("diststyle") {
                layout.style = Some(cursor.expect_any(&["auto", "even", "all", "key"])?);
            } else if cursor.eat("distkey") {
                layout.distkey.extend(cursor.columns()?);
            } else if cursor.eat_any(&["sortkey auto", "encode auto"]).is_some() {
                continue;
            } else if cursor.eat_any(&["sortkey", "compound sortkey", "interleaved sortkey"]).is_some() {
                layout.sortkeys.push(cursor.columns()?);
            } else {
                return Ok(layout);
            }
        }
    }

    fn markers(&self) -> Result<Vec<String>> {
        let mut markers = match (self.style, &self.distkey[..]) {
            (None | Some("auto"), []) => Vec::new(),
            (Some("key"), []) => return Err(Failure::new("DISTSTYLE KEY requires a DISTKEY")),
            (Some(style), []) => vec![format!("CONSTRAINT redshift_diststyle_{style} CHECK (true)")],
            (None | Some("key"), [key]) => vec![marker("redshift_diststyle_key", &[key])],
            (_, [_]) => return Err(Failure::new("a DISTKEY requires DISTSTYLE KEY")),
            _ => return Err(Failure::new("a table can have only one DISTKEY column")),
        };
        match &self.sortkeys[..] {
            [] => {}
            [key] => markers.push(marker("redshift_sortkey", key)),
            _ => return Err(Failure::new("a table can have only one SORTKEY")),
        }
        Ok(markers)
    }
}
