//! Ordinary, late-binding and materialized views.

use super::{
    Plan,
    create_table::Layout,
    cursor::{Cursor, Relation, contains, quote_all},
    lexer::{Case, print, quote_literal, split_create_as, tokenize},
    translate::{Catalogue, Translator},
};
use crate::failure::{Failure, Result};

/// A CREATE VIEW up to its query.
struct Head {
    view: Relation,
    columns: String,
    replace: bool,
}

impl Head {
    fn parse(cursor: &mut Cursor, replace: bool) -> Result<Self> {
        let view = cursor.relation()?;
        let columns = if cursor.at_group() { format!("({})", quote_all(&cursor.columns()?)) } else { String::new() };
        cursor.expect("as")?;
        Ok(Self { view, columns, replace })
    }

    fn bound(self, query: &str) -> Plan {
        let Self { view, columns, replace } = self;
        let (head, query) = (quote_literal(&format!("{view} {columns}")), quote_literal(query));
        let sql = if replace {
            format!("SELECT redshift.replace_view({}, {head}, {query})", view.literal())
        } else {
            format!("SELECT redshift.create_view({head}, {query})")
        };
        Plan::Reshape { sql, name: view.name }
    }

    fn late(self, query: String) -> Plan {
        let Self { mut view, columns, replace } = self;
        view.schema.get_or_insert_with(|| "public".into());
        let query = if columns.is_empty() { query } else { format!("SELECT * FROM ({query}) AS renamed {columns}") };
        Plan::LateView(LateView { view, query, replace })
    }
}

pub struct LateView {
    pub view: Relation,
    /// As Redshift's SQL, to be read with [`Case::Kept`].
    pub query: String,
    pub replace: bool,
}

pub fn create(cursor: &mut Cursor, catalogue: &Catalogue, replace: bool) -> Result<Plan> {
    let head = Head::parse(cursor, replace)?;
    let query = cursor.until("with no schema binding");
    if !cursor.eat("with no schema binding") {
        return Ok(head.bound(&Translator::new(catalogue).of_query(query)?));
    }
    // Only here does a refusal have its place in the statement.
    match Translator::new(catalogue).for_late_view().of_query(query) {
        Err(failure) if !failure.needed.as_ref().is_some_and(|table| catalogue.is_missing(table)) => Err(failure),
        _ => Ok(head.late(print(query))),
    }
}

/// A CREATE VIEW whose query is still text, since it may be one that `pg_get_viewdef` handed out.
pub struct ViewText<'a> {
    head: Head,
    pub query: &'a str,
}

impl<'a> ViewText<'a> {
    pub fn find(sql: &'a str, case: Case) -> Option<Self> {
        let (head, query) = split_create_as(sql).filter(|_| !sql.contains('\0'))?;
        let tokens = tokenize(head, case).ok()?;
        let mut cursor = Cursor(&tokens);
        let verb = cursor.eat_any(&["create view", "create or replace view"])?;
        let head = Head::parse(&mut cursor, verb != "create view").ok()?;
        Some(Self { head, query: query.trim_ascii().trim_end_matches(';') })
    }

    pub fn untranslated(self) -> Plan {
        self.head.bound(self.query)
    }
}

pub fn create_materialized(cursor: &mut Cursor, catalogue: &Catalogue) -> Result<Plan> {
    let view = cursor.relation()?;
    Layout::parse(cursor)?;
    if cursor.eat_any(&["auto refresh yes", "auto refresh no"]) == Some("auto refresh yes") {
        return Err(Failure::unknown("AUTO REFRESH YES"));
    }
    cursor.expect("as")?;
    let query = cursor.rest();
    if let Some(clause) = ["order by", "limit", "offset"].iter().find(|clause| contains(query, clause)) {
        return Err(Failure::not_in_redshift(format!("{} in a materialized view", clause.to_uppercase())));
    }
    let sql = format!("CREATE MATERIALIZED VIEW {view} AS {}", Translator::new(catalogue).of_query(query)?);
    Ok(Plan::Reshape { sql, name: view.name })
}

pub fn refresh(cursor: &mut Cursor) -> Result<Plan> {
    let view = cursor.relation()?;
    Ok(Plan::Command(format!(
        "SELECT redshift.require_refreshable({}); REFRESH MATERIALIZED VIEW {view}",
        view.literal()
    )))
}
