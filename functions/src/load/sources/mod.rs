//! The kinds of source, as a load sees them.

pub mod database;
pub mod files;
pub mod logged;
pub mod reader;

use nightshift_core::failure::Result;
use nightshift_core::spec::kind::SourceKind;

use self::reader::Reader;
use crate::runtime::holder::Holder;

pub fn reader_for<'a>(holder: &'a Holder<'a>) -> Result<Box<dyn Reader + 'a>> {
    let spec = holder.load_spec()?;
    Ok(match &spec.kind {
        SourceKind::Database => Box::new(database::Database { holder, spec }),
        SourceKind::Files(file_spec) => Box::new(files::Files { holder, spec, file_spec }),
    })
}
