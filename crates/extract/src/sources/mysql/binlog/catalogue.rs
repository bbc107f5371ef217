//! What the server says of its binlog and of the watched tables.

use std::collections::BTreeMap;

use nightshift_core::changes::health::Held;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::source::writers::Transactions;
use nightshift_core::stored::fingerprint;

use super::place::Place;
use super::rows::Target;
use super::values::Spelling;
use crate::changes::Watched;
use crate::database::Database;
use crate::database::dialect::{Dialect, fill};
use crate::database::record::{Record, only, unreadable};
use crate::sources::mysql::replica::Replication;
use crate::sources::mysql::{Mysql, SQL};

const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format', 'binlog_row_metadata', \
    'log_slave_updates', 'log_replica_updates', 'server_id', 'server_uuid', 'binlog_expire_logs_seconds', 'lower_case_table_names', 'wsrep_on')";
const RDS_RETENTION: &str = "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'";

pub struct Server {
    pub identity: String,
    pub ignores_case: bool,
    pub end: Place,
    /// Each file and its size.
    files: Vec<(String, u64)>,
    kept_seconds: Option<i64>,
}

impl Mysql {
    async fn optional(&mut self, sql: &str) -> Result<Option<Vec<Record>>> {
        match self.query(sql).await {
            Err(failure) if failure.kind == Kind::Source => Ok(None),
            records => records.map(Some),
        }
    }

    /// Fixes the end. The inner error is why the binlog cannot be followed.
    pub(super) async fn binlog(&mut self) -> Result<Result<Server, String>> {
        let variables: BTreeMap<_, _> =
            self.query(VARIABLES).await?.iter().map(|found| (found.text(0), found.text(1))).collect();
        let variable = |name: &str| variables.get(name).map_or("", String::as_str);
        for (name, wanted) in [("log_bin", "ON"), ("binlog_format", "ROW"), ("binlog_row_metadata", "FULL")] {
            if variable(name) != wanted {
                return Ok(Err(format!("`{name}` has to be {wanted}")));
            }
        }
        let passes_on = [variable("log_slave_updates"), variable("log_replica_updates")].contains(&"ON");
        if !passes_on {
            match self.replication().await? {
                Replication::None if variable("wsrep_on") != "ON" => {}
                Replication::Unseen => {
                    return Ok(Err("the source user lacks REPLICATION CLIENT, or on MariaDB REPLICA MONITOR".into()));
                }
                _ => return Ok(Err("the source is a replica, so `log_slave_updates` has to be ON".into())),
            }
        }
        // MySQL 8.4 has only the second.
        let status = match self.optional("SHOW MASTER STATUS").await? {
            None => self.optional("SHOW BINARY LOG STATUS").await?,
            status => status,
        };
        let Some(status) = status.map(only).transpose()? else {
            return Ok(Err("the source user lacks REPLICATION CLIENT".into()));
        };
        // They go by a session's default database, so any table's TRUNCATE may be left out.
        if !status.text(2).is_empty() || !status.text(3).is_empty() {
            return Ok(Err("`binlog_do_db` and `binlog_ignore_db` have to be unset".into()));
        }
        let files = self.query("SHOW BINARY LOGS").await?;
        let of_rds = self.optional(RDS_RETENTION).await?.and_then(|mut rows| rows.pop());
        let kept_seconds = match of_rds {
            Some(hours) => Some(hours.number::<i64>(0).unwrap_or(0).saturating_mul(3600)),
            None => variable("binlog_expire_logs_seconds").parse().ok().filter(|seconds| *seconds > 0),
        };
        Ok(Ok(Server {
            identity: [variable("server_id"), variable("server_uuid")].join(" "),
            ignores_case: variable("lower_case_table_names") != "0",
            end: Place { file: status.text(0), offset: status.number(1).ok_or_else(unreadable)?, born: None },
            files: files
                .iter()
                .map(|file| Some((file.text(0), file.number(1)?)))
                .collect::<Option<_>>()
                .ok_or_else(unreadable)?,
            kept_seconds,
        }))
    }

