//! `subject`: the columns by which `erase` finds someone's rows.

use nightshift_core::name::Ident;
use nightshift_core::spec::columns::{Columns, Policy};
use nightshift_core::spec::load::Subjects;

use crate::yaml::{Checker, Entries, Names, Spanned};

pub fn read(check: &mut Checker, yaml: &Spanned<Entries<Names>>) -> Subjects {
    let mut subjects = Subjects::new();
    for (kind, Names(names)) in &yaml.value.0 {
        check.name("a kind of subject", kind, 32);
        if names.is_empty() {
            check.error(kind, format!("`{}` names no column", kind.value));
        }
        subjects.insert(kind.value.to_lowercase(), names.iter().filter_map(|name| check.parse(kind, name)).collect());
    }
    subjects
}

/// A column may go by the source's name for it.
pub fn of_table(check: &mut Checker, yaml: &Spanned<Entries<Names>>, columns: &Columns) -> Subjects {
    let mut subjects = read(check, yaml);
    for name in subjects.values_mut().flatten() {
        let by = |is_meant: &dyn Fn(&Ident, &str) -> bool| {
            columns.listed.iter().find(|listed| is_meant(&listed.name, &listed.from))
        };
        match by(&|own, _| own == name).or_else(|| by(&|_, from| from.eq_ignore_ascii_case(name.as_str()))) {
            Some(listed) if matches!(listed.policy, Policy::Keep | Policy::Hash) => name.clone_from(&listed.name),
            None if columns.keep_others && columns.unread(name, name.as_str()).is_none() => {}
            _ => check.error(
                yaml,
                format!("`subject` names `{name}`, which has to be among the `columns` as `keep` or `hash`"),
            ),
        }
    }
    subjects
}
