//! The guard "not ours": Nightshift writes only to tables that this project and environment made.
//!
//! The owner's claim is a row of the table's ledger, so it holds between stacks, and outlives DynamoDB's items.

use super::plan::{Task, Work};
use crate::command::command;
use crate::failure::{Failure, Kind, Result};
use crate::ids::BatchId;
use crate::name::{TableName, literal};
use crate::sql::{Row, catalog, number, text};
use crate::state::ledger::{self, ADOPT, CLAIM, LOAD, Owner};
use crate::state::table::TableState;

/// What the warehouse has to be told before the first write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Stands,
    New,
    /// Of a table that is there already.
    Adoption,
}

pub struct Inquiry<'a> {
    pub table: &'a TableName,
    pub owner: &'a Owner,
    /// The table's state tells of an earlier load or build.
    pub is_known: bool,
    pub open_batch: Option<BatchId>,
    pub is_accepted: bool,
}

impl Inquiry<'_> {
    pub fn queries(&self) -> Vec<String> {
        let (ledger, claims) = (ledger::table_for(self.table).sql(), ledger::is_claim());
        let batch = literal(self.open_batch.map(|batch| batch.to_string()).unwrap_or_default());
        vec![
            catalog::exists_query(self.table),
            format!("SELECT commit_id, run_id, operation FROM {ledger} WHERE {claims}"),
            format!(
                "SELECT COUNT(*) FROM {ledger} WHERE operation IN ('{LOAD}', 'publish') \
                 AND (commit_id = {batch} OR lock_token >= (SELECT MAX(lock_token) FROM {ledger} WHERE {claims}))"
            ),
        ]
    }

    pub fn judge(&self, answers: &[Vec<Row>]) -> Result<Claim> {
        let [found, claims, writes] = answers else { return Err(Kind::Service.because("the ledger gave no answer")) };
        let (exists, has_written) = (number(found, 0)? > 0, number(writes, 0)? > 0);
        let (own, others): (Vec<_>, Vec<_>) = claims.iter().partition(|claim| text(claim, 0) == self.owner.id());
        let is_made_by_us = self.is_known || has_written || own.iter().any(|claim| text(claim, 2) == ADOPT);
        match (exists, others.first()) {
            (false, None) if !own.is_empty() => Ok(Claim::Stands),
            (false, _) => Ok(Claim::New),
            (true, None) if is_made_by_us => Ok(if own.is_empty() { Claim::Adoption } else { Claim::Stands }),
            (true, _) if self.is_accepted => Ok(Claim::Adoption),
            (true, Some(claim)) => Err(belongs_to(self.table, text(claim, 1))),
            (true, None) => Err(refusal(self.table, "exists, and Nightshift did not make it for this project")),
        }
    }

    pub fn statements(&self, claim: Claim, token: u64) -> Vec<String> {
        match claim {
            Claim::Stands => Vec::new(),
            Claim::New => ledger::claim(self.table, self.owner, token, CLAIM),
            Claim::Adoption => ledger::claim(self.table, self.owner, token, ADOPT),
        }
    }
}

impl TableState {
    /// The same guard within one stack, where it needs no warehouse.
    pub fn check_owner(&self, task: &Task, project: &str) -> Result<()> {
        let (table, is_build) = (task.table(), matches!(task.work, Work::Derive(_)));
        match self.project.as_deref().filter(|owner| *owner != project && self.is_written()) {
            _ if !is_build && !matches!(task.work, Work::Load(_) | Work::Rename(_) | Work::Erase(_)) => Ok(()),
            Some(owner) => Err(belongs_to(table, &format!("project {owner}"))),
            None if is_build && self.loaded.is_some() => {
                Err(refusal(table, "was loaded from a source, and is no model or mart"))
            }
            None => Ok(()),
        }
    }
}

fn belongs_to(table: &TableName, owner: &str) -> Failure {
    refusal(table, &format!("belongs to {owner}"))
}

fn refusal(table: &TableName, what: &str) -> Failure {
    Kind::Guard.because(format!("{table} {what}. Nothing was changed")).remedy(format!(
        "Give ours another name or other `schemas`, or take the table over with {}",
        command(format!("run --accept {table}"))
    ))
}
