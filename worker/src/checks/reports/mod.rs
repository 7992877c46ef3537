//! Reading what checks write. A report that cannot be read whole is an error, and never an approval.

mod files;
pub(crate) mod junit;
pub(crate) mod locations;
pub(crate) mod review;
pub(crate) mod sarif;
