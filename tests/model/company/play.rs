//! Draws one history and plays it. Every run meets faults, and is judged when it has ended.

use fastrand::Rng;
use nightshift_core::spec::source::Engine;
use serde_json::{Value, json};

use super::expected::Expected;
use super::settings::{Lost, Settings};
use super::source::{PEOPLE, Source, address, secret};
use crate::world::{Aim, Fault, World, erasure};

const FAULTS: [Fault; 4] = [Fault::KillBefore, Fault::KillAfter, Fault::LoseReply, Fault::Hold];

struct Player<'a> {
    world: &'a World,
    rng: Rng,
    settings: Settings,
    source: Source<'a>,
    expected: Expected,
    /// That of the last load.
    snapshot_id: String,
    script: Vec<String>,
}

pub fn play(seed: u64) {
    let (world, mut rng) = (World::new(), Rng::with_seed(seed));
    let settings = Settings::draw(&mut rng);
    let (source, script) = (Source::new(&world, settings.is_mysql), vec![format!("Seed {seed}: {settings:?}")]);
    let (expected, snapshot_id) = Default::default();
    let mut player = Player { world: &world, rng, settings, source, expected, snapshot_id, script };
    player.begin();
    for _ in 0..player.rng.u32(4..7) {
        player.pass_a_day();
    }
    for tenant in Vec::from_iter(player.source.tenants.keys().copied()) {
        player.source.drop_tenant(tenant);
    }
}

impl Drop for Player<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\n", self.script.join("\n  "));
        }
    }
}

