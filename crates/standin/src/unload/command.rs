//! The UNLOAD statement's grammar.

use crate::{
    failure::{Failure, Result},
    s3,
    sql::{
        self, Catalogue, Translator,
        cursor::{Cursor, contains, is_query},
        lexer::{Case, Kind},
    },
};

const MEGABYTE: usize = 1 << 20;
/// A file is built in memory, so it ends here even if MAXFILESIZE allows more.
const MAX_FILE_MEGABYTES: u16 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Csv,
    Json,
    Parquet,
}

pub struct UnloadCommand {
    /// Already translated.
    pub query: String,
    pub bucket: String,
    pub prefix: String,
    pub iam_role: String,
    pub format: Format,
    pub header: bool,
    pub gzip: bool,
    pub null_marker: String,
    pub manifest: bool,
    pub verbose: bool,
    pub overwrite: bool,
    pub parallel: bool,
    pub max_file_bytes: usize,
    extension: Option<String>,
}

impl UnloadCommand {
    pub fn parse(cursor: &mut Cursor, catalogue: &Catalogue) -> Result<Self> {
        let mut inner = Cursor(cursor.group()?);
        let query = translate(inner.text()?, catalogue).map_err(Failure::without_place)?;
        inner.expect_end()?;
        cursor.expect("to")?;
        let (bucket, prefix) = s3::split_url(cursor.text()?)?;
        let mut command = Self {
            query,
            bucket: bucket.into(),
            prefix: prefix.into(),
            iam_role: String::new(),
            format: Format::Csv,
            header: false,
            gzip: false,
            null_marker: String::new(),
            manifest: false,
            verbose: false,
            overwrite: false,
            parallel: true,
            max_file_bytes: usize::from(MAX_FILE_MEGABYTES) * MEGABYTE,
            extension: None,
        };
        let mut seen = Vec::new();
        while !cursor.is_done() {
            let option = s3::next_option(cursor, &mut seen)?;
            command.parse_option(option, cursor)?;
        }
        check_options(&seen)?;
        Ok(command)
    }

    fn parse_option(&mut self, option: &str, cursor: &mut Cursor) -> Result<()> {
        if matches!(option, "null" | "maxfilesize" | "region") {
            cursor.eat("as");
        }
        match option {
            "iam_role" => self.iam_role = s3::iam_role(cursor)?,
            "csv" => self.format = Format::Csv,
            "json" => self.format = Format::Json,
            "parquet" => self.format = Format::Parquet,
            "header" => self.header = true,
            "gzip" => self.gzip = true,
            "null" => self.null_marker = cursor.text()?.into(),
            "manifest" => (self.manifest, self.verbose) = (true, cursor.eat("verbose")),
            "allowoverwrite" => self.overwrite = true,
            "parallel" => {
                self.parallel = !matches!(cursor.eat_any(&["on", "true", "off", "false"]), Some("off" | "false"))
            }
            "maxfilesize" => self.max_file_bytes = file_size(cursor)?,
            "extension" => self.extension = Some(cursor.text()?.into()),
            // The store decides how an object is encrypted.
            "encrypted" => cursor.expect("auto")?,
            "region" => drop(cursor.text()?),
            _ => return Err(Failure::unknown(format!("the UNLOAD option {}", option.to_uppercase()))),
        }
        Ok(())
    }

    pub fn key(&self, slice: usize, part: usize) -> String {
        let number = if self.parallel { format!("{slice:04}_part_{part:02}") } else { format!("{part:03}") };
        let implied = if self.format == Format::Parquet { Some("parquet") } else { self.gzip.then_some("gz") };
        match self.extension.as_deref().or(implied) {
            Some(extension) => format!("{}{number}.{}", self.prefix, extension.trim_start_matches('.')),
            None => format!("{}{number}", self.prefix),
        }
    }
}

fn translate(query: &str, catalogue: &Catalogue) -> Result<String> {
    let tokens = sql::read(query, Case::Folded)?;
    let mut outer = &tokens[..];
    while let Some(inner) = Cursor(outer).eat_group().filter(|_| outer.len() == 1) {
        outer = inner;
    }
    if contains(outer, "limit") {
        return Err(Failure::new("Limit clause is not supported in the outer SELECT of an UNLOAD"));
    }
    if !is_query(outer) || !sql::only_reads(outer) {
        return Err(Failure::new("UNLOAD takes a SELECT query"));
    }
    Translator::new(catalogue).of_query(&tokens)
}

fn check_options(seen: &[&str]) -> Result<()> {
    if !seen.contains(&"iam_role") {
        return Err(Failure::new("UNLOAD to S3 requires IAM_ROLE"));
    }
    let formats: Vec<_> = seen.iter().copied().filter(|option| matches!(*option, "csv" | "json" | "parquet")).collect();
    let (format, excluded): (_, &[&str]) = match formats[..] {
        [] => return Err(Failure::unknown("UNLOAD to delimited text")),
        ["csv"] => ("CSV", &[]),
        ["json"] => ("JSON", &["header", "null"]),
        ["parquet"] => ("PARQUET", &["header", "null", "gzip"]),
        _ => return Err(Failure::new("conflicting or redundant options")),
    };
    match seen.iter().find(|option| excluded.contains(option)) {
        Some(option) => Err(Failure::new(format!("{} is not supported for UNLOAD to {format}", option.to_uppercase()))),
        None => Ok(()),
    }
}

/// In bytes, rounded down to whole megabytes.
fn file_size(cursor: &mut Cursor) -> Result<usize> {
    let Some(Kind::Number(number)) = cursor.peek().map(|token| &token.kind) else {
        return Err(cursor.unexpected());
    };
    cursor.advance();
    let unit = if cursor.eat_any(&["mb", "gb"]) == Some("gb") { 1024.0 } else { 1.0 };
    let megabytes = number.parse::<f64>().unwrap_or_default() * unit;
    (5..=MAX_FILE_MEGABYTES)
        .rfind(|whole| f64::from(*whole) <= megabytes)
        .filter(|_| megabytes <= 6.2 * 1024.0)
        .map(|whole| usize::from(whole) * MEGABYTE)
        .ok_or_else(|| Failure::new("MAXFILESIZE must be between 5 MB and 6.2 GB"))
}
