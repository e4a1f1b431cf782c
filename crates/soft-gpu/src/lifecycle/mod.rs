//! What runs when the library is loaded, and when the process exits.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(windows)]
mod windows;

use crate::abi::{header, tables};
use crate::{function, handle};

/// Gives the lower layers what only the dispatch tables know. Runs before any export can be
/// called, and reads no setting.
fn connect_layers() {
    function::set_entries(tables::entries());
    handle::set_header_constructor(header::new);
}
