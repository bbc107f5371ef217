//! Surveys tables as a run would, and keeps nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use nightshift_core::changes::files::KeyFiles;
use nightshift_core::changes::health::Health;
use nightshift_core::changes::state::LogState;
use nightshift_core::failure::Result;
use nightshift_core::load::survey::Survey;
use nightshift_core::name::TableName;
use nightshift_core::run::examination::{Examined, Inquiry};
use nightshift_core::source::occasion::Occasion;
use nightshift_core::spec::load::LoadSpec;
use nightshift_core::state::table::TableState;

use crate::changes::Log;
use crate::connection::Source;
use crate::discover::LARGE_BYTES;
use crate::survey;
use crate::survey::request::SurveyRequest;

/// Someone is waiting, and there may be a thousand tables.
const PATIENCE: Duration = Duration::from_secs(2);

impl Source {
    pub async fn examine(mut self, inquiry: &Inquiry) -> BTreeMap<TableName, Result<Examined, String>> {
        let mut tables = BTreeMap::new();
        for (spec, state) in &inquiry.tables {
            let examined = self.examine_table(spec, state, inquiry).await;
            tables.insert(
                spec.table.clone(),
                examined.map_err(|failure| failure.explain(&inquiry.environment).to_string()),
            );
        }
        self.close().await;
        tables
    }

    /// `log` is awaited once this connection has closed.
    pub async fn examine_log(
        mut self,
        log: impl Future<Output = Result<Box<dyn Log>>>,
        inquiry: &Inquiry,
        state: &LogState,
    ) -> Result<Health> {
        let watch = self.watch(&Vec::from_iter(inquiry.tables.iter().map(|(spec, _)| spec.clone()))).await;
        self.close().await;
        let (watch, mut log) = (watch?, log.await?);
        let health = log.health(&watch, state.position.as_ref()).await;
        log.close(false).await;
        health
    }

    async fn examine_table(&mut self, spec: &LoadSpec, state: &TableState, inquiry: &Inquiry) -> Result<Examined> {
        let occasion =
            Occasion { lacks_rows: state.lacks_rows(spec, &inquiry.now), ..Occasion::nightly(state.loaded.as_ref()) };
        let (usual, no_keys) = (SurveyRequest::new(spec, occasion, inquiry.snapshot_id, PATIENCE), KeyFiles::default());
        let request = SurveyRequest {
            watermark: &state.watermark,
            pending_watermark: state.pending_watermark.as_ref(),
            // Which keys the next run finds in the log is not known yet.
            logged: state.log_mark.map(|_| &no_keys),
            positions: inquiry.positions.get(&spec.table).unwrap_or(usual.positions),
            ..usual
        };
        let survey = match spec.source.shut_window(Timestamp::now()) {
            Some(why) => Survey {
                warnings: vec![format!("its rows were not looked at, as {why}")],
                ..survey::outline(self.database.as_mut(), &request).await?
            },
            None => self.survey(&request).await?,
        };
        let mut survey = survey.in_view_of(spec, state);
        // The cuts are values of the key, and this is stored where no erasure looks.
        let of_tenants = survey.tenants.iter_mut().flat_map(|batch| {
            batch.pieces.clear();
            batch.tenants.iter_mut().flat_map(|tenant| &mut tenant.slices)
        });
        of_tenants.chain(&mut survey.slices).for_each(|slice| (slice.from, slice.until) = (None, None));
        let (shape, dialect) = (&survey.shape, self.database.dialect());
        let of_tenants =
            survey.tenants.iter().flat_map(|batch| batch.tenants.iter().map(|tenant| batch.shape_of(tenant)));
        let shapes: Vec<_> = of_tenants.chain(spec.tenancy.is_none().then(|| shape.clone())).collect();
        // A survey may read no column at all, and so miss that the user may not.
        for shape in shapes {
            let outputs = nightshift_core::name::listed(shape.columns.iter().map(|column| dialect.output(column)));
            self.database.query(&format!("SELECT {outputs} {} LIMIT 0", dialect.rows(&shape.relation, &[]))).await?;
        }
        let listed = self.database.list(Some(&[&shape.relation.name])).await?;
        let mut unindexed = Vec::new();
        if let Some(table) =
            listed.iter().find(|table| table.relation() == shape.relation && table.bytes >= LARGE_BYTES)
        {
            let indexed = self.database.indexed_columns(table).await?;
            unindexed.extend(
                shape.at(&shape.cursor).map(|column| column.source.name.clone()).filter(|name| !indexed.contains(name)),
            );
        }
        Ok(Examined { survey, unindexed })
    }
}
