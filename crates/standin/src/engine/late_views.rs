//! Translates a late-binding view's query when the view is made, and again whenever one of its tables changes.

use tokio_postgres::{Client, types::Type};

use super::columns;
use crate::failure::Result;
use crate::sql::lexer::Case;
use crate::sql::{self, Catalogue, LateView, Translator};

const MAX_DEPTH: usize = 32;

/// While a table is missing, the result is a query that fails for the lack of it. Must run in a transaction.
async fn translate(client: &Client, query: &str) -> Result<String> {
    let (tokens, mut catalogue) = (sql::read(query, Case::Kept)?, Catalogue::default());
    loop {
        let mut failure = match Translator::new(&catalogue).for_late_view().of_query(&tokens) {
            Ok(sql) => return Ok(sql),
            Err(failure) => failure.without_place(),
        };
        let Some(table) = failure.needed.take() else { return Err(failure) };
        let Some(columns) = columns::without_lock(client, &table).await? else {
            return Ok(format!("SELECT * FROM {table}"));
        };
        catalogue.note(*table, Some(columns));
    }
}

pub async fn create(client: &Client, LateView { view, query, replace }: &LateView) -> Result<()> {
    let (name, translated) = (view.to_string(), translate(client, query).await?);
    let arguments: [(&(dyn tokio_postgres::types::ToSql + Sync), _); 4] =
        [(&name, Type::TEXT), (query, Type::TEXT), (&translated, Type::TEXT), (replace, Type::BOOL)];
    client.query_typed("SELECT redshift.create_late_view($1, $2, $3, $4)", &arguments).await?;
    Ok(())
}

/// Each view changes in a transaction of its own. Holding one while waiting for the view above it
/// would deadlock with a reader, who locks them in the opposite order.
pub async fn rebind(client: &Client, mut changed: Vec<String>) -> Result<()> {
    for _ in 0..MAX_DEPTH {
        if changed.is_empty() {
            break;
        }
        let find = "SELECT view_id, redshift.late_source(view_id), redshift.late_query(view_id) FROM redshift.late_views_mentioning($1)";
        let views = client.query_typed(find, &[(&changed, Type::TEXT_ARRAY)]).await?;
        changed.clear();
        for view in views {
            client.batch_execute("BEGIN").await?;
            // A view that is broken or busy stays as it is.
            changed
                .extend(rebind_one(client, view.try_get(0)?, view.try_get(1)?, view.try_get(2)?).await.ok().flatten());
            client.batch_execute("COMMIT").await?;
        }
    }
    Ok(())
}

/// Returns the view's name if it has changed. One that release 1 made has no source, and keeps its translation.
async fn rebind_one(client: &Client, id: u32, source: Option<&str>, old: Option<&str>) -> Result<Option<String>> {
    let new = match source {
        Some(source) => Some(translate(client, source).await?),
        None => None,
    };
    let (sql, new) = ("SELECT redshift.rebind_view($1, $2, $3)", new.as_deref().or(old));
    Ok(client.query_typed_one(sql, &[(&id, Type::OID), (&old, Type::TEXT), (&new, Type::TEXT)]).await?.try_get(0)?)
}
