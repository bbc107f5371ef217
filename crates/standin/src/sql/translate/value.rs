//! A translated expression, and a translated query.

use std::ops::BitOrAssign;

use super::listed;
use crate::sql::lexer::quote_literal;
use crate::sql::types::Type;

/// Its SQL needs no parentheses to be an operand.
#[derive(Clone)]
pub struct Value {
    pub sql: String,
    pub of: Type,
    pub reads: Reads,
}

/// What an expression draws on.
#[derive(Clone, Copy, Default)]
pub struct Reads {
    pub column: bool,
    /// Such a value is worked out on the compute nodes, whose casts differ from the leader's.
    pub table: bool,
    pub aggregate: bool,
    pub window: bool,
    pub correlated_subquery: bool,
}

impl BitOrAssign for Reads {
    fn bitor_assign(&mut self, other: Self) {
        self.column |= other.column;
        self.table |= other.table;
        self.aggregate |= other.aggregate;
        self.window |= other.window;
        self.correlated_subquery |= other.correlated_subquery;
    }
}

impl Value {
    pub fn new(sql: impl Into<String>, of: Type) -> Self {
        Self { sql: sql.into(), of, reads: Reads::default() }
    }

    /// `sql` in parentheses, and cast so that PostgreSQL agrees on its type.
    pub fn typed(sql: impl AsRef<str>, of: Type) -> Self {
        match of {
            Type::Other("") | Type::Varchar(_) => Self::new(format!("({})", sql.as_ref()), of),
            _ => Self::new(format!("({})::{}", sql.as_ref(), of.to_sql()), of),
        }
    }

    pub fn condition(sql: impl AsRef<str>) -> Self {
        Self::new(format!("({})", sql.as_ref()), Type::Boolean)
    }

    pub fn text(text: &str) -> Self {
        Self::new(quote_literal(text), Type::Literal(text.len()))
    }

    /// The text of a literal.
    pub fn literal(&self) -> Option<String> {
        let inner = self.sql.strip_prefix('\'')?.strip_suffix('\'')?;
        matches!(self.of, Type::Literal(_)).then(|| inner.replace("''", "'"))
    }

    /// The value of an integer literal.
    pub fn integer(&self) -> Option<i64> {
        self.sql.trim_matches(['(', ')']).parse().ok()
    }

    /// As a column of a subquery, a literal is text like any other.
    pub fn settled(self) -> Self {
        match self.of {
            Type::Literal(width) => Self { of: Type::Varchar(Some(width)), ..self },
            _ => self,
        }
    }
}

#[derive(Clone)]
pub struct Output {
    pub name: String,
    pub of: Type,
    pub is_of_table: bool,
}

impl Output {
    pub fn as_value(&self, sql: String) -> Value {
        Value { sql, of: self.of, reads: Reads { column: true, table: self.is_of_table, ..Reads::default() } }
    }
}

pub struct Selected {
    pub sql: String,
    pub columns: Vec<Output>,
    pub is_correlated: bool,
    /// It has a GROUP BY, and an aggregate other than MIN and MAX.
    pub sums_groups: bool,
}

impl Selected {
    pub fn new(sql: String, columns: Vec<Output>) -> Self {
        Self { sql, columns, is_correlated: false, sums_groups: false }
    }

    /// As an item of FROM, and its columns there. These are numbered, since their names may repeat.
    pub fn nested(&self) -> (String, Vec<Value>) {
        let names = (0..self.columns.len()).map(|at| format!("c{at}"));
        let values =
            self.columns.iter().zip(names.clone()).map(|(column, name)| column.as_value(format!("\"#\".{name}")));
        (format!("({}) AS \"#\" ({})", self.sql, listed(names)), values.collect())
    }
}
