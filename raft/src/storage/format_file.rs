//! The file that says which format a program must know to use a data folder.

use std::io::{self, Write};
use std::path::Path;

use crate::storage::files::{damaged, read_if_present, replace_file};

/// The newest format of a data folder that this program opens.
pub const NEWEST_FORMAT: u32 = 2;

pub(crate) const NAME: &str = "format";
const START: &str = "gateraft data folder, format ";

/// The format that the folder's file gives, or `None` if there is no such file.
pub(crate) fn read(folder: &Path) -> io::Result<Option<u32>> {
    let Some(bytes) = read_if_present(&folder.join(NAME))? else { return Ok(None) };
    let text = String::from_utf8_lossy(&bytes);
    let format = text.trim().strip_prefix(START).and_then(|number| number.parse().ok());
    format.map(Some).ok_or_else(|| damaged("its format file cannot be read"))
}

/// The format of the data folder, if it is one.
pub fn stored_format(folder: &Path) -> Option<u32> {
    read(folder).ok().flatten()
}

pub(crate) fn write(folder: &Path, format: u32) -> io::Result<()> {
    replace_file(folder, NAME, |file| writeln!(file, "{START}{format}"))
}

pub(crate) fn ensure_known(format: u32, newest_known: u32) -> io::Result<()> {
    if format > newest_known {
        return Err(io::Error::other(format!(
            "it has format {format}, and this gateraft knows up to format {newest_known}; \
             run a newer gateraft"
        )));
    }
    Ok(())
}
