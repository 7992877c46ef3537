//! What commands print: cleaning it, cutting it to size, and keeping it in an attempt's log.

pub(crate) mod capture;
pub(crate) mod excerpt;
pub(crate) mod logs;
pub(crate) mod text;
