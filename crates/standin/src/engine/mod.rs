//! Runs submitted statements in the background.

mod columns;
mod late_views;
mod pool;
mod registry;
mod result;
mod session;
mod statement;

use std::{
    convert::Infallible,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicI64, Ordering},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use pool::Pool;
pub use registry::Admission;
use registry::Registry;
pub use result::{ResultColumn, ResultSet};
use session::Session;
pub use statement::{Mode, Statement, Status, Step};
use tokio_postgres::{Client, NoTls};

use crate::{ObjectStore, failure::Failure};

pub struct Engine {
    pool: Pool,
    objects: Arc<dyn ObjectStore>,
    registry: Mutex<Registry>,
    query_ids: AtomicI64,
}

impl Engine {
    pub fn new(postgres: tokio_postgres::Config, objects: Arc<dyn ObjectStore>) -> Self {
        // Load errors outlive this process, so its query ids start beyond an earlier one's.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let query_ids = AtomicI64::new(i64::try_from(now.as_millis()).unwrap_or(1));
        Self { pool: Pool::new(postgres), objects, registry: Mutex::default(), query_ids }
    }

    pub fn submit(self: &Arc<Self>, statement: &Arc<Statement>, token: Option<String>) -> Admission {
        let admission = lock(&self.registry).admit(statement, token);
        if matches!(admission, Admission::New) {
            let (engine, statement) = (self.clone(), statement.clone());
            tokio::spawn(async move { engine.run(&statement).await });
        }
        admission
    }

    pub fn find(&self, id: &str) -> Option<Arc<Statement>> {
        lock(&self.registry).find(id)
    }

    fn next_query_id(&self) -> i64 {
        self.query_ids.fetch_add(1, Ordering::Relaxed)
    }

    async fn run(&self, statement: &Statement) {
        let connect = async { Ok((self.pool.queue().await?, self.pool.take(&statement.database).await?)) };
        let connected = tokio::select! {
            connected = connect => connected,
            () = statement.cancellation() => Err(Failure::cancelled()),
        };
        let (_turn, connection) = match connected {
            Ok(connected) => connected,
            Err(failure) => return self.end(statement, Some(failure.to_string())),
        };
        statement.progress.send_modify(|progress| {
            progress.pid = connection.pid;
            progress.whole.move_to(Status::Started);
        });
        // The session always runs to its end, so a COMMIT that beats a cancellation is reported.
        let error = tokio::select! {
            error = Session::new(self, statement, &connection.client).run() => error,
            never = relay_cancellation(statement, &connection.client) => match never {},
        };
        self.end(statement, error);
        // A cancellation still on its way could strike the connection's next user.
        if !statement.is_cancelled() {
            self.pool.give_back(connection).await;
        }
    }

    fn end(&self, statement: &Statement, error: Option<String>) {
        let status = match error {
            None => Status::Finished,
            Some(_) if statement.is_cancelled() => Status::Aborted,
            Some(_) => Status::Failed,
        };
        let footprint = statement.footprint();
        lock(&self.registry).retire(&statement.id, footprint);
        statement.progress.send_modify(|progress| {
            for step in progress.steps.iter_mut().filter(|step| !step.status.has_ended()) {
                step.move_to(Status::Aborted);
            }
            if let (Mode::Single, [only]) = (statement.mode, &progress.steps[..]) {
                let whole = &mut progress.whole;
                (whole.rows, whole.result, whole.query_id) = (only.rows, only.result.clone(), only.query_id);
            }
            progress.whole.error = error;
            progress.whole.move_to(status);
        });
    }
}

/// Repeats the request, since PostgreSQL ignores one that arrives between statements.
async fn relay_cancellation(statement: &Statement, client: &Client) -> Infallible {
    statement.cancellation().await;
    loop {
        client.cancel_token().cancel_query(NoTls).await.ok();
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
