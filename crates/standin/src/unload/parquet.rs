//! Parquet files. PostgreSQL turns dates, times and decimals into the integers that Parquet stores.

use std::sync::Arc;

use parquet::{
    basic::{LogicalType, Repetition, TimeUnit, Type as Physical},
    column::writer::ColumnWriter,
    data_type::{ByteArray, FixedLenByteArray},
    file::writer::SerializedFileWriter,
    schema::types::{Type as Field, TypePtr},
};
use tokio_postgres::{Client, types::Type};

use super::failed;
use crate::{
    engine::ResultColumn,
    failure::{Failure, Result},
};

const ROW_GROUP_BYTES: usize = 4 << 20;
const DECIMAL_BYTES: i32 = 16;

pub struct Layout {
    schema: TypePtr,
    /// Gives each value as Parquet stores it.
    pub query: String,
}

impl Layout {
    pub async fn of(client: &Client, query: &str, columns: &[ResultColumn]) -> Result<Self> {
        let aliases: Vec<_> = (0..columns.len()).map(|index| format!("c{index}")).collect();
        let source = format!("({query}) AS unloaded ({})", aliases.join(", "));
        let (mut fields, mut values) = (Vec::new(), Vec::new());
        for (column, alias) in columns.iter().zip(&aliases) {
            let field =
                |physical| Field::primitive_type_builder(&column.name, physical).with_repetition(Repetition::OPTIONAL);
            let typed = |physical, logical| field(physical).with_logical_type(Some(logical));
            let micros = format!("(extract(epoch FROM {alias}) * 1000000)::bigint");
            let (is_adjusted_to_u_t_c, unit) = (false, TimeUnit::MICROS);
            let (field, value) = match column.data_type {
                Type::BOOL => (field(Physical::BOOLEAN), alias.clone()),
                Type::INT2 => {
                    (typed(Physical::INT32, LogicalType::Integer { bit_width: 16, is_signed: true }), alias.clone())
                }
                Type::INT4 => (field(Physical::INT32), alias.clone()),
                Type::INT8 => (field(Physical::INT64), alias.clone()),
                Type::FLOAT4 => (field(Physical::FLOAT), alias.clone()),
                Type::FLOAT8 => (field(Physical::DOUBLE), alias.clone()),
                Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => {
                    (typed(Physical::BYTE_ARRAY, LogicalType::String), alias.clone())
                }
                Type::JSON => (typed(Physical::BYTE_ARRAY, LogicalType::Json), alias.clone()),
                Type::DATE => (typed(Physical::INT32, LogicalType::Date), format!("{alias} - DATE '1970-01-01'")),
                Type::TIME => (typed(Physical::INT64, LogicalType::Time { is_adjusted_to_u_t_c, unit }), micros),
                Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                    (typed(Physical::INT64, LogicalType::Timestamp { is_adjusted_to_u_t_c, unit }), micros)
                }
                Type::NUMERIC => {
                    let (precision, scale) = match column.decimal_size() {
                        Some(size) => size,
                        None => (38, widest_scale(client, alias, &source).await?),
                    };
                    let field = typed(Physical::FIXED_LEN_BYTE_ARRAY, LogicalType::Decimal { scale, precision });
                    let field = field.with_length(DECIMAL_BYTES).with_precision(precision).with_scale(scale);
                    (field, format!("trunc({alias} * 1e{scale})"))
                }
                ref other => return Err(Failure::unknown(format!("UNLOAD of the type {other} to Parquet"))),
            };
            fields.push(Arc::new(field.build().map_err(failed)?));
            values.push(value);
        }
        let schema = Field::group_type_builder("schema").with_fields(fields).build().map_err(failed)?;
        Ok(Self { schema: Arc::new(schema), query: format!("SELECT {} FROM {source}", values.join(", ")) })
    }
}

