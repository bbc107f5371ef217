//! Which of several files' rows with one key wins.

use crate::failure::Result;
use crate::name::Ident;
use crate::own_columns::FILE_COLUMN;
use crate::source::shape::Shape;
use crate::spec::files::LatestBy;
use crate::spec::load::LoadSpec;
use crate::sql::flag;

/// Of rows that rank alike, the later upload wins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Precedence {
    Upload,
    Name,
    /// By name, where the order of upload would give the same values.
    Agreed,
    Column(Ident),
}

impl Precedence {
    pub fn of(spec: &LoadSpec, shape: &Shape) -> Result<Self> {
        Ok(match (shape.latest_by_column(spec)?, spec.kind.files().map(|files| &files.latest_by)) {
            (Some(column), _) => Self::Column(column.name.clone()),
            (None, Some(LatestBy::Unstated)) => Self::Agreed,
            (None, Some(LatestBy::Name)) => Self::Name,
            (None, Some(LatestBy::Upload | LatestBy::Column(_)) | None) => Self::Upload,
        })
    }

    /// The greatest wins, and NULL is the least.
    pub(super) fn rank(&self, of: &str) -> Option<String> {
        match self {
            Self::Upload => None,
            Self::Name | Self::Agreed => Some(format!("RTRIM({of}.{FILE_COLUMN})")),
            Self::Column(name) => Some(format!("{of}.{}", name.sql())),
        }
    }

    /// 1 or 0.
    pub(super) fn outranks(&self, one: &str, other: &str) -> String {
        let Some((one, other)) = self.rank(one).zip(self.rank(other)) else { return "0".into() };
        flag(&format!("{one} > {other} OR ({one} IS NOT NULL AND {other} IS NULL)"))
    }

    /// Whether the staged row `s` takes the place of another file's stored row `t`.
    pub(super) fn wins(&self, is_fresh: &str) -> String {
        format!("({} = 1 OR ({} = 0 AND {is_fresh}))", self.outranks("s", "t"), self.outranks("t", "s"))
    }
}
