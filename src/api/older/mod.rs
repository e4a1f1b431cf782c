//! The handlers for what older oneAPI releases do otherwise. docs/internals/releases.md is the guide.
//!
//! A file serves the release that it is named after, and those before it.

pub mod v2025_3_2;
pub mod v2026_1_2;
