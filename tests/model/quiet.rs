//! `finish` prints a line of metrics for each run, straight to stdout, where it would bury the results.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;

use nix::unistd::dup2_stdout;

const TELEMETRY: &str = "{\"level\":";

pub fn without_telemetry<T>(work: impl FnOnce() -> T) -> T {
    let real = std::io::stdout().as_fd().try_clone_to_owned().unwrap();
    let mut output = File::from(real.try_clone().unwrap());
    let (reader, writer) = std::io::pipe().unwrap();
    dup2_stdout(writer).unwrap();
    let filter = std::thread::spawn(move || {
        for line in BufReader::new(reader).lines().map_while(Result::ok) {
            match line.split_once(TELEMETRY) {
                Some((before, _)) => write!(output, "{before}").ok(),
                None => writeln!(output, "{line}").ok(),
            };
        }
    });
    let result = work();
    std::io::stdout().flush().ok();
    dup2_stdout(real).unwrap();
    filter.join().unwrap();
    result
}
