//! `sslmode` and `sslrootcert`, against servers whose user must come over TLS.

use std::fs;
use std::path::Path;
use std::process::Command;

use nightshift_core::failure::Kind;
use nightshift_core::spec::source::Engine;
use nightshift_extract::{Access, Source, open_log};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::harness::{Db, Table, check_failure, spec};
use crate::mysql_server::MysqlServer;
use crate::postgres_server::PostgresServer;

/// It leads to this machine, but is no loopback address.
const ELSEWHERE: &str = "0.0.0.0";
const RDS_ROOTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/database/rds_roots.pem");

/// Two authorities, and the first one's certificate for `localhost`. The first has the name of an RDS
/// root but a key of its own, so the reason for refusing it shows whether that root is trusted.
const CERTIFICATES: &str = "
    set -e
    new='openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'
    $new -subj /CN=other -keyout other.key -out other.pem
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out ours.key
    openssl crl2pkcs7 -nocrl -certfile \"$0\" | openssl pkcs7 -print_certs |
        sed -n '/^subject=.*us-east-1 Root CA ECC384/,/END/p' | openssl x509 -signkey ours.key -days 2 -out ours.pem
    $new -subj /CN=localhost -keyout server.key -out server.pem -CA ours.pem -CAkey ours.key \\
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
";

pub fn certificates() -> (tempfile::TempDir, String, String) {
    let dir = tempfile::tempdir().unwrap();
    let output = Command::new("sh").args(["-c", CERTIFICATES, RDS_ROOTS]).current_dir(&dir).output().unwrap();
    assert!(output.status.success(), "these tests need openssl 3: {}", String::from_utf8_lossy(&output.stderr));
    let [certificate, key] =
        ["server.pem", "server.key"].map(|name| fs::read_to_string(dir.path().join(name)).unwrap());
    (dir, certificate, key)
}

async fn check_modes(db: &mut Db, url: &str, dir: &Path) {
    db.run("INSERT INTO t VALUES (1)").await;
    let (ours, other) = (dir.join("ours.pem"), dir.join("other.pem"));
    let inline = utf8_percent_encode(&fs::read_to_string(&ours).unwrap(), NON_ALPHANUMERIC).to_string();
    let (ours, other) = (ours.display(), other.display());
    for (host, parameters, refusal) in [
        ("127.0.0.1", String::new(), None),
        ("127.0.0.1", "sslmode=require".into(), None),
        ("127.0.0.1", "sslmode=disable".into(), Some(db.pick("no pg_hba.conf entry", "denied"))),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={ours}"), None),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={ours}"), Some("not valid for name")),
        ("localhost", format!("sslmode=verify-full&sslrootcert={ours}"), None),
        ("localhost", format!("sslmode=verify-full&sslrootcert={inline}"), None),
        ("localhost", format!("sslmode=require&sslrootcert={other}"), Some("UnknownIssuer")),
        ("localhost", "sslmode=verify-full".into(), Some("BadSignature")),
        ("localhost", "sslmode=verify-ca".into(), Some("BadSignature")),
        (ELSEWHERE, String::new(), Some("BadSignature")),
        (ELSEWHERE, format!("sslrootcert={ours}"), Some("not valid for name")),
        (ELSEWHERE, "sslmode=require".into(), None),
        ("localhost", "sslrootcert=rds".into(), Some("BadSignature")),
        ("localhost", "sslmode=verify-ca&sslrootcert=rds".into(), Some("BadSignature")),
        ("localhost", "sslrootcert=system".into(), Some("UnknownIssuer")),
        ("localhost", format!("sslmode=verify-ca&sslrootcert={ours}.missing"), Some("cannot read `sslrootcert`")),
    ] {
        let (spec, url) = (spec(db.engine, ""), format!("{}?{parameters}", url.replace("127.0.0.1", host)));
        let log = open_log(&spec.source, &Access { secret: Some(&url), ..Access::default() }, "unused").await;
        match (log.err().map(|failure| failure.to_string()), refusal) {
            (Some(why), Some(words)) if why.contains(words) => {}
            (why, _) => assert!(why.is_none() && refusal.is_none(), "the log, with {parameters}: {why:?}"),
        }
        let mut table = Table::new(spec, &url);
        match refusal {
            Some(words) => drop(table.fails(Kind::Source, &[words]).await),
            None => assert_eq!(table.run().await.ids(), [1], "{parameters}"),
        }
    }
}

