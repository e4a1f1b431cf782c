//! Handlers for the calls that differ in older oneAPI releases. See docs/internals/releases.md.
//!
//! A file serves the release that it is named after, and those before it.

pub mod v2025_1_1;
pub mod v2025_2_2;
pub mod v2025_3_2;
pub mod v2026_1_2;