/// PostgreSQL gives a computed decimal no scale, so the values decide.
async fn widest_scale(client: &Client, alias: &str, source: &str) -> Result<i32> {
    let sql = format!(
        "SELECT greatest(0, least(coalesce(max(scale({alias})), 0), 38 - max(length(trunc(abs({alias}))::text)))) FROM {source}"
    );
    Ok(client.query_one(&sql, &[]).await?.try_get(0)?)
}

pub struct ParquetFile {
    writer: SerializedFileWriter<Vec<u8>>,
    /// The open row group, by column.
    pending: Vec<Vec<Option<Box<str>>>>,
    pending_bytes: usize,
    max_bytes: usize,
    pub records: usize,
}

impl ParquetFile {
    pub fn new(layout: &Layout, max_bytes: usize) -> Result<Self> {
        let writer = SerializedFileWriter::new(Vec::new(), layout.schema.clone(), Arc::default()).map_err(failed)?;
        let pending = vec![Vec::new(); layout.schema.get_fields().len()];
        Ok(Self { writer, pending, pending_bytes: 0, max_bytes, records: 0 })
    }

    /// Adds the row, unless the file is full. As in Redshift, the size is approximate.
    pub fn push(&mut self, row: &[Option<&str>]) -> Result<bool> {
        if self.writer.bytes_written() + self.pending_bytes >= self.max_bytes {
            return Ok(false);
        }
        for (value, column) in row.iter().zip(&mut self.pending) {
            self.pending_bytes += 8 + value.map_or(0, str::len);
            column.push(value.map(Box::from));
        }
        self.records += 1;
        if self.pending_bytes >= ROW_GROUP_BYTES {
            self.end_row_group()?;
        }
        Ok(true)
    }

    fn end_row_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group().map_err(failed)?;
        for values in &mut self.pending {
            let Some(mut column) = group.next_column().map_err(failed)? else { break };
            write_column(column.untyped(), &std::mem::take(values))?;
            column.close().map_err(failed)?;
        }
        self.pending_bytes = 0;
        group.close().map(drop).map_err(failed)
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        if self.pending_bytes > 0 {
            self.end_row_group()?;
        }
        self.writer.into_inner().map_err(failed)
    }
}

fn write_column(writer: &mut ColumnWriter, values: &[Option<Box<str>>]) -> Result<()> {
    let levels: Vec<_> = values.iter().map(|value| i16::from(value.is_some())).collect();
    let levels = Some(&levels[..]);
    let decimal = |text: &str| Some(FixedLenByteArray::from(text.parse::<i128>().ok()?.to_be_bytes().to_vec()));
    let written = match writer {
        ColumnWriter::BoolColumnWriter(to) => to.write_batch(&read(values, |text| Some(text == "t"))?, levels, None),
        ColumnWriter::Int32ColumnWriter(to) => to.write_batch(&read(values, |text| text.parse().ok())?, levels, None),
        ColumnWriter::Int64ColumnWriter(to) => to.write_batch(&read(values, |text| text.parse().ok())?, levels, None),
        ColumnWriter::FloatColumnWriter(to) => to.write_batch(&read(values, |text| text.parse().ok())?, levels, None),
        ColumnWriter::DoubleColumnWriter(to) => to.write_batch(&read(values, |text| text.parse().ok())?, levels, None),
        ColumnWriter::ByteArrayColumnWriter(to) => {
            to.write_batch(&read(values, |text| Some(ByteArray::from(text)))?, levels, None)
        }
        ColumnWriter::FixedLenByteArrayColumnWriter(to) => to.write_batch(&read(values, decimal)?, levels, None),
        ColumnWriter::Int96ColumnWriter(_) => return Err(Failure::unknown("INT96")),
    };
    written.map(drop).map_err(failed)
}

/// The values that are not NULL.
fn read<T>(values: &[Option<Box<str>>], parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
    let values: Option<_> = values.iter().flatten().map(|text| parse(text)).collect();
    values.ok_or_else(|| failed("a value is out of range for its Parquet type"))
}