impl Player<'_> {
    fn has_tenants(&self) -> bool {
        self.settings.missing_schema.is_some()
    }

    fn begin(&mut self) {
        for tenant in 0..if self.has_tenants() { 3 } else { 1 } {
            self.source.add_tenant(tenant);
            (0..4).for_each(|id| drop(self.source.write(tenant, id)));
        }
        if self.settings.goes_by_log() && !self.settings.is_mysql {
            let setup = self.world.log_setup(Engine::Postgres, "db", &["t"], "postgres");
            self.world.postgres(&format!("BEGIN; SET LOCAL search_path = {}; {setup} COMMIT", self.source.schema(0)));
        }
        self.publish();
        self.load(json!({}));
    }

    fn publish(&mut self) {
        let files = self.settings.files(&self.source.stem);
        self.script.push(format!("publish {}, paused: {}", self.settings.table(), self.settings.is_paused));
        self.world.publish(&files.each_ref().map(|(path, text)| (*path, text.as_str())));
    }

    fn pass_a_day(&mut self) {
        self.world.advance("1d");
        for _ in 0..self.rng.u32(..8) {
            let has_tenants = self.has_tenants();
            self.script.push(self.source.change(&mut self.rng, has_tenants));
            // Nobody could tell a schema that has come back at once from one whose rows were all changed.
            if self.script.last().is_some_and(|sql| sql.starts_with("DROP")) {
                break;
            }
        }
        self.world.advance("1h");
        self.settings.renamings += usize::from(self.rng.u32(..5) == 0);
        self.settings.is_paused = self.rng.u32(..6) == 0;
        self.publish();
        if self.rng.u32(..3) == 0 {
            self.erase();
        }
        let table = self.settings.table();
        match self.rng.u32(..8) {
            _ if self.settings.is_paused => return self.succeed(json!({})),
            0 => {
                self.expected.discard();
                self.load(json!({ "select": [table], "reload": true, "discard_history": true }));
            }
            _ => self.load(json!({})),
        }
        match (self.rng.u32(..5), self.settings.cursor) {
            (0, Some(cursor)) if self.settings.mode != "history" => {
                let (from, to) = if cursor == "at" { ("2024-01-01", "2024-04-01") } else { ("0", "1000") };
                self.succeed(json!({ "select": [table], "backfill": { "from": from, "to": to } }));
            }
            // It fails where no row was ever removed.
            (1, _) => {
                self.script.push("restore".into());
                self.world.run(json!({ "select": [table], "restore": { "removed": true } }));
                self.search();
            }
            _ => {}
        }
    }

    fn load(&mut self, mut input: Value) {
        if self.settings.missing_schema == Some("fail") && self.expected.misses_a_tenant(&self.source.tenants) {
            let refused = self.run(&input);
            assert!(refused["reason"].to_string().contains("no longer matches a table in"), "{refused:#}");
            self.judge_table();
            input["accept"] = json!([self.settings.table()]);
        }
        // Whether a guard stops it depends on which rows are read again. A case has that.
        if std::mem::take(&mut self.source.has_new_schema) && self.settings.mode == "append" {
            input["accept"] = json!([self.settings.table()]);
        }
        let may_seem_another = std::mem::take(&mut self.source.seems_recreated)
            && self.settings.mode == "append"
            && self.expected.has_a_changed_row(&self.source.tenants);
        self.snapshot_id = self.world.now().strftime("%Y%m%d%H%M%S").to_string();
        let mut report = self.run(&input);
        if may_seem_another && report["reason"].to_string().contains("seems to be another table") {
            self.judge_table();
            input["accept"] = json!([self.settings.table()]);
            report = self.run(&input);
        }
        self.expected.load(&self.settings, &self.source.tenants);
        self.judge_success(&report);
    }

    fn erase(&mut self) {
        let person = self.rng.u32(..PEOPLE);
        let tenant = Some(self.rng.u32(..3)).filter(|_| self.has_tenants() && self.rng.bool());
        let others: Vec<_> =
            self.whole_table().into_iter().filter(|row| !row.contains(&secret(person, tenant))).collect();
        self.expected.erase(person, tenant);
        self.script.push(format!("erase {person} in {tenant:?}"));
        let schema = tenant.map(|tenant| self.source.schema(tenant));
        self.succeed(erasure(&address(person), schema.as_deref()));
        assert_eq!(self.whole_table(), others, "the others' rows, with their snapshots and versions");
    }

    /// Under whichever name it has.
    fn whole_table(&self) -> Vec<String> {
        let name = self
            .world
            .warehouse("SELECT tablename FROM pg_tables WHERE schemaname = 'original' AND tablename ~ '^t[0-9]+$'");
        assert_eq!(name.rows.len(), 1, "{name}");
        let rows = self.world.warehouse(&format!("SELECT whole::text FROM original.{name} AS whole ORDER BY 1"));
        rows.rows.into_iter().flatten().flatten().collect()
    }

    fn succeed(&mut self, input: Value) {
        let report = self.run(&input);
        self.judge_success(&report);
    }

    fn judge_success(&self, report: &Value) {
        assert_eq!(report["status"], "succeeded", "{report:#}");
        self.judge_table();
        let [table, mart] = [format!("original.{}", self.settings.table()), "mart.m".into()]
            .map(|name| self.world.warehouse(&format!("SELECT id, email, note FROM {name} ORDER BY 1, 2, 3")).rows);
        assert_eq!(mart, table, "the mart");
        self.search();
    }

    /// If the run is cancelled, it is sent again as a scheduler would.
    fn run(&mut self, input: &Value) -> Value {
        let mut input = input.clone();
        input["id"] = json!(format!("key {}", self.script.len()));
        self.script.push(format!("run {input}"));
        let (mut run, mut faults) = (self.world.start(input.clone()), self.rng.u32(..4));
        while let Some(step) = run.next_step().map(str::to_owned) {
            if faults == 0 || self.rng.u32(..5) > 0 {
                run.step();
                continue;
            }
            let (aim, fault) = (Aim::Write(self.rng.usize(..8)), self.rng.choice(FAULTS).unwrap());
            if run.step_with(aim, fault) {
                faults -= 1;
                self.script.push(format!("  {fault:?} at {aim:?} of {step}"));
                if step != "plan" && run.next_step().is_some() && self.rng.u32(..3) == 0 {
                    self.script.push("  cancel".into());
                    run.cancel();
                    self.world.settle();
                    run = self.world.start(input.clone());
                }
            }
        }
        self.world.release();
        self.world.settle();
        run.report()
    }

    fn judge_table(&self) {
        let Settings { mode, .. } = self.settings;
        let tenant = if self.has_tenants() { "split_part(tenant, '_', 2)" } else { "0::text" };
        let extra = if mode == "append" { "0" } else { "COALESCE(to_jsonb(whole)->>'extra', '0')" };
        let is_marked = if self.settings.lost() == Lost::IsMarked { "_deleted_at IS NOT NULL" } else { "false" };
        let is_current = match mode {
            "snapshot" => format!("snapshot_id = {}", self.snapshot_id),
            "history" => "_valid_to IS NULL".into(),
            _ => "true".into(),
        };
        let found = self.world.warehouse(&format!(
            "SELECT concat_ws('|', {tenant}, id, note, {extra}, ({is_marked})::text) FROM original.{} AS whole WHERE {is_current} ORDER BY 1",
            self.settings.table()
        ));
        assert_eq!(Vec::from_iter(found.rows.into_iter().flatten().flatten()), self.expected.lines(&self.settings));
    }

    fn search(&self) {
        for &(person, tenant) in &self.expected.erased {
            for text in [Some(secret(person, tenant)), tenant.is_none().then(|| address(person))].iter().flatten() {
                assert_eq!(self.world.places_with(text), [""; 0], "these hold {text}");
            }
        }
    }
}
