//! Answers `urDeviceGetInfo`.
