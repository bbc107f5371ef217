//! Excel workbooks.

use crate::harness::Table;
use crate::xlsx;

pub fn workbook(sheets: &[(&str, &[&str])]) -> Vec<u8> {
    xlsx::workbook(sheets, "")
}

fn holding(settings: &str, rows: &[&str]) -> Table {
    Table::new(settings).file("a.xlsx", workbook(&[("Data", rows), ("Empty", &[])]))
}

#[test]
fn cells_keep_their_types() {
    let columns =
        "columns: {n: 'decimal(9,3)', d: date, at: timestamp, t: time, b: boolean, s: keep}, decimal_mark: ','";
    let rows = [
        "'n|'d|'at|'t|'b|'s",
        "1.234|1@46381|3@46381.5104166667|2@0.75|TRUE|'a,\"b\"\n\\N",
        "'1,5|'25.12.2026|1@46381||0|7",
    ];
    let expected = [
        "1.234|2026-12-25|2026-12-25 12:15:00|18:00:00|true|a,\"b\"\n\\N",
        "1.5|2026-12-25|2026-12-25 00:00:00|∅|false|7",
    ];
    assert_eq!(holding(columns, &rows).rows(), expected);
    assert_eq!(holding(columns, &rows).load_haltingly().unwrap().rows, expected);
}

#[test]
fn a_sheet_is_laid_out_as_freely_as_a_csv() {
    let rows = ["", "|'Sales", "", "|'shop|'n|'note", "|'a|5", "", "|'b|7|'x", "|'Total|12"];
    for columns in ["all", "{shop: keep, n: integer, note: keep}"] {
        holding(&format!("columns: {columns}"), &rows).asks(&["row 8", "`footer_lines:`"]);
        assert_eq!(holding(&format!("columns: {columns}, footer_lines: 1"), &rows).rows(), ["a|5|", "b|7|x"]);
    }
    holding("columns: all", &["'a|'b", "1|2", "1|2|3"]).fails(&["row 3", "`ragged_rows: true`"]);
    assert_eq!(holding("columns: all, comment: '#'", &["'# a|'b", "'c|'d", "1|2"]).rows(), ["1|2"]);
}

#[test]
fn what_a_cell_does_not_really_hold_is_a_bad_value() {
    for (value, words) in [
        ("#DIV/0!", "error: \"#DIV/0!\""),
        ("=", "no saved result"),
        ("12345678901234567", "more digits"),
        ("1@60", "error"),
    ] {
        holding("columns: all", &["'a|'b", &format!("1|{value}")]).fails(&["row 2", "`b`", words]);
    }
    assert_eq!(holding("columns: all, null_values: '#N/A'", &["'a|'b", "1|#N/A"]).rows(), ["1|∅"]);
}

#[test]
fn one_of_several_sheets_has_to_be_named() {
    let file = workbook(&[("North", &["'a", "1"]), ("South", &["'a", "2"])]);
    Table::new("columns: all").file("a.xlsx", &file).asks(&["\"North\", \"South\"", "`sheet:`"]);
    assert_eq!(Table::new("columns: all, sheet: south").file("a.xlsx", &file).rows(), ["2"]);
    Table::new("columns: all, sheet: Sout").file("a.xlsx", &file).fails(&["no sheet `Sout`", "`South`"]);
}

#[test]
fn a_long_sheet_arrives_whole() {
    let rows: Vec<_> =
        ["'a|'b".to_owned()].into_iter().chain((0..20_000).map(|number| format!("{number}|'text"))).collect();
    let loaded = holding("columns: all", &rows.iter().map(String::as_str).collect::<Vec<_>>()).rows();
    assert_eq!((loaded.len(), loaded[19_999].as_str()), (20_000, "19999|text"));
}

#[test]
fn a_workbook_that_would_unpack_too_far_is_refused() {
    let mut file = workbook(&[("Data", &["'a", "1"])]);
    // The last entry of the directory is that of the styles, and its size stands 24 bytes in.
    let entry = file.windows(4).rposition(|mark| mark == b"PK\x01\x02").unwrap();
    file[entry + 24..entry + 28].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    Table::new("columns: all").file("a.xlsx", file).fails(&["more than 256 MB"]);
}

#[test]
fn a_placeholder_for_a_result_and_a_sixteenth_digit_are_bad_values() {
    let table = |cell: &str, properties| {
        Table::new("columns: {a: text, b: bigint}")
            .file("a.xlsx", xlsx::workbook(&[("Data", &["'a|'b", &format!("0|{cell}")])], properties))
    };
    let uncalculated = r#"<calcPr calcId="124519" fullCalcOnLoad="1"/>"#;
    table("=0", uncalculated).fails(&["a formula with no saved result"]);
    assert_eq!([table("=0", "").rows(), table("=2", uncalculated).rows()], [["0|0"], ["0|2"]]);
    table("4111111111111110", "").fails(&["more digits than a spreadsheet keeps"]);
}
