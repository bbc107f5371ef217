//! Writes small workbooks.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;

const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
/// The styles 1 to 3 are a date, a time of day and both.
const STYLES: &str = r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="21"/><xf numFmtId="22"/></cellXfs></styleSheet>"#;

/// A cell is `'text`, a number, `style@serial`, `=` and a formula's result if it has one, `#ERROR`, `TRUE`, or empty.
fn cell(place: String, value: &str) -> String {
    let (attributes, inside) = match (value.split_at_checked(1), value.split_once('@')) {
        (None, _) => return String::new(),
        (Some(("'", text)), _) => {
            (r#"t="inlineStr""#.into(), format!(r#"<is><t xml:space="preserve">{text}</t></is>"#))
        }
        (Some(("=", result)), _) => (String::new(), format!("<f>1+1</f><v>{result}</v>")),
        (Some(("#", _)), _) => (r#"t="e""#.into(), format!("<v>{value}</v>")),
        (Some(("T", _)), _) => (r#"t="b""#.into(), "<v>1</v>".into()),
        (_, Some((style, serial))) => (format!(r#"s="{style}""#), format!("<v>{serial}</v>")),
        _ => (String::new(), format!("<v>{value}</v>")),
    };
    format!(r#"<c r="{place}" {attributes}>{inside}</c>"#)
}

/// Each sheet's name, and its rows with `|` between the cells.
pub fn workbook(sheets: &[(&str, &[&str])], properties: &str) -> Vec<u8> {
    let (mut parts, mut names, mut links) = (Vec::new(), String::new(), String::new());
    for (number, (name, rows)) in (1..).zip(sheets) {
        let row = |(row, cells): (u32, &&str)| {
            let cells: String =
                ('A'..).zip(cells.split('|')).map(|(column, value)| cell(format!("{column}{row}"), value)).collect();
            format!(r#"<row r="{row}">{cells}</row>"#)
        };
        let rows: String = (1..).zip(*rows).map(row).collect();
        parts.push((
            format!("xl/worksheets/{number}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ));
        names += &format!(r#"<sheet name="{name}" sheetId="{number}" r:id="s{number}"/>"#);
        links +=
            &format!(r#"<Relationship Id="s{number}" Type="{OFFICE}/worksheet" Target="worksheets/{number}.xml"/>"#);
    }
    let root = format!(r#"<Relationship Id="w" Type="{OFFICE}/officeDocument" Target="xl/workbook.xml"/>"#);
    parts.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        (
            "xl/workbook.xml".into(),
            format!(r#"<workbook xmlns:r="{OFFICE}"><sheets>{names}</sheets>{properties}</workbook>"#),
        ),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
        ("xl/styles.xml".into(), STYLES.into()),
    ]);
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, xml) in parts {
        archive.start_file(path, SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
