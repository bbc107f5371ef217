//! The project's macros, and our own versions of dbt's.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::syntax::{self, DEFINED};
use crate::folder::Files;
use crate::problem::Problems;

/// By the package that a call names.
const BUILT_IN: [(&str, &str); 2] =
    [("dbt", include_str!("dbt.jinja")), ("dbt_utils", include_str!("dbt_utils.jinja"))];

static PACKAGES: LazyLock<BTreeMap<&str, Macros>> = LazyLock::new(|| {
    let read = |(package, text)| {
        let mut macros = Macros::default();
        macros.add(package, text, &mut Problems::default());
        (package, macros)
    };
    BUILT_IN.into_iter().map(read).collect()
});

#[derive(Debug, Clone)]
pub struct Macro {
    pub file: String,
    pub line: u64,
    /// Defines it, and hands it to `_call`.
    pub template: String,
}

#[derive(Debug, Clone, Default)]
pub struct Macros(BTreeMap<String, Macro>);

impl Macros {
    pub fn read(files: &Files, problems: &mut Problems) -> Self {
        let mut macros = Self::default();
        files.under("macros", &["sql"]).for_each(|file| macros.add(file.path, file.text, problems));
        macros
    }

    pub fn of_package(name: &str) -> Option<&'static Self> {
        BUILT_IN.iter().any(|(package, _)| *package == name).then(|| &PACKAGES[name])
    }

    pub fn get(&self, name: &str) -> Option<&Macro> {
        self.0.get(name)
    }

    /// The form of a macro that dbt would choose for Redshift.
    pub fn dispatched(&self, name: &str) -> Option<&Macro> {
        ["redshift", "postgres", "default"].iter().find_map(|adapter| self.get(&format!("{adapter}__{name}")))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Whatever stands between a file's macros is passed over.
    pub fn add(&mut self, file: &str, text: &str, problems: &mut Problems) {
        let blocks = syntax::blocks(text, &["macro"]).unwrap_or_else(|(line, why)| {
            problems.error(file, line, why);
            Vec::new()
        });
        let (mut line, mut counted) = (1, 0);
        for block in blocks {
            line += syntax::line_at(&text[counted..], block.whole.start - counted) - 1;
            counted = block.whole.start;
            let (before, after) = (&text[block.whole.start..block.name.start], &text[block.name.end..block.whole.end]);
            let template = syntax::prepared(&format!("{before}{DEFINED}{after}{{% do _call({DEFINED}) %}}")).and_then(
                |template| {
                    minijinja::Environment::empty().template_from_str(&template)?;
                    Ok(template)
                },
            );
            match (template, self.0.get(&text[block.name.clone()])) {
                (Err(error), _) => {
                    problems.error(file, line + error.line().unwrap_or(1) as u64 - 1, syntax::reason(&error))
                }
                (_, Some(first)) => {
                    let name = &text[block.name];
                    problems.error(
                        file,
                        line,
                        format!("the macro `{name}` is also defined at {}:{}", first.file, first.line),
                    );
                }
                (Ok(template), None) => {
                    drop(self.0.insert(text[block.name].to_owned(), Macro { file: file.to_owned(), line, template }))
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_macros_are_sound() {
        for (package, text) in BUILT_IN {
            let mut problems = Problems::default();
            Macros::default().add(package, text, &mut problems);
            assert!(problems.is_empty(), "{problems}");
        }
    }
}
