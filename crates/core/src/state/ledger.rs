//! The ledger makes a write happen at most once, and never after a successor's.
//!
//! DynamoDB cannot stop SQL that is already submitted, so the warehouse has to refuse it. Every
//! writing transaction locks its target's ledger and then adds its own row, with a NULL in a NOT
//! NULL column if its commit id or a higher token is there. Each target has a ledger of its own,
//! since a shared one would make loads wait for each other.

use jiff::SignedDuration;

use crate::failure::Result;
use crate::name::{Ident, TableName, listed, literal};
use crate::sql::{Row, parsed, text};
use crate::stored::FORMAT;

pub const SCHEMA: &str = crate::name::OWN_SCHEMA;
/// The operation of a commit that puts a batch in its table.
pub const LOAD: &str = "load";
/// The operation of a commit that takes the id of another, so that the other can never go in.
pub const ABANDON: &str = "abandon";

/// The operations of the one row that says whose the table is: made by its owner, or taken over.
pub const CLAIM: &str = "claim";
pub const ADOPT: &str = "adopt";

/// A project in an environment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    pub project: String,
    pub environment: String,
}

impl Owner {
    pub fn id(&self) -> String {
        format!("owner {} {}", self.project, self.environment)
    }
}

pub(crate) fn is_claim() -> String {
    format!("operation IN ('{CLAIM}', '{ADOPT}')")
}

/// Puts a claim in the place of any other, whose owner's commits are refused from then on.
pub(crate) fn claim(target: &TableName, owner: &Owner, token: u64, operation: &str) -> Vec<String> {
    let (ledger, name) = (table_for(target).sql(), format!("project {} ({})", owner.project, owner.environment));
    vec![
        format!("LOCK {ledger}"),
        format!("DELETE FROM {ledger} WHERE {} AND lock_token <= {token}", is_claim()),
        format!(
            "INSERT INTO {ledger} ({COLUMNS}) VALUES ({FORMAT}, {}, {token}, {}, '{operation}', GETDATE())",
            literal(owner.id()),
            literal(name)
        ),
    ]
}

/// After this, a table of that name is nobody's.
pub(crate) fn disclaim(target: &TableName) -> String {
    format!("DELETE FROM {} WHERE {}", table_for(target).sql(), is_claim())
}

/// Gives a renamed table its past, and its owner.
pub(crate) fn hand_over(from: &TableName, to: &TableName) -> Vec<String> {
    let (old, new) = (table_for(from).sql(), table_for(to).sql());
    vec![format!("DELETE FROM {new}"), format!("INSERT INTO {new} SELECT * FROM {old}"), disclaim(from)]
}

/// How often a ledger loses its old rows.
pub const TRIMMED_EVERY: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Longer than DynamoDB's backups go back, so that a restored state still finds its last load.
const KEPT_DAYS: u32 = 90;

/// The days count from the table's last change, as an open write may wait for any time to be settled.
pub fn trim(target: &TableName) -> Vec<String> {
    let ledger = table_for(target).sql();
    let last = format!("SELECT MAX(committed_at) FROM {ledger} WHERE operation IN ('{LOAD}', 'publish')");
    vec![
        format!("LOCK {ledger}"),
        format!(
            "DELETE FROM {ledger} WHERE NOT {} AND committed_at < DATEADD(day, -{KEPT_DAYS}, ({last}))",
            is_claim()
        ),
    ]
}

const COLUMNS: &str = "format_version, commit_id, lock_token, run_id, operation, committed_at";

/// What a ledger row records beside the commit itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    /// Rows copied, built or unloaded. For a load, the expired rows that it left out.
    Rows,
    Inserted,
    Updated,
    Deleted,
    /// Rows that a second reading lacks: the list of keys for a load, and the files for an archive.
    Unmatched,
}

impl Figure {
    const ALL: [Self; 5] = [Self::Rows, Self::Inserted, Self::Updated, Self::Deleted, Self::Unmatched];

    fn column(self) -> &'static str {
        match self {
            Self::Rows => "row_count",
            Self::Inserted => "inserted",
            Self::Updated => "updated",
            Self::Deleted => "deleted",
            Self::Unmatched => "clashes",
        }
    }
}

pub fn table_for(target: &TableName) -> TableName {
    target.companion(&Ident::fixed(SCHEMA), "ledger")
}

/// Creates whatever is missing of the schemas and the ledger.
pub fn prepare(target: &TableName, staging: Option<&Ident>) -> Vec<String> {
    let ledger = table_for(target);
    let figures = Figure::ALL.map(|figure| format!("{} BIGINT", figure.column())).join(", ");
    let schemas = [&ledger.schema, &target.schema].into_iter().chain(staging);
    let create_ledger = format!(
        "CREATE TABLE IF NOT EXISTS {} (format_version SMALLINT NOT NULL, commit_id VARCHAR(80) NOT NULL, lock_token BIGINT NOT NULL, \
         run_id VARCHAR(80) NOT NULL, operation VARCHAR(20) NOT NULL, committed_at TIMESTAMP NOT NULL, {figures})",
        ledger.sql()
    );
    schemas.map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {}", schema.sql())).chain([create_ledger]).collect()
}

/// One guarded transaction.
#[derive(Debug, Clone)]
pub struct Commit {
    ledger: TableName,
    token: u64,
    run: String,
    operation: &'static str,
    /// Tells its statements from those of the step's other commits.
    label: String,
    id: String,
    /// A later commit that makes this one pointless.
    settled_by: Option<String>,
    owner: Option<Owner>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub id: String,
    pub operation: String,
    pub run: String,
    pub token: u64,
    figures: [u64; 5],
}

