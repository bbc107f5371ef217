//! Runs a read on a task of its own, and closes its connection however it ends.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::maybe_done;
use futures_util::stream::{self, BoxStream};
use nightshift_core::failure::{Failure, Result};
use nightshift_core::source::slice::Part;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Database;
use super::projection::as_read;
use super::read::Reader;
use super::request::ReadRequest;
use crate::chunk::Chunk;
use crate::piece::{Piece, cut_short};

const GOODBYE_TIMEOUT: Duration = Duration::from_secs(3);

pub fn pieces(database: Box<dyn Database>, requests: Vec<ReadRequest>) -> BoxStream<'static, Result<Piece>> {
    let start = async move {
        let (sender, receiver) = mpsc::channel(1);
        // Dropping the set ends the task, and the connection with it.
        let mut task = JoinSet::new();
        task.spawn(run(database, requests, sender));
        stream::unfold(Some((receiver, task)), |state| async {
            let (mut receiver, mut task) = state?;
            if let Some(chunk) = receiver.recv().await {
                return Some((Ok(Piece::Chunk(chunk)), Some((receiver, task))));
            }
            let outcome = task.join_next().await?.unwrap_or_else(|_| Err(cut_short()));
            Some((outcome.map(|done| Piece::End { done }), None))
        })
    };
    stream::once(start).flatten().fuse().boxed()
}

/// The same on a connection that stays open, and is driven by whoever takes the pieces.
pub fn pieces_on(database: &mut dyn Database, requests: Vec<ReadRequest>) -> BoxStream<'_, Result<Piece>> {
    let (sender, receiver) = mpsc::channel(1);
    let reading = Box::pin(maybe_done(async move { read_each(database, &requests, sender).await }));
    let pieces = stream::unfold(Some((receiver, reading)), |state| async {
        let (mut receiver, mut reading) = state?;
        let chunk = tokio::select! {
            chunk = receiver.recv() => chunk,
            () = &mut reading => receiver.recv().await,
        };
        if let Some(chunk) = chunk {
            return Some((Ok(Piece::Chunk(chunk)), Some((receiver, reading))));
        }
        reading.as_mut().await;
        Some((reading.as_mut().take_output()?.map(|done| Piece::End { done }), None))
    });
    pieces.fuse().boxed()
}

async fn run(mut database: Box<dyn Database>, requests: Vec<ReadRequest>, chunks: mpsc::Sender<Chunk>) -> Result<bool> {
    let outcome = read_each(database.as_mut(), &requests, chunks).await;
    let ending = if outcome == Ok(true) { database.close() } else { database.abandon() };
    tokio::time::timeout(GOODBYE_TIMEOUT, ending).await.ok();
    outcome
}

async fn read_each(database: &mut dyn Database, requests: &[ReadRequest], chunks: mpsc::Sender<Chunk>) -> Result<bool> {
    let (began, mut has_sent) = (Instant::now(), false);
    for request in requests {
        if has_sent
            && request.pause.is_some_and(|pause| began.elapsed() >= pause.after || Instant::now() >= pause.at_latest)
        {
            return Ok(false);
        }
        let staged = as_read(request.staged_as.as_ref().unwrap_or(&request.shape), &request.shape);
        let reading = async {
            let mut reader = Reader::new(request, &staged, chunks.clone())?;
            let is_done = match request.keys.clone().filter(|_| request.slice.part == Part::Logged) {
                Some(keys) => reader.drain(keys).await?,
                None => {
                    database.prepare_for(&request.spec, &request.shape).await?;
                    let select = request.select(database.dialect(), request.checksumming.as_ref())?;
                    database.read(&select, &mut reader).await?
                }
            };
            has_sent |= reader.has_sent();
            Ok::<_, Failure>(is_done)
        };
        if !reading.await.map_err(|failure| failure.within(format!("cannot read {}", request.shape.relation)))? {
            return Ok(false);
        }
    }
    Ok(true)
}
