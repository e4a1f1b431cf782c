//! A Unified Runtime adapter for Level Zero.