impl Entry {
    pub fn get(&self, figure: Figure) -> u64 {
        self.figures[figure as usize]
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// This commit is in the ledger, or else the one that settles it.
    Committed(Entry),
    /// The run of a later holder, which has claimed the table.
    Fenced(String),
    /// Another project or environment, which has taken the table over.
    Claimed(String),
    Absent,
}

impl Commit {
    /// A commit that each holder of the lock may make once.
    pub fn once_per_holder(target: &TableName, token: u64, run: &str, operation: &'static str, ordinal: u64) -> Self {
        let id = format!("{token}_{ordinal}_{operation}");
        Self {
            ledger: table_for(target),
            token,
            run: run.to_owned(),
            operation,
            label: operation.into(),
            id,
            settled_by: None,
            owner: None,
        }
    }

    /// Makes it the commit that ends a batch, which all holders together may make once.
    pub fn ending(self, batch: impl ToString) -> Self {
        Self { id: batch.to_string(), ..self }
    }

    pub fn unless_ended(self, batch: impl ToString) -> Self {
        Self { settled_by: Some(batch.to_string()), ..self }
    }

    /// Has it refused if the table is another's by then.
    pub fn owned_by(self, owner: Option<Owner>) -> Self {
        Self { owner, ..self }
    }

    /// One of the transactions that come before this one, where its work is too long for one.
    pub fn part(&self, number: usize) -> Self {
        Self { id: format!("{}_{number}", self.id), ..self.clone() }
    }

    /// One of several pieces of work under the same operation.
    pub fn phase(&self, name: impl std::fmt::Display) -> Self {
        Self { id: format!("{}_{name}", self.id), label: format!("{} {name}", self.label), ..self.clone() }
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn operation(&self) -> &'static str {
        self.operation
    }

    /// The whole transaction. Its last statement gives the rows for [`Commit::verdict`].
    pub fn around(&self, work: Vec<String>) -> Vec<String> {
        let ledger = self.ledger.sql();
        let guard = format!(
            "INSERT INTO {ledger} ({COLUMNS}) \
             SELECT {FORMAT}, CASE WHEN COUNT(*) = 0 THEN {} END, {}, {}, {}, GETDATE() FROM {ledger} WHERE {}",
            literal(&self.id),
            self.token,
            literal(&self.run),
            literal(self.operation),
            self.obstacles(),
        );
        // The snapshot is taken by the first statement after LOCK, so it sees the previous writer.
        [vec![format!("LOCK {ledger}"), guard], work, vec![self.lookup()]].concat()
    }

    /// Stores the results of queries in this commit's row.
    pub fn record(&self, figures: &[(Figure, String)]) -> String {
        self.update(figures, None)
    }

    /// As [`Commit::record`], but fails the transaction unless `condition` holds.
    pub fn record_if(&self, condition: &str, figures: &[(Figure, String)]) -> String {
        self.update(figures, Some(format!("operation = CASE WHEN {condition} THEN operation END")))
    }

    /// Fails the transaction unless `condition` holds.
    pub fn assert(&self, condition: &str) -> String {
        self.record_if(condition, &[])
    }

    fn update(&self, figures: &[(Figure, String)], also: Option<String>) -> String {
        let assignments = figures.iter().map(|(figure, query)| format!("{} = ({query})", figure.column())).chain(also);
        format!("UPDATE {} SET {} WHERE commit_id = {}", self.ledger.sql(), listed(assignments), literal(&self.id))
    }

    pub fn lookup(&self) -> String {
        format!(
            "SELECT commit_id, run_id, operation, lock_token, {} FROM {} WHERE {} ORDER BY CASE WHEN commit_id IN ({}) THEN 0 ELSE 1 END, lock_token DESC LIMIT 2",
            Figure::ALL.map(Figure::column).join(", "),
            self.ledger.sql(),
            self.obstacles(),
            self.own_ids(),
        )
    }

    pub fn verdict(&self, rows: &[Row]) -> Result<Verdict> {
        let row_of = |id: &String| rows.iter().find(|row| text(row, 0) == id);
        let is_others_claim = |row: &Row| {
            [CLAIM, ADOPT].contains(&text(row, 2))
                && self.owner.as_ref().is_some_and(|owner| text(row, 0) != owner.id())
        };
        if let Some(row) = self.settled_by.iter().chain([&self.id]).find_map(row_of) {
            let mut figures = [0; 5];
            for (position, figure) in (4..).zip(&mut figures) {
                // A commit records only the figures that it has.
                *figure = if row.get(position) == Some(&None) { 0 } else { parsed(row, position)? };
            }
            let [id, run, operation] = [0, 1, 2].map(|position| text(row, position).to_owned());
            return Ok(Verdict::Committed(Entry { id, operation, run, token: parsed(row, 3)?, figures }));
        }
        Ok(match (rows.iter().find(|row| is_others_claim(row)), rows.first()) {
            (Some(claim), _) => Verdict::Claimed(text(claim, 1).to_owned()),
            (None, Some(successor)) => Verdict::Fenced(text(successor, 1).to_owned()),
            (None, None) => Verdict::Absent,
        })
    }

    fn obstacles(&self) -> String {
        let claimed =
            self.owner.iter().map(|owner| format!(" OR {} AND commit_id <> {}", is_claim(), literal(owner.id())));
        format!("lock_token > {} OR commit_id IN ({}){}", self.token, self.own_ids(), claimed.collect::<String>())
    }

    fn own_ids(&self) -> String {
        crate::name::listed([&self.id].into_iter().chain(&self.settled_by).map(literal))
    }
}
