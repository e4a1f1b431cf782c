//! The Device table.
