//! Reading what checks write. A report that cannot be read whole is an error, and never an approval.

pub(crate) mod files;
pub(crate) mod junit;
pub(crate) mod place;
pub(crate) mod review;
pub(crate) mod sarif;
pub(crate) mod text;
