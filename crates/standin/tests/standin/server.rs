//! Starting the server and installing into it.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use futures_util::future::join_all;
use nightshift_standin::{create_database, free_port, postgres::Server};

use crate::harness::{connect, postgres_url, query};

/// Removes the server even when an assertion fails.
struct Cleanup<'a>(&'a Path);

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        Server::at(self.0).destroy().unwrap();
    }
}

#[tokio::test]
async fn data_and_installed_files_survive_a_restart() {
    let private = tempfile::tempdir().unwrap();
    fs::set_permissions(private.path(), fs::Permissions::from_mode(0o700)).unwrap();
    let dir = private.path().join("a server");
    let cleanup = Cleanup(&dir);
    let port = free_port().unwrap();
    let url = format!("postgres://postgres:pw@127.0.0.1:{port}/postgres");

    Server::at(&dir).install_file("key", b"private").unwrap();
    let error = Server::start(&dir, port, "pw", &[("no_such_setting", "1")]).unwrap_err();
    assert!(error.to_string().contains("no_such_setting"), "{error}");

    let server = Server::start(&dir, port, "pw", &[("cluster_name", "it's mine")]).unwrap();
    assert!(Server::at(&dir).is_running());
    assert!(tokio_postgres::connect(&url.replace(":pw@", ":no@"), tokio_postgres::NoTls).await.is_err());
    query(&connect(&url).await, "CREATE TABLE t AS SELECT current_setting('cluster_name')").await;
    server.stop().unwrap();

    // A live process that is not the server.
    server.install_file("postmaster.pid", format!("{}\n", std::process::id()).as_bytes()).unwrap();
    assert!(!server.is_running());
    server.stop().unwrap();

    Server::start(&dir, port, "pw", &[]).unwrap();
    assert_eq!(query(&connect(&url).await, "SELECT *, pg_read_file('key') FROM t").await, "it's mine|private");
    let cluster = dir.join("cluster").canonicalize().unwrap();
    drop(cleanup);
    assert!(!cluster.exists() && !dir.exists());
}

#[tokio::test]
async fn a_database_can_be_created_concurrently_and_upgraded() {
    let url = postgres_url("postgres");
    for created in join_all((0..4).map(|_| create_database(&url, "shared"))).await {
        created.unwrap();
    }
    let client = connect(&postgres_url("shared")).await;
    query(&client, "COMMENT ON SCHEMA redshift IS 'older'; DROP FUNCTION getdate").await;
    create_database(&url, "shared").await.unwrap();
    assert_eq!(query(&client, "SELECT getdate() IS NOT NULL").await, "t");
}
