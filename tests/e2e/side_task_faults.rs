//! The fault matrix for a deep copy with its archive, a mart and its export; and readers meanwhile.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use libtest_mimic::Trial;
use nightshift_core::run::payload::{RunInput, Step};

use crate::fault_matrix::{Way, share_out};
use crate::rig::proxy::{Aim, Call, Fault};
use crate::rig::{Injection, Rig, Run};
use crate::support::{Database, block_on, lab, read_object};

const STEPS: [Step; 3] = [Step::Upkeep, Step::Derive, Step::Export];

pub fn trials() -> Vec<Trial> {
    crate::trials![
        upkeep_a_mart_and_its_export_survive_a_sample_of_faults,
        a_load_that_races_a_deep_copy_loses_nothing,
        a_reader_sees_whole_tables_through_deep_copies_and_rebuilds,
    ]
}

fn upkeep_a_mart_and_its_export_survive_a_sample_of_faults() {
    run_matrix("side", 13);
}

/// Runs every `stride`th case.
pub fn run_matrix(name: &str, stride: usize) {
    let source = lab().new_source(name);
    let mut clean = Lane::new(&format!("{name}_clean"), &source);
    let calls: Vec<_> = STEPS
        .into_iter()
        .flat_map(|step| {
            let mut run = clean.night_until(step);
            let calls = clean.rig.step(&mut run).calls;
            clean.rig.finish_run(run);
            calls.into_iter().map(move |call| (step, call))
        })
        .collect();
    let ways = [Way::Refused, Way::ReplyLost, Way::Delayed];
    let cases: Vec<_> = calls.iter().flat_map(|call| ways.map(|way| (call, way))).step_by(stride).collect();
    let lane = |number| Lane::new(&format!("{name}_{number}"), &source);
    share_out(&cases, lane, |lane, ((step, call), way)| lane.run_case(*step, call, *way));
    let count = |step| calls.iter().filter(|(of, _)| *of == step).count();
    println!("fault matrix, {STEPS:?}: {:?} calls, {} cases", STEPS.map(count), cases.len());
}

/// Each night adds two rows to a table, and lets two expire.
struct Lane {
    rig: Rig,
    night: i64,
    /// The ids in each file of the archive, which never changes.
    archived: BTreeMap<String, Vec<u64>>,
}

impl Lane {
    fn new(name: &str, source: &Database) -> Self {
        let rig = Rig::new(name, source, "");
        let settings = "cursor: updated_at, lookback: 0s, deep_copy: daily, retain: {column: updated_at, keep: 1d}";
        rig.publish(
            "",
            settings,
            &[
                ("marts/m.sql", &format!("SELECT id FROM {name}.t")),
                ("marts/m.yaml", "{export: csv, checks: [unique: id]}"),
            ],
        );
        let mut lane = Self { rig, night: 0, archived: BTreeMap::new() };
        lane.whole_night();
        lane.rig
            .warehouse
            .run(&format!("SET ROLE nightshift; CREATE VIEW {name}.v AS SELECT * FROM {name}.t; RESET ROLE"));
        lane.whole_night();
        lane
    }

    fn next_input(&mut self) -> RunInput {
        self.night += 1;
        let (at, id) =
            (jiff::Timestamp::from_second(1_600_000_000 + self.night * 86_400).unwrap(), 1000 + self.night * 2);
        self.rig
            .source
            .run(&format!("INSERT INTO {} VALUES ({id}, 'a', '{at}'), ({id} + 1, NULL, '{at}')", self.rig.name));
        RunInput { at: Some(at.to_string()), select: vec!["t".into()], ..RunInput::default() }
    }

    fn whole_night(&mut self) {
        let input = self.next_input();
        self.rig.whole_night(input);
    }

    fn night_until(&mut self, step: Step) -> Run {
        let input = self.next_input();
        let mut run = self.rig.start(input);
        while run.job.next != step {
            if run.is_over() {
                run = self.rig.resume(&run.job.id.run);
                assert!(!run.is_over(), "the night never got to {step:?}");
            }
            self.rig.step(&mut run);
        }
        run
    }

    fn run_case(&mut self, step: Step, call: &Call, way: Way) {
        let case = format!("{step:?}, {call:?}, {way:?}");
        let mut run = self.night_until(step);
        let (fault, sdk_retries) = way.fault();
        let stepped = self.rig.step_with(&mut run, Some(Injection { aim: Aim::At(call.clone()), fault, sdk_retries }));
        assert!(stepped.was_hit, "{case}: the call was not made: {:?}", stepped.calls);
        let failed = !self.rig.finish(&mut run);
        assert!(!failed || way == Way::Refused, "{case}: a passing fault failed the step: {:?}", run.job.error);
        self.rig.finish_run(run);
        if let Some(straggler) = stepped.straggler {
            self.whole_night();
            straggler.release();
        }
        self.check(&case);
        // What a refused delete left in an outbox would change the next night's calls.
        for key in block_on(self.rig.bucket().list("outbox/")).unwrap() {
            assert!(
                call.what.starts_with("S3 DELETE") || call.what.contains("listing") || way == Way::Delayed,
                "{case}: {key} is left"
            );
            block_on(self.rig.bucket().delete(&key)).unwrap();
        }
    }

