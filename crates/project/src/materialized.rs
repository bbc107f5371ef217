//! The settings of a model or a mart, which stand in the YAML beside its SQL or in that SQL's `config`.

use nightshift_core::name::Ident;
use nightshift_core::spec::derived::{Body, Export, ExportFormat, History, Incremental, Tracking};
use nightshift_core::spec::grantee::Grantee;
use nightshift_core::spec::layout::{Distribution, Layout};
use nightshift_core::spec::load::Subjects;
use nightshift_core::spec::query::Query;
use serde::Deserialize;

use crate::checks::CheckYaml;
use crate::problem::Problems;
use crate::rollup::RollupYaml;
use crate::yaml::{Checker, Entries, Names, Setting, Spanned, WordOr, line};
use crate::{description, subjects};

const KINDS: [(&str, Materialized); 4] = [
    ("view", Materialized::View),
    ("table", Materialized::Table),
    ("incremental", Materialized::Incremental),
    ("history", Materialized::History),
];
const EXPORT_FORMATS: [(&str, ExportFormat); 4] = [
    ("csv", ExportFormat::Csv),
    ("jsonl", ExportFormat::Jsonl),
    ("json", ExportFormat::Jsonl),
    ("parquet", ExportFormat::Parquet),
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DerivedYaml {
    pub description: Setting<String>,
    materialized: Setting<String>,
    key: Setting<Names>,
    deletes: Setting<String>,
    tracked: Setting<Names>,
    untracked: Setting<Names>,
    distribution: Setting<String>,
    sort: Setting<Names>,
    rebuild: Setting<String>,
    grants: Setting<Names>,
    tags: Setting<Names>,
    paused: Setting<bool>,
    subject: Setting<Entries<Names>>,
    pub columns: Setting<Entries<ColumnYaml>>,
    pub checks: Setting<Vec<Spanned<CheckYaml>>>,
    export: Setting<WordOr<ExportYaml>>,
    pub rollup: Setting<RollupYaml>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnYaml {
    pub description: Setting<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExportYaml {
    format: Setting<String>,
    #[serde(default)]
    lake: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Materialized {
    View,
    Table,
    Incremental,
    History,
}

/// A setting's value, and where it was stated.
pub struct At<T> {
    pub value: T,
    file: String,
    line: u64,
}

#[derive(Default)]
pub struct Stated {
    pub materialized: Option<At<Materialized>>,
    key: Option<At<Vec<Ident>>>,
    /// Whether it is `ignore`.
    pub deletes: Option<At<bool>>,
    tracked: Option<At<Vec<Ident>>>,
    untracked: Option<At<Vec<Ident>>>,
    distribution: Option<At<Option<Distribution>>>,
    sort: Option<At<Vec<Ident>>>,
    /// Whether it is `always`.
    pub rebuild: Option<At<bool>>,
    pub grants: Option<At<Vec<Grantee>>>,
    pub tags: Option<At<Vec<String>>>,
    pub export: Option<At<Export>>,
    pub paused: Option<At<bool>>,
    pub subject: Option<At<Subjects>>,
}

pub fn value<T: Clone>(setting: &Option<At<T>>) -> Option<T> {
    setting.as_ref().map(|at| at.value.clone())
}

impl Stated {
    /// Adds what one file states.
    pub fn add(&mut self, check: &mut Checker, yaml: &DerivedYaml) {
        macro_rules! state {
            ($key:ident, $value:expr) => {
                if let Some((setting, value)) = yaml.$key.as_ref().zip($value) {
                    let at = At { value, file: check.file.to_owned(), line: line(setting) };
                    if let Some(At { file, line, .. }) = self.$key.replace(at) {
                        check.error(setting, format!("`{}` is also set at {file}:{line}. Keep one", stringify!($key)));
                    }
                }
            };
        }
        state!(materialized, check.choice("materialized", &yaml.materialized, &KINDS));
        state!(key, yaml.key.as_ref().map(|names| check.idents(names)));
        state!(deletes, check.choice("deletes", &yaml.deletes, &[("remove", false), ("ignore", true)]));
        state!(tracked, yaml.tracked.as_ref().map(|names| check.idents(names)));
        state!(untracked, yaml.untracked.as_ref().map(|names| check.idents(names)));
        state!(distribution, Some(check.layout(&yaml.distribution, &None).distribution));
        state!(sort, yaml.sort.as_ref().map(|names| check.idents(names)));
        state!(rebuild, check.choice("rebuild", &yaml.rebuild, &[("always", true), ("changed", false)]));
        state!(grants, Some(check.grantees(&yaml.grants)));
        state!(tags, Some(description::tags(check, &yaml.tags)));
        state!(paused, yaml.paused.as_ref().map(|setting| setting.value));
        state!(subject, yaml.subject.as_ref().map(|setting| subjects::read(check, setting)));
        state!(export, yaml.export.as_ref().map(|setting| export(check, setting)));
    }

    pub fn layout(&self) -> Layout {
        Layout { distribution: value(&self.distribution).flatten(), sort: value(&self.sort) }
    }

    /// Reports the settings that this kind of table does not have.
    pub fn check(&self, kind: Materialized, problems: &mut Problems) {
        use Materialized::{History, Incremental, View};
        let mut refuse = |place: Option<(&String, u64)>, is_wrong: bool, message: &str| {
            place.filter(|_| is_wrong).into_iter().for_each(|(file, line)| problems.error(file, line, message));
        };
        fn place<T>(setting: &Option<At<T>>) -> Option<(&String, u64)> {
            setting.as_ref().map(|at| (&at.file, at.line))
        }
        let accumulates = matches!(kind, Incremental | History);
        let storage = place(&self.sort).or(place(&self.distribution));
        refuse(storage, kind == View, "a view has no `sort` or `distribution`. Add `materialized: table`");
        refuse(place(&self.key), !accumulates, "`key` applies only to `materialized: incremental` or `history`");
        refuse(
            place(&self.deletes),
            !accumulates,
            "`deletes` applies only to `materialized: incremental` or `history`",
        );
        let keeps_rows = kind == History || (kind == Incremental && value(&self.deletes) == Some(true));
        refuse(
            place(&self.subject),
            !keeps_rows,
            "`subject` applies only to a history or to `deletes: ignore`. `erase` builds any other mart anew",
        );
        let tracking = place(&self.tracked).or(place(&self.untracked));
        refuse(tracking, kind != History, "`tracked` and `untracked` apply only to `materialized: history`");
        refuse(tracking, self.tracked.is_some() && self.untracked.is_some(), "set `tracked` or `untracked`, not both");
        let needs_key =
            "an incremental mart needs `key`: the columns by which new rows replace old ones, or `[]` to append";
        refuse(place(&self.materialized), kind == Incremental && self.key.is_none(), needs_key);
        let has_no_key = value(&self.key).is_none_or(|key| key.is_empty());
        refuse(
            place(&self.materialized),
            kind == History && has_no_key,
            "a history needs `key`: the columns that tell its rows apart",
        );
    }

    /// `increment` gives the SQL with `is_incremental()`.
    pub fn body(&self, kind: Materialized, select: Query, increment: impl FnOnce() -> Option<Query>) -> Option<Body> {
        let (key, keeps_rows) = (value(&self.key).unwrap_or_default(), value(&self.deletes).unwrap_or(false));
        Some(match kind {
            Materialized::View => Body::View(select),
            Materialized::Table => Body::Table(select),
            Materialized::Incremental => {
                Body::Incremental(Box::new(Incremental { whole: select, increment: increment()?, key, keeps_rows }))
            }
            Materialized::History => {
                let all_but = || Tracking::AllBut(value(&self.untracked).unwrap_or_default());
                Body::History(Box::new(History {
                    select,
                    key,
                    tracking: value(&self.tracked).map_or_else(all_but, Tracking::Only),
                    keeps_rows,
                }))
            }
        })
    }
}

fn export(check: &mut Checker, setting: &Spanned<WordOr<ExportYaml>>) -> Export {
    let (format, lake) = match &setting.value {
        WordOr::Word(word) => (Some(Spanned::new(word.clone(), setting.referenced, setting.defined)), false),
        WordOr::Long(long) => (long.format.clone(), long.lake),
    };
    Export { format: check.choice("format", &format, &EXPORT_FORMATS).unwrap_or(ExportFormat::Csv), lake }
}
