//! `extract`: a whole table to a folder, through the same code that the function runs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use nightshift_core::csv;
use nightshift_core::load::checkpoint::Tally;
use nightshift_core::spec::kind::SourceKind;
use nightshift_core::spec::load::LoadSpec;
use nightshift_extract::Piece;
use serde_json::json;

use crate::arguments::Global;
use crate::folder::Folder;
use crate::output;
use crate::source::{check_window, connect};
use crate::usage::Usage;

const CHUNKS_AT_ONCE: usize = 3;
const HASH_KEY_VARIABLE: &str = "NIGHTSHIFT_HASH_KEY";

pub async fn extract(global: &Global, table: &str, to: &Path, input: Option<&Path>) -> anyhow::Result<()> {
    let folder = Folder::open(global)?;
    let table = folder.project.find(table)?;
    let spec = folder.project.loads.iter().find(|spec| spec.table == *table);
    let spec = spec.ok_or_else(|| Usage(format!("{table} is not read from a source")))?;
    let is_chunk = |entry: fs::DirEntry| entry.file_name().to_string_lossy().ends_with(csv::EXTENSION);
    if fs::read_dir(to).is_ok_and(|entries| entries.flatten().any(is_chunk)) {
        return Err(Usage(format!(
            "{} holds chunks already, which would mix with the new ones. Choose an empty folder",
            to.display()
        ))
        .into());
    }
    let pieces = match (&spec.kind, input) {
        (SourceKind::Files(files), Some(input)) => crate::local_files::read(spec, files, input, hash_key(spec))?,
        (SourceKind::Files(_), None) => {
            return Err(Usage(format!("{table} is read from files. Name one, or a folder, with --input")).into());
        }
        (SourceKind::Database, Some(_)) => {
            return Err(Usage(format!("{table} is read from a database, so it takes no --input")).into());
        }
        (SourceKind::Database, None) => {
            check_window(&spec.source)?;
            let mut source = connect(global, &folder, &spec.source).await?;
            let requests = source.whole_reads(spec, hash_key(spec)).await?;
            source.read_each(requests)
        }
    };

    // Written aside and moved at the end, so that part of a table is never taken for the whole.
    fs::create_dir_all(to).with_context(|| format!("cannot create {}", to.display()))?;
    let aside = tempfile::Builder::new().prefix(".partial").tempdir_in(to)?;
    let write = |(piece, number): (nightshift_core::failure::Result<Piece>, u64)| {
        let stem = aside.path().join(format!("part-{number:06}"));
        let task = tokio::task::spawn_blocking(move || write_piece(piece?, stem));
        async { task.await? }
    };
    let mut tallies = pieces.zip(stream::iter(0..)).map(write).buffered(CHUNKS_AT_ONCE);
    let (mut total, mut chunks) = (Tally::default(), 0);
    while let Some(tally) = tallies.try_next().await? {
        chunks += u64::from(tally.rows > 0);
        total.add(&tally);
    }
    for entry in fs::read_dir(aside.path())? {
        let entry = entry?;
        fs::rename(entry.path(), to.join(entry.file_name()))?;
    }
    let Tally { rows, nulled, truncated, skipped, rounded, ragged, .. } = total;
    if global.json {
        output::json(
            json!({ "table": table, "extracted": rows + skipped, "chunks": chunks, "nulled": nulled, "truncated": truncated, "skipped": skipped, "rounded": rounded, "ragged": ragged }),
        );
        return Ok(());
    }
    output::line(format_args!("{table}: {rows} rows in {chunks} chunks, in {}", to.display()));
    if nulled + truncated + rounded + skipped > 0 {
        output::line(format_args!(
            "Bad values: {nulled} set to NULL, {truncated} truncated, {rounded} rounded, {skipped} rows skipped"
        ));
    }
    if ragged > 0 {
        output::line(format_args!("Rows whose further fields were left out: {ragged}"));
    }
    Ok(())
}

fn write_piece(piece: Piece, stem: PathBuf) -> anyhow::Result<Tally> {
    let Piece::Chunk(chunk) = piece else { return Ok(Tally::default()) };
    let tally = chunk.tally.clone();
    if !chunk.rejects.is_empty() {
        fs::write(stem.with_extension("rejects.jsonl"), &chunk.rejects)?;
    }
    if tally.rows > 0 {
        fs::write(stem.with_extension(csv::EXTENSION), chunk.gzip())?;
    }
    Ok(tally)
}

fn hash_key(spec: &LoadSpec) -> Option<Vec<u8>> {
    let throwaway = |_| {
        eprintln!("warning: {HASH_KEY_VARIABLE} is not set, so these hashes use a throwaway key and match no others");
        crate::random::new_key()
    };
    spec.hashes().then(|| std::env::var(HASH_KEY_VARIABLE).unwrap_or_else(throwaway).into_bytes())
}
