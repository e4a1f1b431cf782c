//! A runtime that loads UR from the current folder when it starts, and so is detached after it.

#![cfg(windows)]

use windows_tests::calls::Dll;
use windows_tests::folder::UR_LOADER;

windows_tests::runtime!(Dll::load(&std::env::current_dir().unwrap().join(UR_LOADER)).0);
