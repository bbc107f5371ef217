//! The project's own CSV files.

use libtest_mimic::Trial;
use serde_json::json;

use super::assert_has;
use crate::world::World;

pub fn trials() -> Vec<Trial> {
    crate::trials![a_lookup_is_read_as_people_save_it, an_edit_reaches_the_marts_and_a_bad_one_changes_nothing]
}

const TYPES: &str = "SELECT format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = 'original.l'::regclass AND attnum > 0 ORDER BY attnum";

fn a_lookup_is_read_as_people_save_it() {
    let world = World::new();
    for text in [
        "id,zip,rate,day,note\n1,01,1.50,2024-01-31,__NULL__\n2,10,,2024-02-01,it's\n",
        "\u{feff}ID;Zip;Rate;Day;Note\r\n1;01;1,50;2024/01/31;__NULL__\r\n\r\n2;10;;2024/02/01;it's\r\n;;;;\r\n",
    ] {
        world.publish(&[("lookups/l.csv", text)]);
        world.night();
        assert_eq!(
            world.warehouse("SELECT * FROM original.l ORDER BY id"),
            "1|01|1.50|2024-01-31|__NULL__, 2|10|NULL|2024-02-01|it's"
        );
        assert_eq!(world.warehouse(TYPES), "bigint, character varying, numeric, date, character varying");
    }
    world.publish(&[("lookups/l.csv", "id,day\n"), ("lookups/l.yaml", "columns: {id: smallint, day: {type: date}}")]);
    world.night();
    assert_eq!((world.warehouse(TYPES).to_string(), world.leftovers()), ("smallint, date".into(), String::new()));
}

fn an_edit_reaches_the_marts_and_a_bad_one_changes_nothing() {
    let world = World::new();
    let publish =
        |text| world.publish(&[("lookups/l.csv", text), ("marts/m.sql", "SELECT MAX(day) AS day FROM {{ ref('l') }}")]);
    for (text, latest) in [("id,day\n1,2024-01-01", "2024-01-01"), ("id,day\n1,2024-01-02", "2024-01-02")] {
        publish(text);
        world.night();
        assert_eq!(world.mart("day"), latest);
    }
    assert_eq!(world.night()["tables"]["original.l"]["unchanged"], true);
    publish("id,day\n1,03/04/2024");
    assert_has(&world.holds_mart_back(json!({}), "lookups/l.csv")["reason"], "date_order");
    publish("id,day\n1,2024-01-01\n2,2024-01-01,x\n3,2024-01-01");
    let reason = world.holds_mart_back(json!({}), "Mend the row")["reason"].to_string();
    assert!(!reason.contains("bad_rows"), "{reason}");
}