    fn check(&mut self, case: &str) {
        let (rig, bucket, name) = (&self.rig, self.rig.bucket(), &self.rig.name);
        let ids_in = |key: &String| -> Vec<u64> {
            read_object(&bucket, key).lines().filter_map(|line| line.split(',').next()?.parse().ok()).collect()
        };
        let ids_of = |database: &Database, table: &str| -> Vec<u64> {
            database
                .rows(&format!("SELECT id FROM {table} ORDER BY 1"))
                .into_iter()
                .map(|row| row[0].as_ref().unwrap().parse().unwrap())
                .collect()
        };
        let sorted = |mut ids: Vec<u64>| {
            ids.sort_unstable();
            ids
        };
        for key in block_on(bucket.list("lake/")).unwrap() {
            self.archived.entry(key).or_insert_with_key(ids_in);
        }
        let kept = ids_of(&rig.warehouse, &format!("{name}.t"));
        let everywhere = sorted(self.archived.values().flatten().chain(&kept).copied().collect());
        assert_eq!(everywhere, ids_of(&rig.source, name), "{case}");
        assert_eq!(kept.len(), 4, "{case}");
        for other in ["v", "m"] {
            assert_eq!(ids_of(&rig.warehouse, &format!("{name}.{other}")), kept, "{case}");
        }
        let exports = block_on(bucket.list("exports/")).unwrap();
        let latest = exports.last().unwrap().strip_suffix("_manifest.json").unwrap();
        assert_eq!(
            sorted(exports.iter().filter(|key| key.starts_with(latest)).flat_map(ids_in).collect()),
            kept,
            "{case}"
        );
        assert_eq!(
            rig.warehouse.text(&format!("SELECT tablename FROM pg_tables WHERE schemaname = '{name}' ORDER BY 1")),
            "m, t",
            "{case}"
        );
        let state = rig.table_state();
        assert_eq!((state.lock, state.upkeep.open), (None, None), "{case}");
    }
}

/// The copy is made; a load takes the table over and commits; only then does the swap arrive.
fn a_load_that_races_a_deep_copy_loses_nothing() {
    let mut lane = Lane::new("raced", &lab().new_source("raced"));
    let submissions =
        |calls: &[Call]| calls.iter().filter(|call| call.what == "Data API BatchExecuteStatement").count();
    let mut clean = lane.night_until(Step::Upkeep);
    let swap =
        Call { what: "Data API BatchExecuteStatement".into(), nth: submissions(&lane.rig.step(&mut clean).calls) - 1 };
    lane.rig.finish_run(clean);

    let mut copying = lane.night_until(Step::Upkeep);
    let held =
        lane.rig.step_with(&mut copying, Some(Injection { aim: Aim::At(swap), fault: Fault::Held, sdk_retries: true }));
    assert_eq!(
        lane.rig.warehouse.text("SELECT count(*) FROM pg_tables WHERE schemaname = 'raced' AND tablename LIKE '%next'"),
        "1"
    );
    block_on(lane.rig.state().unlock(&lane.rig.table, |_| true)).unwrap();
    let input = lane.next_input();
    let mut load = lane.rig.start(input);
    assert!(lane.rig.finish(&mut load));
    held.straggler.unwrap().release();
    assert!(!lane.rig.finish(&mut copying));
    lane.rig.finish_run(load);
    lane.check("after the race");
}

fn a_reader_sees_whole_tables_through_deep_copies_and_rebuilds() {
    read_through_swaps(12);
}

pub fn read_through_swaps(nights: u8) {
    let rig = Rig::new("busy", &lab().new_source("busy"), "");
    let files = [
        ("models/late.sql", "SELECT id FROM busy.t"),
        ("marts/m.sql", "SELECT id FROM busy.t"),
        ("marts/m.yaml", "rebuild: always"),
    ];
    rig.publish("", "cursor: updated_at, deep_copy: daily", &files);
    let night = |number: i64| RunInput {
        at: Some(jiff::Timestamp::from_second(1_700_000_000 + number * 86_400).unwrap().to_string()),
        ..RunInput::default()
    };
    rig.whole_night(night(0));
    rig.warehouse.run(
        "CREATE ROLE busy_ann LOGIN; CREATE ROLE busy_reader LOGIN; GRANT busy_ann TO nightshift; GRANT ALL ON SCHEMA busy TO busy_ann;
         GRANT SELECT ON busy.t, busy.m TO busy_ann; SET ROLE busy_ann; CREATE VIEW busy.inner_view AS SELECT * FROM busy.t;
         CREATE VIEW busy.outer_view AS SELECT i.id FROM busy.inner_view AS i JOIN busy.t USING (id); CREATE VIEW busy.on_mart AS SELECT * FROM busy.m;
         RESET ROLE; GRANT USAGE ON SCHEMA busy TO busy_reader; GRANT SELECT ON ALL TABLES IN SCHEMA busy TO busy_reader",
    );
    let is_over = AtomicBool::new(false);
    let (reads, versions) = std::thread::scope(|scope| {
        let reading = scope.spawn(|| {
            let (reader, mut reads) = (rig.warehouse.session(), 0);
            reader.run("SET ROLE busy_reader");
            for name in ["t", "inner_view", "outer_view", "late", "m", "on_mart"]
                .iter()
                .cycle()
                .take_while(|_| !is_over.load(Ordering::Relaxed))
            {
                assert_eq!(reader.text(&format!("SELECT count(*) FROM busy.{name}")), "12");
                reads += 1;
            }
            reads
        });
        let swapping = scope.spawn(|| {
            let version = |number| {
                rig.whole_night(night(number));
                rig.warehouse.text("SELECT 'busy.t'::regclass::oid UNION SELECT 'busy.m'::regclass::oid")
            };
            (1..=nights.into())
                .map(version)
                .flat_map(|oids| oids.split(", ").map(str::to_owned).collect::<Vec<_>>())
                .collect::<std::collections::BTreeSet<_>>()
        });
        let versions = swapping.join();
        is_over.store(true, Ordering::Relaxed);
        (reading.join().unwrap(), versions.unwrap().len())
    });
    println!("{reads} reads went by {versions} swaps");
    assert_eq!(versions, 2 * usize::from(nights));
}
