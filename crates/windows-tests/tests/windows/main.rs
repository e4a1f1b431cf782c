//! The adapter under Intel's Windows UR loader, with the software GPU as `ze_loader.dll`.

#![cfg(windows)]

mod command;
mod devices;
mod external;
mod loading;
mod queues;
mod teardown;

use windows_tests::folder::in_folder;
use windows_tests::session::Session;

/// Runs `body` in a process of its own, and checks that it leaves nothing in the driver.
#[track_caller]
fn in_session(vars: &[(&str, &str)], body: impl FnOnce(&Session)) {
    in_folder(vars, |folder| {
        folder.load_ur_loader();
        let session = Session::start();
        body(&session);
        session.end();
        assert_eq!(windows_tests::calls::live_driver_objects(), 0);
    });
}
