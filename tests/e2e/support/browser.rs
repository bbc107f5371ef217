//! Chromium, without a screen or a network.

use std::path::Path;
use std::process::Command;

/// The page as Chromium holds it once it has loaded. A screenshot is left beside the file.
pub fn rendered(page: &Path, query: &str) -> String {
    // Chromium has no sandbox for root, which many containers run as.
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"])
        .args(["--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1200,1300", "--dump-dom"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", page.with_extension("profile").display()))
        .arg(format!("--screenshot={}", page.with_extension("png").display()))
        .arg(format!("file://{}{query}", page.display()))
        .output()
        .expect("chromium is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
