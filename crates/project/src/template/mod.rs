//! SQL files as Jinja templates. They are rendered offline, to the same SQL every time, and within bounds.

pub mod macros;
pub mod names;
mod scope;
pub mod syntax;
pub mod values;

use std::sync::Arc;

use nightshift_core::name::TableName;

use self::names::Names;
use self::scope::Rendering;
use crate::query::Mistake;

pub struct Rendered {
    pub sql: String,
    /// What it gave to `config`.
    pub config: serde_json::Map<String, serde_json::Value>,
}

pub fn render(names: &Arc<Names>, text: &str, this: &TableName, is_incremental: bool) -> Result<Rendered, Mistake> {
    let rendering =
        Arc::new(Rendering { names: names.clone(), this: this.into(), is_incremental, progress: Default::default() });
    let result = rendering.render("the file", text.trim_start_matches('\u{feff}'));
    let progress = std::mem::take(&mut *values::locked(&rendering.progress));
    result.map(|sql| Rendered { sql, config: progress.config }).map_err(|error| {
        let place = progress.failed_in.map(|place| format!(" (in {place})")).unwrap_or_default();
        let lacked = progress.lacked.map(|why| format!(". {why}")).unwrap_or_default();
        Mistake {
            line: error.line().unwrap_or(1) as u64,
            message: format!("{}{place}{lacked}", syntax::reason(&error)),
        }
    })
}
