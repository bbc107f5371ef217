//! The functions' programs, and whether Lambda can run them.

use std::path::PathBuf;

use crate::usage::Usage;

const FUNCTIONS: [&str; 11] =
    ["plan", "extract", "copy", "upsert", "deep-copy", "derive", "export", "crawl", "erase", "arrive", "finish"];
/// The minor version of glibc 2 in Lambda's `provided.al2023`.
const LAMBDA_GLIBC: u32 = 34;

/// The path of each function's program.
pub struct Binaries(pub Vec<(&'static str, PathBuf)>);

impl Binaries {
    /// Takes cargo's layout or cargo-lambda's, by default beside this program.
    pub fn find(folder: Option<PathBuf>) -> anyhow::Result<Self> {
        let folder = match folder {
            Some(folder) => folder,
            None => std::env::current_exe()?.canonicalize()?.with_file_name(""),
        };
        let find = |function| {
            let path = folder.join(format!("nightshift-{function}"));
            let found = [path.join("bootstrap"), path.clone()].into_iter().find(|path| path.is_file());
            let missing = || {
                Usage(format!("{} is missing. Build or install the package nightshift-functions too", path.display()))
            };
            found.map(|path| (function, path)).ok_or_else(missing)
        };
        Ok(Self(FUNCTIONS.into_iter().map(find).collect::<Result<_, _>>()?))
    }

    /// Lambda's name for the processor that they were built for. The emulator runs them on this machine's own libraries.
    pub fn architecture(&self, is_emulated: bool) -> anyhow::Result<&'static str> {
        let mut common = None;
        for (_, path) in &self.0 {
            let found = match fit(&std::fs::read(path)?, is_emulated) {
                Ok(found) if common.is_some_and(|common| common != found) => {
                    Err("it is for another processor than the others".into())
                }
                other => other,
            };
            common = Some(found.map_err(|why| {
                Usage(format!(
                    "Lambda cannot run {}: {why}. Take the archive that `make dist` builds, or run `make deploy`; \
                     --functions names a folder of such programs",
                    path.display()
                ))
            })?);
        }
        Ok(common.unwrap_or("x86_64"))
    }
}

fn fit(program: &[u8], is_emulated: bool) -> Result<&'static str, String> {
    let architecture = match program.first_chunk::<20>() {
        Some([0x7f, b'E', b'L', b'F', .., 0x3e, 0]) => "x86_64",
        Some([0x7f, b'E', b'L', b'F', .., 0xb7, 0]) => "arm64",
        _ => return Err("it is not a Linux program for x86-64 or Arm".into()),
    };
    const VERSION: &[u8] = b"\0GLIBC_2.";
    let minor = |at: usize| {
        let digits = program[at + VERSION.len()..].split(|byte| !byte.is_ascii_digit()).next()?;
        str::from_utf8(digits).ok()?.parse::<u32>().ok()
    };
    match memchr::memmem::find_iter(program, VERSION).filter_map(minor).max() {
        Some(needed) if needed > LAMBDA_GLIBC && !is_emulated => {
            Err(format!("it needs glibc 2.{needed}, and Lambda has 2.{LAMBDA_GLIBC}"))
        }
        _ => Ok(architecture),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_for_another_system_or_a_newer_glibc_is_refused() {
        let elf = |versions: &str| [b"\x7fELF".as_slice(), &[0; 14], &[0xb7, 0], versions.as_bytes()].concat();
        assert_eq!(fit(&elf("\0GLIBC_2.2.5\0GLIBC_2.34\0"), false), Ok("arm64"));
        assert_eq!(
            fit(&elf("\0GLIBC_2.39\0GLIBC_2.4\0"), false),
            Err("it needs glibc 2.39, and Lambda has 2.34".into())
        );
        assert!(fit(b"\xcf\xfa\xed\xfe a program for a Mac", false).is_err());
    }
}
