//! The body of a DLL that behaves as the SYCL runtime does: it lets go of UR only as it detaches.

use std::ptr::null;
use std::sync::OnceLock;

use ur_l0_sys::ur::ur_event_handle_t;

use crate::calls::Dll;
use crate::session::Session;

static SESSION: OnceLock<Session> = OnceLock::new();
static LAST_EVENT: OnceLock<usize> = OnceLock::new();

/// Defines the DLL's exports. `$library` gives the handle of the DLL that has UR's functions.
#[macro_export]
macro_rules! runtime {
    ($library:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn start() {
            $crate::runtime::start($library)
        }

        #[unsafe(no_mangle)]
        extern "C" fn work() {
            $crate::runtime::work()
        }

        #[unsafe(no_mangle)]
        extern "C" fn submit() {
            $crate::runtime::submit()
        }

        #[unsafe(no_mangle)]
        extern "system" fn DllMain(_: isize, reason: u32, _: usize) -> i32 {
            if reason == windows_sys::Win32::System::SystemServices::DLL_PROCESS_DETACH {
                $crate::runtime::detach();
            }
            1
        }
    };
}

pub fn start(library: isize) {
    Dll(library).use_as_unified_runtime();
    SESSION.get_or_init(Session::start);
}

pub fn work() {
    SESSION.wait().work(7);
}

/// Leaves a command in flight, and keeps its event.
pub fn submit() {
    let session = SESSION.wait();
    LAST_EVENT.get_or_init(|| session.fill(session.memory as usize, &[1]) as usize);
}

/// Prints each result, since a panic in `DllMain` could end the process with any code.
pub fn detach() {
    let Some(&Session { adapter, context, queue, memory, .. }) = SESSION.get() else { return };
    let wait = ur!(urEnqueueEventsWait(queue, 0, null(), std::ptr::null_mut()));
    let finish = ur!(urQueueFinish(queue));
    let event = LAST_EVENT.get().map(|event| ur!(urEventRelease(*event as ur_event_handle_t)));
    let releases = [
        ur!(urQueueRelease(queue)),
        ur!(urUSMFree(context, memory)),
        ur!(urContextRelease(context)),
        ur!(urAdapterRelease(adapter)),
        ur!(urLoaderTearDown()),
    ];
    let releases: Vec<_> = event.into_iter().chain(releases).map(|code| code.0).collect();
    println!("detached: commands {:?}, releases {releases:?}", [wait.0, finish.0]);
}
