//! The long forms of other tests, which `make soak` runs.

use libtest_mimic::Trial;
use nightshift_core::spec::limits::{MAX_DERIVED, MAX_TABLES};

use crate::fault_matrix::{Load, Way, run_matrix};
use crate::schedules::first_failure;
use crate::support::Site;

pub fn trials() -> Vec<Trial> {
    let long = crate::trials![
        many_schedules,
        the_whole_fault_matrix,
        the_whole_fault_matrix_of_side_tasks,
        many_rollups,
        many_runs_under_writers,
        many_swaps_under_a_reader,
        a_project_at_the_limits_runs,
        five_hundred_tenants,
        verify_finds_three_faults_in_a_million_rows
    ];
    long.into_iter().map(|trial| trial.with_ignored_flag(true)).collect()
}

fn many_schedules() {
    let count = std::env::var("NIGHTSHIFT_SOAK_SCHEDULES").map_or(1000, |count| count.parse().unwrap());
    assert_eq!(first_failure("soak", 0..count, false), None);
    println!("{count} schedules ended equal to the source");
}

fn the_whole_fault_matrix() {
    let ways = [
        Way::Refused,
        Way::ReplyLost,
        Way::Delayed,
        Way::Throttled,
        Way::ReplyLostAndFunctionDies,
        Way::DelayedBriefly,
    ];
    run_matrix("whole_changes", Load::Changes, &ways, 1);
    run_matrix("whole_sliced", Load::SlicedWithDeletes, &ways[..3], 1);
    run_matrix("whole_first", Load::First, &ways[..3], 1);
    run_matrix("whole_reload", Load::Reload, &ways[..3], 1);
}

fn the_whole_fault_matrix_of_side_tasks() {
    crate::side_task_faults::run_matrix("whole_side", 1);
}

fn many_rollups() {
    crate::rollups::play("many_rollups", 3..30);
}

fn many_runs_under_writers() {
    crate::writers::run_under_writers("many_writers", 20);
}

fn many_swaps_under_a_reader() {
    crate::side_task_faults::read_through_swaps(50);
}

fn verify_finds_three_faults_in_a_million_rows() {
    crate::verify::find_three_faults("million", 1_000_000);
}

fn five_hundred_tenants() {
    let [few, many] = [50, 500].map(|tenants| crate::tenants::play(&format!("tenants{tenants}x"), tenants).1);
    for (night, (few, many)) in ["first", "changed", "quiet"].iter().zip(few.iter().zip(many)) {
        println!(
            "{night} night: {few:.1?} for 50 tenants, {many:.1?} for 500, {:.1} times",
            many.div_duration_f64(*few)
        );
    }
}

fn a_project_at_the_limits_runs() {
    let tables: Vec<_> =
        (0..MAX_TABLES).map(|number| format!("t{number}: {{from: orders, cursor: updated_at}}")).collect();
    let site = Site::with_orders("limits", 3);
    site.tables(&tables.join("\n"));
    site.settings("concurrency: {derive: 4}");
    for number in 0..MAX_DERIVED {
        let input = if number % 5 == 0 { format!("original.t{number}") } else { format!("mart.m{}", number - 1) };
        site.write(&format!("marts/m{number}.sql"), &format!("SELECT id + 1 AS id FROM {input}"));
    }
    let run = site.succeeds(&["run"]).json();
    let tables = run["tables"].as_array().unwrap();
    assert_eq!(tables.iter().filter(|table| table["status"] == "succeeded").count(), MAX_TABLES + MAX_DERIVED);
    assert_eq!(tables.iter().filter_map(|table| table["inserted"].as_u64()).sum::<u64>(), 3000);
    assert_eq!(site.query("SELECT sum(id) FROM mart.m499"), "21");
    println!("{} tables ran from {} to {}", tables.len(), run["started"], run["ended"]);
}
