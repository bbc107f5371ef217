//! Brings the columns of late-binding views up to date after their tables change.

use tokio_postgres::{Client, Error, types::Type};

const MAX_DEPTH: usize = 32;

/// Each view changes in a transaction of its own. Holding one while waiting for the view above it
/// would deadlock with a reader, who locks them in the opposite order.
pub async fn rebind(client: &Client, mut changed: Vec<String>) -> Result<(), Error> {
    for _ in 0..MAX_DEPTH {
        if changed.is_empty() {
            break;
        }
        let find = "SELECT view_id, query FROM redshift.late_views_mentioning($1)";
        let views = client.query_typed(find, &[(&changed, Type::TEXT_ARRAY)]).await?;
        changed.clear();
        for view in views {
            let (id, query): (u32, &str) = (view.try_get(0)?, view.try_get(1)?);
            let sql = "SELECT redshift.rebind_view($1, $2)";
            // A view that is broken or busy stays as it is.
            if let Ok(row) = client.query_typed_one(sql, &[(&id, Type::OID), (&query, Type::TEXT)]).await {
                changed.extend(row.try_get::<_, Option<String>>(0)?);
            }
        }
    }
    Ok(())
}
