//! The SQL that a database's owner runs, to let its binlog be read and to end that.

use crate::database::dialect::Dialect;
use crate::sources::mysql::SQL;

/// Only MariaDB has the third, without which nothing shows whether it is a replica.
const PRIVILEGES: &str = "REPLICATION SLAVE, REPLICATION CLIENT /*M!100509 , REPLICA MONITOR */ ON *.*";

/// A user's host may follow an `@`.
fn account(user: &str) -> String {
    let (name, host) = user.rsplit_once('@').unwrap_or((user, "%"));
    format!("{}@{}", SQL.name(name), SQL.name(host))
}

pub fn set_up(user: Option<&str>) -> String {
    let grant = match user {
        Some(user) => format!("GRANT {PRIVILEGES} TO {};", account(user)),
        None => format!("-- Also give the source user {PRIVILEGES}"),
    };
    format!(
        "{grant}\n\
         -- The server needs log_bin, which takes a restart, and has to keep its binlog for some days.\n\
         -- On RDS, set the two below in the parameter group, and CALL mysql.rds_set_configuration('binlog retention hours', 168).\n\
         -- Elsewhere, put them in the server's configuration too, so that they outlast a restart.\n\
         SET GLOBAL binlog_format = 'ROW';\n\
         SET GLOBAL binlog_row_metadata = 'FULL';"
    )
}

pub fn tear_down(user: Option<&str>) -> String {
    let revoke = user.map_or_else(
        || format!("-- Take {PRIVILEGES} from the source user"),
        |user| format!("REVOKE {PRIVILEGES} FROM {};", account(user)),
    );
    format!("-- The server keeps nothing for this reader. Its settings stay, as others may need them.\n{revoke}")
}
