//! The guard "another database": a source's secret may come to name a staging copy.

use serde::{Deserialize, Serialize};

/// What a database keeps through a failover, and under any host name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseId {
    pub name: String,
    /// MySQL has nothing of the kind that a replica shares.
    pub cluster: Option<Cluster>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    pub system_id: String,
    pub major_version: u32,
    /// Outlasts a renaming of the database.
    pub database_oid: String,
}

impl DatabaseId {
    /// How it differs from the database that was loaded, if it is another.
    pub fn difference_from(&self, loaded: &Self) -> Option<String> {
        let clusters = self.cluster.as_ref().zip(loaded.cluster.as_ref());
        let is_renamed = clusters
            .is_some_and(|(new, old)| (&new.system_id, &new.database_oid) == (&old.system_id, &old.database_oid));
        // Every way of upgrading PostgreSQL makes a new cluster.
        let has_moved =
            clusters.is_some_and(|(new, old)| new.system_id != old.system_id && new.major_version <= old.major_version);
        if self.name != loaded.name && !is_renamed {
            return Some(format!(
                "it was loaded from the database `{}`, and the source is now `{}`",
                loaded.name, self.name
            ));
        }
        has_moved.then(|| {
            format!("the database `{}` is now on a server that is no replica of the one it was loaded from", self.name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn database(name: &str, system_id: &str, major_version: u32, database_oid: &str) -> DatabaseId {
        let cluster = Cluster { system_id: system_id.into(), major_version, database_oid: database_oid.into() };
        DatabaseId { name: name.into(), cluster: Some(cluster) }
    }

    #[test]
    fn a_database_stays_itself_when_renamed_restored_or_upgraded() {
        let is_another = |now: DatabaseId| now.difference_from(&database("shop", "1", 15, "100")).is_some();
        assert!(!is_another(database("store", "1", 15, "100")));
        assert!(!is_another(database("shop", "1", 15, "200")));
        assert!(!is_another(database("shop", "2", 16, "200")));
        assert!(!is_another(DatabaseId { name: "shop".into(), cluster: None }));
        assert!(is_another(database("staging", "1", 15, "200")));
        assert!(is_another(database("staging", "2", 16, "100")));
        assert!(is_another(database("shop", "2", 15, "100")));
    }
}
