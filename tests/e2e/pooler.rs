//! Reading through the PgBouncer that an application writes through.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use libtest_mimic::Trial;

use crate::support::lab::SOURCE_PASSWORD;
use crate::support::{Database, Site, wait_until};

const SETTINGS: &str = "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings";

pub fn trials() -> Vec<Trial> {
    if program().is_none() {
        eprintln!("SKIPPED pooler: PgBouncer is not installed");
    }
    let trials = crate::trials![an_application_on_the_same_connection_notices_nothing].into_iter();
    trials.map(|trial| trial.with_ignored_flag(program().is_none())).collect()
}

fn program() -> Option<PathBuf> {
    let folders = std::env::split_paths(&std::env::var_os("PATH")?).chain(["/usr/sbin".into()]).collect::<Vec<_>>();
    folders.into_iter().map(|folder| folder.join("pgbouncer")).find(|path| path.is_file())
}

/// In transaction mode, with one connection to the server.
struct Pooler {
    url: String,
    child: Child,
    _folder: tempfile::TempDir,
}

impl Pooler {
    fn start(site: &Site) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), nightshift_standin::free_port().unwrap());
        let (users, config) = (folder.path().join("users"), folder.path().join("pgbouncer.ini"));
        let server_port = site.source.text("SHOW port");
        let text = format!(
            "[databases]\n* = host=127.0.0.1 port={server_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\npool_mode = transaction\ndefault_pool_size = 1\n",
            users.display()
        );
        std::fs::write(&users, format!("\"postgres\" \"{SOURCE_PASSWORD}\"\n")).unwrap();
        std::fs::write(&config, text).unwrap();
        std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = Command::new(program().unwrap());
        // It refuses to run as root.
        if std::os::unix::fs::MetadataExt::uid(&config.metadata().unwrap()) == 0 {
            command.args(["--user", "nobody"]);
        }
        let child = command.arg(config).stderr(Stdio::null()).spawn().unwrap();
        wait_until("PgBouncer listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url: site.source_url.replace(&format!(":{server_port}/"), &format!(":{port}/")), child, _folder: folder }
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn an_application_on_the_same_connection_notices_nothing() {
    let mut site = Site::with_orders("pooled", 500);
    site.source.run("CREATE TABLE visits (id serial PRIMARY KEY); ALTER DATABASE pooled SET timezone = 'Asia/Tokyo'");
    site.tables("orders: {cursor: updated_at, slice_rows: 200}");
    let pooler = Pooler::start(&site);
    site.source_url = pooler.url.clone();
    let application = Database::connect(&pooler.url);
    let usual = application.text(SETTINGS);
    std::thread::scope(|scope| {
        let commands = scope.spawn(|| {
            for command in [&["discover", "db"][..], &["run"], &["run"], &["verify"], &["doctor"]] {
                site.succeeds(command);
            }
        });
        let mut is_over = false;
        while !is_over {
            is_over = commands.is_finished();
            application.run("INSERT INTO visits DEFAULT VALUES");
            assert_eq!(application.text(SETTINGS), usual);
            assert_eq!(application.text("SELECT count(*) FROM pg_prepared_statements"), "0");
            std::thread::sleep(std::time::Duration::from_millis(30));
        }
    });
    site.assert_mirrors("orders");
}
