//! Stands where a planted `ze_loader.dll` would, and tells when it is loaded.

#![cfg(windows)]

#[unsafe(no_mangle)]
extern "system" fn DllMain(_: isize, reason: u32, _: usize) -> i32 {
    if reason == windows_sys::Win32::System::SystemServices::DLL_PROCESS_ATTACH {
        println!("the decoy is loaded");
    }
    1
}
