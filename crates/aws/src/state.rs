//! Locks, watermarks and history: which DynamoDB item holds what.

use std::collections::BTreeMap;

use aws_config::SdkConfig;
use jiff::Timestamp;
use nightshift_core::changes::names::lock_prefix;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::ids::PassId;
use nightshift_core::name::TableName;
use nightshift_core::run::arrival::Summons;
use nightshift_core::run::history::{Outcome, RunRecord, Subject};
use nightshift_core::run::plan::Outcomes;
use nightshift_core::run::transitions::Records;
use nightshift_core::state::table::{Lock, TableState};

use crate::versioned::{Documents, Key};

const TABLES: &str = "tables";

#[derive(Clone)]
pub struct State {
    pub(crate) documents: Documents,
}

fn table_key(table: &TableName) -> Key {
    Key { partition: TABLES.into(), sort: table.to_string(), expires: false }
}

fn run_key(project: &str, run: &str) -> Key {
    Key { partition: format!("runs#{project}"), sort: run.to_owned(), expires: true }
}

fn id_key(project: &str, id: &str) -> Key {
    Key { partition: format!("ids#{project}"), sort: id.to_owned(), expires: true }
}

fn outcome_key(project: &str, run: &str, table: &str) -> Key {
    Key { partition: format!("outcomes#{project}#{run}"), sort: table.to_owned(), expires: true }
}

fn summons_key(project: &str, table: &TableName) -> Key {
    Key { partition: format!("arrivals#{project}"), sort: table.to_string(), expires: false }
}

fn report_key(pass: &PassId) -> Key {
    Key { partition: format!("reports#{}#{}", pass.project, pass.run), sort: pass.pass.clone(), expires: true }
}

fn by_name(states: Vec<(String, TableState)>) -> Result<BTreeMap<TableName, TableState>> {
    states
        .into_iter()
        .map(|(name, state)| Ok((name.parse().map_err(|why| Kind::Service.because(why))?, state)))
        .collect()
}

impl State {
    pub fn new(config: &SdkConfig, table: &str) -> Self {
        Self { documents: Documents::new(config, table) }
    }

    pub async fn tables(&self) -> Result<BTreeMap<TableName, TableState>> {
        by_name(self.documents.list(TABLES, usize::MAX).await?)
    }

    /// The states of a project's sources, without those of its tables.
    pub async fn sources(&self, project: &str) -> Result<BTreeMap<TableName, TableState>> {
        by_name(self.documents.list_with_prefix(TABLES, &lock_prefix(project)).await?)
    }

    pub async fn table(&self, table: &TableName) -> Result<TableState> {
        Ok(self.documents.read(table_key(table)).await?.value.unwrap_or_default())
    }

    pub async fn summons(&self, project: &str, table: &TableName) -> Result<Option<Summons>> {
        Ok(self.documents.read(summons_key(project, table)).await?.value)
    }

    pub async fn set_summons(&self, project: &str, table: &TableName, summons: &Summons) -> Result<()> {
        self.documents.update(summons_key(project, table), |stored| *stored = Some(summons.clone())).await
    }

    /// Changes a table's state and its outcome in a run together. `change` may be applied twice.
    pub async fn update<R>(
        &self,
        pass: &PassId,
        subject: &Subject,
        change: impl Fn(&mut Records, Timestamp) -> Result<R>,
    ) -> Result<R> {
        let keys = [table_key(&subject.table), outcome_key(&pass.project, &pass.run, &subject.to_string())];
        let change = |table, outcome| {
            let mut records = Records { table, outcome };
            let answer = change(&mut records, Timestamp::now())?;
            Ok((records.table, records.outcome, answer))
        };
        self.documents.update_pair(keys, (TableState::default(), Outcome::new(subject, Timestamp::now())), change).await
    }

    /// Frees a table if its lock is one that `is_meant`. The token stays, so the holder stays fenced.
    pub async fn unlock(&self, table: &TableName, is_meant: impl Fn(&Lock) -> bool) -> Result<()> {
        self.update_table(table, |state| drop(state.lock.take_if(|lock| is_meant(lock)))).await
    }