    /// Commits that may be in the binlog before `end`, and that no query sees yet.
    pub(super) async fn committing(&mut self, end: &Place) -> Result<Transactions> {
        if self.is_mariadb {
            self.query("START TRANSACTION WITH CONSISTENT SNAPSHOT").await?;
            let status = self.query("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'").await?;
            self.query("COMMIT").await?;
            let [file, offset] = status.as_slice() else { return Err(unreadable()) };
            let visible = Place { file: file.text(1), offset: offset.number(1).ok_or_else(unreadable)?, born: None };
            return Ok((!visible.reaches(end)).then(|| "commit".to_owned()).into_iter().collect());
        }
        // A transaction has its GTID, or is counted for want of one, from when it is logged until it is visible.
        let count = only(self.query("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'").await?)?;
        let owned = only(self.query("SELECT @@GLOBAL.gtid_owned").await?)?.text(0);
        let owned = owned.split([':', ',']).filter(|part| part.contains('#')).map(str::to_owned);
        Ok(owned.chain((count.text(1) != "0").then(|| "anonymous".to_owned())).collect())
    }

    /// A table, and its signature or else why the binlog cannot serve it.
    pub(super) async fn target(&mut self, watched: &Watched) -> Result<(Target, Result<String, String>)> {
        let (schema, name) = (watched.relation.schema.clone().unwrap_or_default(), watched.relation.name.clone());
        let [own_schema, own_name] = [&schema, &name].map(|part| SQL.text(part));
        let columns = self.query(&fill(include_str!("../columns.sql"), &[&own_schema, &own_name])).await?;
        let mut key = Vec::new();
        let mut obstacle = self.cascades(watched).await?;
        for column in &watched.key {
            let (name, charset) = (
                &column.source.name,
                columns.iter().find(|own| own.text(0) == column.source.name).and_then(|own| own.get(7)),
            );
            match Spelling::of(column, charset).filter(|_| !column.source.is_virtual) {
                Some(spelling) => key.push((name.clone(), spelling)),
                None => {
                    obstacle = Some(
                        format!(
                            "the log cannot give its key column `{name}`, which is {} {}",
                            column.source.native,
                            charset.unwrap_or_default()
                        )
                        .trim()
                        .to_owned(),
                    )
                }
            }
        }
        let signature = fingerprint(&(&watched.definition, Vec::from_iter(columns.iter().map(|column| &column.0))));
        Ok((Target { schema, name, key: obstacle.is_none().then_some(key) }, obstacle.map_or(Ok(signature), Err)))
    }

    /// InnoDB changes a child's rows without logging them. A plain reader sees a foreign key's rules only in the definition.
    async fn cascades(&mut self, watched: &Watched) -> Result<Option<String>> {
        let Some(definition) = self.optional(&format!("SHOW CREATE TABLE {}", SQL.relation(&watched.relation))).await?
        else {
            return Ok(Some(
                "the source user needs SELECT on all of it, to see whether a foreign key cascades to it".into(),
            ));
        };
        let cascades = |line: &str| {
            line.contains(" FOREIGN KEY ")
                && [" CASCADE", " SET NULL", " SET DEFAULT"].iter().any(|rule| line.contains(rule))
        };
        let may_cascade = definition.iter().any(|row| row.text(1).lines().any(cascades));
        Ok(may_cascade.then(|| "a foreign key cascades to it, and the log would not show that".into()))
    }
}

impl Server {
    pub fn has(&self, place: &Place) -> bool {
        let is_within = self.files.iter().any(|(file, size)| *file == place.file && place.offset <= *size);
        is_within && self.end.reaches(place) && u32::try_from(place.offset).is_ok()
    }

    pub fn held(&self, read: Option<&Place>) -> Held {
        let unread = read.map_or(0, |read| {
            let sizes = self.files.iter().skip_while(|(file, _)| *file != read.file).map(|(_, size)| size);
            sizes.sum::<u64>().saturating_sub(read.offset)
        });
        Held { bytes: unread, is_kept_by_slot: false, room_bytes: None, kept_seconds: self.kept_seconds }
    }
}
