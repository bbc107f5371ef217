//! A parsed statement.

use crate::sql::cursor::Relation;
use crate::sql::types::Type;

/// `at` is the place in the statement's text, in characters from 1.
pub struct Expr {
    pub form: Box<Form>,
    pub at: usize,
}

pub enum Form {
    /// A column with its qualifiers, and perhaps attributes of its SUPER value. Only the tables tell which is which.
    Name(Vec<String>),
    Attribute(Expr, String),
    Element(Expr, Expr),
    Number(String),
    Text(String),
    Boolean(bool),
    Null,
    Default,
    /// With a qualifier such as `year to month`, or an empty one.
    Interval(String, String),
    Prefix(&'static str, Expr),
    /// Operators of one precedence, from left to right. As a list, a thousand of them make no deep tree.
    Chain(Expr, Vec<(&'static str, Expr)>),
    /// With the words after IS.
    Is(Expr, &'static str),
    Between(Expr, Expr, Expr),
    In(Expr, Vec<Expr>),
    /// `value = ANY (query)` and the like.
    Quantified {
        value: Expr,
        operator: &'static str,
        quantifier: &'static str,
        query: Query,
    },
    Like {
        value: Expr,
        operator: &'static str,
        pattern: Expr,
        escape: Option<Expr>,
    },
    Case {
        subject: Option<Expr>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Expr>,
    },
    Cast(Expr, Type),
    TryCast(Expr, Type),
    Call(Call),
    Exists(Query),
    Scalar(Query),
    Row(Vec<Expr>),
}

#[derive(Default)]
pub struct Call {
    pub schema: Option<String>,
    pub name: String,
    /// None for `COUNT(*)`.
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub is_approximate: bool,
    pub ignores_nulls: bool,
    pub within_group: Vec<Sort>,
    pub window: Option<Window>,
}

pub struct Window {
    pub partition: Vec<Expr>,
    pub order: Vec<Sort>,
    /// As SQL.
    pub frame: Option<String>,
}

pub struct Sort {
    pub value: Expr,
    pub is_descending: bool,
    pub has_nulls_first: bool,
}

pub struct Query {
    pub is_recursive: bool,
    pub with: Vec<Cte>,
    pub body: Body,
    pub order: Vec<Sort>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    pub at: usize,
}

pub struct Cte {
    pub name: String,
    pub columns: Vec<String>,
    pub query: Query,
}

pub enum Body {
    Select(Box<Select>),
    Query(Box<Query>),
    /// Two or more, joined by one of UNION, UNION ALL, INTERSECT and EXCEPT.
    Set(&'static str, Vec<Body>),
}

#[derive(Default)]
pub struct Select {
    pub top: Option<Expr>,
    pub is_distinct: bool,
    pub items: Vec<Item>,
    pub excluded: Vec<String>,
    pub from: Vec<Source>,
    pub filter: Option<Expr>,
    pub groups: Vec<Group>,
    pub groups_by_all: bool,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
}

pub enum Item {
    /// With the names before the star.
    Star(Vec<String>, usize),
    Value(Expr, Option<String>),
}

pub enum Group {
    Value(Expr),
    /// ROLLUP, CUBE or GROUPING SETS, or no word for a list in parentheses.
    List(&'static str, Vec<Group>),
}

/// An item of FROM, with what is joined to it.
pub struct Source {
    pub first: Table,
    pub joins: Vec<Join>,
}

pub struct Join {
    /// `inner`, `left`, `right` or `full`.
    pub kind: &'static str,
    pub table: Table,
    pub link: Link,
}

pub enum Link {
    Always,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

pub struct Table {
    pub rows: Rows,
    pub alias: Option<String>,
    pub columns: Vec<String>,
    pub at: usize,
}

pub enum Rows {
    /// A table or a view, or else a SUPER array to go through, perhaps with a name for the index.
    Named {
        path: Expr,
        index: Option<String>,
    },
    Query(Box<Query>),
    Joined(Box<Source>),
    Unnest {
        array: Expr,
        has_offset: bool,
    },
    Attributes {
        object: Expr,
        name: Option<String>,
    },
    Pivot(Box<Pivot>),
    Unpivot(Box<Unpivot>),
}

pub struct Pivot {
    pub input: Table,
    pub aggregate: Expr,
    pub suffix: Option<String>,
    pub column: Expr,
    pub values: Vec<(Expr, Option<String>)>,
}

pub struct Unpivot {
    pub input: Table,
    pub includes_nulls: bool,
    pub value: String,
    pub name: String,
    pub columns: Vec<(Expr, Option<String>)>,
}

/// INSERT, UPDATE, DELETE or MERGE.
pub struct Change {
    pub is_recursive: bool,
    pub with: Vec<Cte>,
    pub target: Relation,
    pub alias: Option<String>,
    pub action: Action,
}

pub type Assignments = Vec<(String, Expr)>;

pub enum Action {
    Insert {
        columns: Vec<String>,
        rows: Inserted,
    },
    Update {
        assignments: Assignments,
        from: Vec<Source>,
        filter: Option<Expr>,
    },
    Delete {
        using: Vec<Source>,
        filter: Option<Expr>,
    },
    /// Without assignments, it deletes the rows that match.
    Merge {
        source: Table,
        on: Expr,
        assignments: Assignments,
        columns: Vec<String>,
        values: Vec<Expr>,
    },
}

pub enum Inserted {
    Defaults,
    Values(Vec<Vec<Expr>>),
    Query(Query),
}