    /// Changes a table's state, if it has one, whoever holds its lock. `change` may be applied twice.
    pub async fn update_table(&self, table: &TableName, change: impl Fn(&mut TableState)) -> Result<()> {
        self.documents.update(table_key(table), |state: &mut Option<_>| state.iter_mut().for_each(&change)).await
    }

    /// Gives a name the state of the table that takes it, unless an earlier attempt has.
    pub async fn move_in(&self, table: &TableName, old: &TableState) -> Result<()> {
        let move_in = |state: &mut Option<TableState>| {
            let new = state.get_or_insert_default();
            if !new.is_written() {
                *new = old.renamed(new);
            }
        };
        self.documents.update(table_key(table), move_in).await
    }

    /// Frees every table that a run's execution holds, and returns the locks.
    pub async fn unlock_all(&self, run_execution: &str) -> Result<Vec<Lock>> {
        let mut freed = Vec::new();
        for (table, state) in self.tables().await? {
            if let Some(held) = state.lock.filter(|lock| lock.run_execution == run_execution) {
                self.unlock(&table, |lock| lock.holder == held.holder).await?;
                freed.push(held);
            }
        }
        Ok(freed)
    }

    pub async fn run(&self, project: &str, run: &str) -> Result<Option<RunRecord>> {
        Ok(self.documents.read(run_key(project, run)).await?.value)
    }

    /// The run that a scheduler's id stands for, if it has been sent before.
    pub async fn run_of_id(&self, project: &str, id: &str) -> Result<Option<String>> {
        Ok(self.documents.read(id_key(project, id)).await?.value)
    }

    /// The same, which is `run` if the id is new.
    pub async fn claim_id(&self, project: &str, id: &str, run: &str) -> Result<String> {
        self.documents.update(id_key(project, id), |known| known.get_or_insert_with(|| run.to_owned()).clone()).await
    }

    /// The latest first.
    pub async fn runs(&self, project: &str, limit: usize) -> Result<Vec<RunRecord>> {
        // Ids hold whole seconds and users may choose their own, so id order is only nearly time order.
        let runs = self.documents.list::<RunRecord>(&run_key(project, "").partition, limit.saturating_add(100)).await?;
        let mut runs: Vec<_> = runs.into_iter().map(|(_, run)| run).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.started));
        runs.truncate(limit);
        Ok(runs)
    }

    pub async fn update_run<R>(
        &self,
        project: &str,
        run: &str,
        change: impl Fn(&mut Option<RunRecord>) -> R,
    ) -> Result<R> {
        self.documents.update(run_key(project, run), change).await
    }

    pub async fn outcomes(&self, project: &str, run: &str) -> Result<Outcomes> {
        let outcomes = self.documents.list::<Outcome>(&outcome_key(project, run, "").partition, usize::MAX).await?;
        Ok(outcomes.into_iter().map(|(_, outcome)| (outcome.subject.clone(), outcome)).collect())
    }

    pub async fn of_tables<'a>(
        &self,
        tables: impl IntoIterator<Item = &'a TableName, IntoIter: Send>,
    ) -> Result<BTreeMap<TableName, TableState>> {
        let mut states = BTreeMap::new();
        for table in tables {
            states.insert(table.clone(), self.table(table).await?);
        }
        Ok(states)
    }

    pub async fn outcome(&self, project: &str, run: &str, subject: &Subject) -> Result<Option<Outcome>> {
        Ok(self.documents.read(outcome_key(project, run, &subject.to_string())).await?.value)
    }

    /// Whether `finish` has already failed this pass.
    pub async fn is_reported(&self, pass: &PassId) -> Result<bool> {
        Ok(self.documents.read::<Timestamp>(report_key(pass)).await?.value.is_some())
    }

    pub async fn mark_reported(&self, pass: &PassId) -> Result<()> {
        self.documents.update(report_key(pass), |reported| *reported = reported.or(Some(Timestamp::now()))).await
    }
}
