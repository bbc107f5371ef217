//! Asks the warehouse what a table is, who may read it and what hangs on it.

use std::collections::BTreeMap;

use super::table::ExistingColumn;
use super::{Row, text};
use crate::name::{TableName, literal};

const PRIVILEGES: [&str; 8] = ["SELECT", "INSERT", "UPDATE", "DELETE", "REFERENCES", "DROP", "ALTER", "TRUNCATE"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Existing {
    pub is_view: bool,
    pub columns: Vec<ExistingColumn>,
    /// Ordinary and materialized views, which would stay with the old table after a swap.
    pub bound_views: Vec<String>,
    /// Grants were made on it, but the warehouse user is shown none, and so cannot copy them.
    pub has_unseen_grants: bool,
    /// The privileges of each grantee, as GRANT spells the part after TO.
    grants: BTreeMap<String, Vec<&'static str>>,
}

pub fn columns_query(table: &TableName) -> String {
    format!(
        "SELECT column_name, data_type, character_maximum_length, numeric_precision, numeric_scale FROM svv_columns \
         WHERE table_schema = {} AND table_name = {} ORDER BY ordinal_position",
        literal(&table.schema),
        literal(&table.name)
    )
}

pub fn columns(rows: &[Row]) -> Vec<ExistingColumn> {
    let column = |row: &Row| {
        let type_sql = match (text(row, 1), text(row, 2)) {
            ("numeric", _) if !text(row, 3).is_empty() => format!("numeric({},{})", text(row, 3), text(row, 4)),
            ("binary varying", "") => "varbyte".to_owned(),
            (base, "") => base.to_owned(),
            (base, width) => format!("{base}({width})"),
        };
        Some(ExistingColumn { name: text(row, 0).parse().ok()?, type_sql })
    };
    rows.iter().filter_map(column).collect()
}

impl Existing {
    /// One query each, as Redshift cannot join its leader-only catalogues with the others.
    pub fn queries(table: &TableName) -> Vec<String> {
        let (schema, name) = (literal(&table.schema), literal(&table.name));
        let relation = "pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace";
        let is_table = format!("n.nspname = {schema} AND c.relname = {name}");
        vec![
            format!(
                "SELECT CASE WHEN c.relkind = 'v' THEN 'view' ELSE 'table' END AS kind, \
                 CASE WHEN c.relacl IS NULL THEN 'never' ELSE 'granted' END AS grants FROM {relation} WHERE {is_table}"
            ),
            columns_query(table),
            format!(
                "SELECT DISTINCT vn.nspname, v.relname FROM {relation} JOIN pg_catalog.pg_depend AS d ON d.refobjid = c.oid \
                 JOIN pg_catalog.pg_rewrite AS r ON r.oid = d.objid JOIN pg_catalog.pg_class AS v ON v.oid = r.ev_class \
                 JOIN pg_catalog.pg_namespace AS vn ON vn.oid = v.relnamespace WHERE {is_table} AND v.oid <> c.oid ORDER BY 1, 2"
            ),
            format!(
                "SELECT privilege_type, identity_type, identity_name, admin_option FROM svv_relation_privileges \
                 WHERE namespace_name = {schema} AND relation_name = {name} ORDER BY 1"
            ),
        ]
    }

    /// Reads the answers to [`Existing::queries`]. Nothing if there is no such table or view.
    pub fn from_answers(answers: &[Vec<Row>]) -> Option<Self> {
        let [kind, column_rows, views, privileges] = answers else { return None };
        let mut grants: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for row in privileges {
            let name = format!("\"{}\"", text(row, 2).replace('"', "\"\""));
            let grantee = match (text(row, 1), text(row, 3)) {
                ("public", _) => "PUBLIC".to_owned(),
                ("group", _) => format!("GROUP {name}"),
                ("role", _) => format!("ROLE {name}"),
                (_, "true") => format!("{name} WITH GRANT OPTION"),
                _ => name,
            };
            if let Some(privilege) = PRIVILEGES.into_iter().find(|known| *known == text(row, 0)) {
                grants.entry(grantee).or_default().push(privilege);
            }
        }
        Some(Self {
            is_view: text(kind.first()?, 0) == "view",
            columns: columns(column_rows),
            bound_views: views.iter().map(|row| format!("{}.{}", text(row, 0), text(row, 1))).collect(),
            has_unseen_grants: text(kind.first()?, 1) == "granted" && grants.is_empty(),
            grants,
        })
    }

    /// Gives `table` the grants that this one has.
    pub fn regrant(&self, table: &TableName) -> Vec<String> {
        self.grants
            .iter()
            .map(|(grantee, privileges)| format!("GRANT {} ON {} TO {grantee}", privileges.join(", "), table.sql()))
            .collect()
    }
}
