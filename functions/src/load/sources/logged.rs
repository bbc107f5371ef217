//! The keys that a source's log has left in S3 for one table.

use nightshift_core::changes::files::{self, KeyFiles, MAX_KEYS};
use nightshift_core::changes::names::lock_name;
use nightshift_core::changes::state::{LogMark, LogState};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::load::survey::Survey;
use nightshift_core::run::plan::Plan;
use nightshift_core::source::slice::Slice;
use nightshift_core::spec::load::{Changes, LoadSpec};
use nightshift_core::state::table::TableState;
use nightshift_extract::changes::keys::Share;

use crate::runtime::context::Context;
use crate::runtime::source::stored_hash_key;

const FILES_ARE_GONE: &str = "some of its logged keys are gone from S3, as after an erasure or 30 days";

/// What the log says of a table before its survey.
#[derive(Default)]
pub struct Logged {
    /// Those that the table lacks, if they are all that it lacks.
    pub keys: Option<KeyFiles>,
    /// Why they are not.
    pub doubt: Option<String>,
    /// Whether no reader of the log has told of that.
    pub is_news: bool,
    /// Where the table stands once those keys, or else all its rows, have been read.
    pub mark: Option<LogMark>,
}

pub async fn of_source(context: &Context, plan: &Plan, spec: &LoadSpec) -> Result<LogState> {
    if spec.changes == Changes::Cursor {
        return Ok(LogState::default());
    }
    Ok(context.state.table(&lock_name(&plan.project, &spec.source.name)).await?.log.map(|log| *log).unwrap_or_default())
}

impl Logged {
    /// The keys have to name every change before `since`.
    pub async fn of(
        context: &Context,
        spec: &LoadSpec,
        state: &TableState,
        log: &LogState,
        since: jiff::Timestamp,
    ) -> Result<Self> {
        let (table, bucket) = (&spec.table, &context.bucket);
        if spec.changes == Changes::Cursor {
            return Ok(Self::default());
        }
        let (mark, listed) = (log.mark(table), bucket.list(&files::folder(table)).await?);
        if let Some(own) = state.log_mark {
            let first_needed = files::stem(table, own.generation, own.files);
            bucket.delete_each(listed.iter().filter(|file| **file < first_needed).cloned().collect()).await?;
        }
        let doubted = |why: &str, is_news| Self { keys: None, doubt: Some(why.to_owned()), is_news, mark };
        Ok(
            match log
                .vouch(table, state.log_mark, since)
                .map(|followed| KeyFiles::since(table, state.log_mark?, followed.files, &listed))
            {
                Err(why) => doubted(why, false),
                Ok(None) => doubted(FILES_ARE_GONE, true),
                Ok(Some(keys)) if keys.keys > MAX_KEYS => {
                    doubted("the log names more keys than are worth fetching one by one", false)
                }
                Ok(keys) => Self { keys, doubt: None, is_news: false, mark },
            },
        )
    }
}

/// The keys that one slice reads. Nothing unless its batch goes by the log.
pub async fn share(context: &Context, project: &str, survey: &Survey, slice: usize) -> Result<Option<Share>> {
    let Some((logged, own)) = survey.logged.as_ref().zip(survey.slices.get(slice)) else { return Ok(None) };
    let alike = |slices: &[Slice]| slices.iter().filter(|other| other.part == own.part).count();
    let mut share = Share::new(alike(&survey.slices[..slice]), alike(&survey.slices));
    let hash_key = stored_hash_key(context, project).await?;
    for name in &logged.files {
        let file = context.bucket.get(name).await?;
        if !file.map_or(Ok(false), |file| share.add_file(file.into(), &hash_key))? {
            // Without it, the next survey reconciles.
            context.bucket.delete(name).await?;
            return Err(Kind::Superseded.because("a file of its logged keys is gone, or is under another hash key"));
        }
    }
    Ok(Some(share))
}
