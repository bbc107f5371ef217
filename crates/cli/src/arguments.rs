//! The command line's grammar and help.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use nightshift_core::cursor::Lookback;
use nightshift_core::time::Length;

/// Keeps a Redshift warehouse and its marts in step with production databases.
#[derive(Parser)]
#[command(
    name = "nightshift",
    version,
    after_help = "To begin:\n  nightshift init --example shop\n  nightshift local up\n  nightshift run\n\nExit status: 0 done, 1 the work failed, 2 the call or the project is wrong."
)]
pub struct Arguments {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
pub struct Global {
    /// The project's folder
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    pub project: PathBuf,
    /// An environment on AWS, from nightshift.yaml [default: the local stack]
    #[arg(long, global = true, value_name = "NAME")]
    pub env: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a project in the folder
    #[command(after_help = "Example:\n  nightshift init --example shop")]
    Init {
        /// Start from a working example
        #[arg(long)]
        example: Option<Example>,
    },
    /// Print a source's tables as YAML, for the `tables:` of its file
    #[command(
        after_help = "Examples:\n  nightshift discover app >> sources/app.yaml\n  nightshift discover logs --input samples/visits"
    )]
    Discover {
        source: String,
        /// For a source of files: the prefix of one table. Without it, each folder under landing/ is one
        #[arg(long, value_name = "PREFIX")]
        from: Option<String>,
        /// For a source of files: a file or a folder on this machine to sample, with no stack
        #[arg(long, value_name = "PATH")]
        input: Option<PathBuf>,
    },
    /// Bring another tool's project into this one
    #[command(subcommand)]
    Import(ImportCommand),
    /// Print the SQL that lets a source's log be read, or that ends it
    #[command(subcommand)]
    Changes(ChangesCommand),
    /// Check the project's files, offline
    Check,
    /// Print a model's rows from the files as they now are, and publish nothing
    #[command(after_help = "Example:\n  nightshift show daily_sales --limit 5")]
    Show {
        name: String,
        /// How many rows at most
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(..=100_000))]
        limit: u32,
    },
    /// Run the checks on the tables as they are, and show some rows that fail
    #[command(after_help = "Example:\n  nightshift test --select tag:finance")]
    Test(Selection),
    /// List the models and marts that the project no longer has, and drop them
    #[command(after_help = "Example:\n  nightshift prune --env prod --yes")]
    Prune {
        /// Drop them without asking. Without this or a terminal, they are only listed
        #[arg(long, short)]
        yes: bool,
    },
    /// Write one HTML page of all tables: columns, descriptions, checks and lineage
    #[command(after_help = "Example:\n  nightshift catalog --env prod --to catalog.html")]
    Catalog {
        #[arg(long, value_name = "FILE", default_value = "catalog.html")]
        to: PathBuf,
    },
    /// Show what the next run would do, and change nothing
    #[command(after_help = "Examples:\n  nightshift plan --select orders --sql\n  nightshift plan --egress")]
    Plan(PlanOptions),
    /// Check the sources, the bucket and the warehouse, and say how to mend what is wrong
    #[command(after_help = "Examples:\n  nightshift doctor --env prod\n  nightshift doctor --env prod --sql")]
    Doctor {
        /// Instead, run analysts' statements and print each answer that is not the local stand-in's
        #[arg(long)]
        sql: bool,
    },
    /// Write a whole table as standard CSV chunks, with no stack
    #[command(
        after_help = "Examples:\n  nightshift extract orders --to out\n  nightshift extract visits --input visits.csv --to out"
    )]
    Extract {
        table: String,
        /// The folder for the chunks
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
        /// For a source of files: the file or the folder to read
        #[arg(long, value_name = "PATH")]
        input: Option<PathBuf>,
    },
    /// Start and stop the local stack
    #[command(subcommand)]
    Local(LocalCommand),
    /// Create or update the stack, and publish the project
    #[command(after_help = "Examples:\n  nightshift deploy --env prod --dry-run\n  nightshift deploy --env prod --yes")]
    Deploy(DeployOptions),
    /// Load what changed and rebuild the marts
    #[command(
        after_help = "Examples:\n  nightshift run\n  nightshift run --env prod --select orders --at 2026-12-24T02:00"
    )]
    Run {
        #[command(flatten)]
        options: RunOptions,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        scheduling: Scheduling,
    },
    /// Follow a run to its end, and give its result
    #[command(after_help = "Example:\n  nightshift wait nightly-2026-12-24 --env prod")]
    Wait {
        /// A run, or the --id that it was given
        run: String,
    },
    /// Do what a run left undone
    #[command(after_help = "Example:\n  nightshift resume --env prod")]
    Resume {
        /// [default: the latest run that did not succeed]
        run: Option<String>,
        #[command(flatten)]
        accept: Accept,
    },
    /// Read a range of the cursor again, leaving the watermark alone
    #[command(after_help = "Example:\n  nightshift backfill --from 2026-12-01 --to 2026-12-08 --select orders")]
    Backfill(BackfillOptions),
    /// Read a table anew, or build an incremental mart from nothing; readers keep the old rows until it is done
    #[command(after_help = "Example:\n  nightshift reload orders")]
    Reload(ReloadOptions),
    /// Compare tables with their sources, and name the rows that differ
    #[command(after_help = "Example:\n  nightshift verify orders --repair")]
    Verify(VerifyOptions),
    /// Export marts as they are, without building them again
    #[command(after_help = "Example:\n  nightshift export daily_sales")]
    Export {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        accept: Accept,
    },
    /// Load archived or removed rows into a table beside the original
    #[command(
        after_help = "Examples:\n  nightshift restore orders --from 2025-01-01 --to 2025-02-01\n  nightshift restore orders --removed"
    )]
    Restore(RestoreOptions),
    /// Take one subject out of every table and every copy, for good
    #[command(
        after_help = "Examples:\n  nightshift erase person ann@example.com --dry-run\n  nightshift erase customer 42 --tenant t_acme --yes"
    )]
    Erase(EraseOptions),
    /// Take the values of a column that is `drop` out of the table's copies too
    #[command(after_help = "Example:\n  nightshift purge customers.birth_date --yes")]
    Purge {
        #[arg(value_name = "TABLE.COLUMN")]
        column: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Remove a table that the project no longer has, with its archive and its files
    #[command(after_help = "Example:\n  nightshift drop old_orders --yes")]
    Drop {
        table: String,
        /// Drop it although it holds rows that its source cannot give again
        #[arg(long)]
        discard_history: bool,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Delete an environment's stack, and list what outlives it
    #[command(after_help = "Example:\n  nightshift destroy --env pr-412 --yes")]
    Destroy(Confirmation),
    /// Stop a run and free its tables
    Cancel {
        /// [default: the one that is going]
        run: Option<String>,
    },
    /// Free tables whose runs have ended
    Unlock {
        /// [default: every such table]
        table: Option<String>,
        /// Free the table even if its run is still going; that run then fails it
        #[arg(long, requires = "table")]
        force: bool,
    },
    /// Show the latest run, and each table's last success, lock and watermark
    #[command(after_help = "Example:\n  nightshift status --env prod --max-age 26h")]
    Status {
        /// Exit with 1 if a table's last success is older, such as 26h
        #[arg(long, value_name = "LENGTH")]
        max_age: Option<Length>,
    },
    /// List runs, or show one run's tables and steps
    History {
        run: Option<String>,
        /// How many runs to list
        #[arg(long, default_value_t = 10)]
        limit: usize,
    },
    /// Write one HTML page about a run: its timeline, lineage, past nights and cost
    #[command(after_help = "Example:\n  nightshift report --env prod --to last-night.html")]
    Report(ReportOptions),
    /// Print the script that completes commands in a shell
    #[command(
        after_help = "Example:\n  nightshift completions bash > ~/.local/share/bash-completion/completions/nightshift"
    )]
    Completions { shell: clap_complete::Shell },
    /// Run one statement in the warehouse
    #[command(after_help = "Example:\n  nightshift sql 'SELECT COUNT(*) FROM original.orders'")]
    Sql {
        #[arg(allow_hyphen_values = true, required_unless_present = "failing")]
        query: Option<String>,
        /// Show some of the rows that fail this model's or mart's checks
        #[arg(long, value_name = "NAME", conflicts_with = "query")]
        failing: Option<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Example {
    Shop,
}

#[derive(Subcommand)]
pub enum ChangesCommand {
    /// Print the SQL that the database's owner runs for the tables with `changes: log`
    #[command(after_help = "Example:\n  nightshift changes setup app --env prod > setup.sql")]
    Setup(ChangesOptions),
    /// Print the SQL that undoes it
    #[command(after_help = "Example:\n  nightshift changes teardown app --env prod > teardown.sql")]
    Teardown(ChangesOptions),
}

#[derive(Args)]
pub struct ChangesOptions {
    pub source: String,
    /// The user that Nightshift logs in as; for MySQL, NAME or NAME@HOST [default: that of the source's URL]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
}

#[derive(Subcommand)]
pub enum ImportCommand {
    /// Write a dbt project's models, macros, tests, seeds and snapshots into this project, and list what is left out
    #[command(after_help = "Example:\n  nightshift import dbt ../analytics")]
    Dbt {
        /// The folder of dbt_project.yml
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum LocalCommand {
    /// Start the stack on loopback, installing its tools the first time
    Up,
    /// Stop the stack
    Down {
        /// Delete its data too
        #[arg(long)]
        delete: bool,
    },
    /// Print the stack's settings as `export` lines
    Env,
    /// Run a SQL file in a source that the stack made from seeds/SOURCE.sql
    Feed { source: String, file: PathBuf },
    /// Put a file in the stack's bucket
    #[command(after_help = "Example:\n  nightshift local put visits.csv landing/visits/2026-12-24.csv")]
    Put {
        file: PathBuf,
        /// One that ends in a slash takes the file's own name
        key: String,
    },
    #[command(hide = true)]
    Standin { state: PathBuf },
}

#[derive(Args)]
pub struct Accept {
    /// Let this table, or this source's tables, pass the guards once
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub accept: Vec<String>,
}

#[derive(Args)]
pub struct Consent {
    #[command(flatten)]
    pub accept: Accept,
    /// Let it remove rows that the source cannot give again
    #[arg(long)]
    pub discard_history: bool,
}

#[derive(Args, Default)]
pub struct Scheduling {
    /// Any text of up to 200 bytes. Sent again, it joins that run, resumes it, or gives its result
    #[arg(long, value_name = "KEY")]
    pub id: Option<String>,
    /// Return once the run has begun
    #[arg(long)]
    pub no_wait: bool,
}

#[derive(Args)]
pub struct Confirmation {
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct EraseOptions {
    /// As the tables' `subject` has it, such as person
    pub kind: String,
    /// The subject, as the source has it. It leaves this machine only as a keyed hash
    #[arg(allow_negative_numbers = true)]
    pub value: String,
    /// The one schema in which the value means this subject, or * for all
    #[arg(long, value_name = "SCHEMA")]
    pub tenant: Option<String>,
    /// Count what would go, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub confirmation: Confirmation,
}

#[derive(Args)]
pub struct RunOptions {
    /// The run's logical time, such as 2026-12-25T02:00:00+09:00 [default: now]
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub struct Selection {
    /// Only these tables, and what depends on them. A name may be a glob, a folder or tag:NAME
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub select: Vec<String>,
    /// Without what depends on them
    #[arg(long, requires = "select")]
    pub only: bool,
    /// With what they depend on
    #[arg(long, requires = "select")]
    pub upstream: bool,
}

#[derive(Args)]
pub struct BackfillOptions {
    /// A date, a time or an id
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    pub from: String,
    /// The end of the range, which is not included
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    pub to: String,
    /// How much commits at a time, such as 6h [default: a day]
    #[arg(long, value_name = "LENGTH")]
    pub window: Option<Lookback>,
    /// Only these tables, and what depends on them [default: every table with a cursor]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub select: Vec<String>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct ReloadOptions {
    #[arg(required = true, value_name = "TABLE")]
    pub tables: Vec<String>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct VerifyOptions {
    /// [default: every table that can be verified]
    #[arg(value_name = "TABLE")]
    pub tables: Vec<String>,
    /// The same, as other commands spell it
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub select: Vec<String>,
    /// Load the ranges that differ again, and rebuild what depends on them
    #[arg(long)]
    pub repair: bool,
    #[command(flatten)]
    pub accept: Accept,
}

#[derive(Args)]
pub struct RestoreOptions {
    pub table: String,
    /// A date or a time, by the table's retention column
    #[arg(long, value_name = "T", required_unless_present = "removed")]
    pub from: Option<String>,
    /// The end of the range, which is not included
    #[arg(long, value_name = "T", required_unless_present = "removed")]
    pub to: Option<String>,
    /// Instead, the rows that a run removed in the last 30 days [default: the latest that removed any]
    #[arg(long, value_name = "RUN", conflicts_with_all = ["from", "to"])]
    pub removed: Option<Option<String>>,
    /// The new table's name [default: TABLE_restored]
    #[arg(long, value_name = "NAME")]
    pub into: Option<String>,
}

#[derive(Args)]
pub struct PlanOptions {
    #[command(flatten)]
    pub run: RunOptions,
    /// Show the SQL too
    #[arg(long)]
    pub sql: bool,
    /// Instead, list every column that leaves production, and how. This needs no stack
    #[arg(long, conflicts_with_all = ["sql", "at", "select"])]
    pub egress: bool,
}

#[derive(Args)]
pub struct DeployOptions {
    /// Where the function binaries are [default: beside this program]
    #[arg(long, value_name = "DIR")]
    pub functions: Option<PathBuf>,
    /// Show the changes, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Turn the schedules on without trying the warehouse first
    #[arg(long)]
    pub start_schedules: bool,
    /// Do not ask. Without a terminal, nothing is asked either
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct ReportOptions {
    /// [default: the latest, not counting those that files or a table's own schedule started]
    pub run: Option<String>,
    #[arg(long, value_name = "FILE", default_value = "report.html")]
    pub to: PathBuf,
    /// How many runs to chart
    #[arg(long, default_value_t = 14)]
    pub nights: usize,
}