#[tokio::test]
async fn postgres_follows_sslmode() {
    let (dir, certificate, key) = certificates();
    let access = "host all postgres all scram-sha-256\nhostssl all all all scram-sha-256\n";
    let files = [("server.crt", &*certificate), ("server.key", &key), ("pg_hba.conf", access)];
    let server = PostgresServer::start(&[("ssl", "on")], &files);
    let mut db = Db::create(Engine::Postgres, server.port, "").await;
    let (user, url) = db.new_user().await;
    db.run(&format!("CREATE TABLE t (id int PRIMARY KEY); GRANT SELECT ON t TO {user}; ALTER ROLE {user} REPLICATION"))
        .await;
    check_modes(&mut db, &url, dir.path()).await;
}

#[tokio::test]
async fn mysql_follows_sslmode() {
    let (dir, certificate, key) = certificates();
    let files = [("server.crt", &*certificate), ("server.key", &key)];
    let server = MysqlServer::start(&["--ssl-cert=server.crt", "--ssl-key=server.key"], &files);
    let mut db = Db::create(Engine::Mysql, server.port, "").await;
    let (user, url) = db.new_user().await;
    db.run(&format!("CREATE TABLE t (id int PRIMARY KEY); GRANT SELECT ON t TO {user}")).await;
    let plain = Table::new(spec(db.engine, ""), &format!("{url}?sslmode=disable"));
    assert_eq!(plain.survey().await.unwrap().warnings, [""; 0], "a loopback connection needs no TLS");
    db.run(&format!("ALTER USER {user} REQUIRE SSL")).await;
    check_modes(&mut db, &url, dir.path()).await;
}

#[test]
fn the_embedded_roots_are_amazon_rds_roots_and_all_usable() {
    let roots = CertificateDer::pem_file_iter(RDS_ROOTS).unwrap().map(Result::unwrap);
    let (usable, unusable) = RootCertStore::empty().add_parsable_certificates(roots);
    assert!(usable >= 108 && unusable == 0, "{usable} and {unusable}");

    let list = r#"openssl crl2pkcs7 -nocrl -certfile "$0" | openssl pkcs7 -print_certs -noout"#;
    let names = String::from_utf8(Command::new("sh").args(["-c", list, RDS_ROOTS]).output().unwrap().stdout).unwrap();
    let [subjects, issuers] = ["subject=", "issuer="]
        .map(|role| names.lines().filter_map(|line| line.strip_prefix(role)).collect::<Vec<_>>());
    assert_eq!((subjects.len(), &subjects), (usable, &issuers));
    for subject in subjects {
        let name = subject.replace(" = ", "=");
        assert!(["OU=Amazon RDS,", "CN=Amazon RDS ", " Root CA "].iter().all(|part| name.contains(part)), "{name}");
    }
}

#[tokio::test]
async fn require_refuses_a_server_without_tls() {
    let db = Db::new(Engine::Postgres).await;
    let connecting = Source::connect(&spec(db.engine, "").source, &format!("{}?sslmode=require", db.url)).await;
    check_failure(connecting, Kind::Source, &["does not support TLS"]);
}

on_every_engine!(another_host_is_never_reached_in_clear_by_default);

async fn another_host_is_never_reached_in_clear_by_default(db: Db) {
    let (source, url) = (spec(db.engine, "").source, db.url.replace("127.0.0.1", ELSEWHERE));
    check_failure(Source::connect(&source, &url).await, Kind::Source, &["TLS", "in the source's `connection:`"]);
    Source::connect(&source, &format!("{url}?sslmode=disable")).await.unwrap().close().await;
}

#[tokio::test]
async fn a_certificate_of_version_1_is_named_and_never_passed_by() {
    let (dir, _, key) = certificates();
    // As PostgreSQL's manual has it. From OpenSSL 3.2 on, that takes an option.
    let issue = "openssl req -new -key server.key -subj /CN=localhost -out old.csr &&
        { openssl req -x509v1 -key server.key -subj /CN=localhost -config /dev/null || openssl x509 -req -in old.csr -signkey server.key; }";
    let certificate =
        String::from_utf8(Command::new("sh").args(["-c", issue]).current_dir(&dir).output().unwrap().stdout).unwrap();
    let server = PostgresServer::start(&[("ssl", "on")], &[("server.crt", &certificate), ("server.key", &key)]);
    let db = Db::create(Engine::Postgres, server.port, "").await;
    for parameters in ["", "?sslmode=require"] {
        let connecting = Source::connect(&spec(db.engine, "").source, &format!("{}{parameters}", db.url)).await;
        check_failure(connecting, Kind::Source, &["version 1", "Issue it again"]);
    }
}
