//! A user's program, for `ur-l0-rs` to run. Its first argument says what it does.

#[cfg(not(windows))]
fn main() {}

#[cfg(windows)]
fn main() {
    use std::{env, io, process};

    use windows_tests::calls::Dll;
    use windows_tests::folder::{UR_LOADER, intels};
    use windows_tests::session::Session;

    let arguments: Vec<String> = env::args().collect();
    match arguments[1].as_str() {
        // With Intel's own adapters beside the loader, as in an installation of oneAPI.
        "work" => {
            Dll::load(&intels(UR_LOADER)).use_as_unified_runtime();
            let session = Session::start();
            session.work(1);
            println!("worked on {:?}", Dll::holding(session.dispatch_table()).path());
        }
        "sycl" => {
            windows_tests::sycl::fill_on_the_default_queue(Dll::load(&intels("sycl9.dll")));
            println!("filled");
        }
        "wait" => {
            println!("waiting");
            io::stdin().lines().for_each(drop);
        }
        code => {
            println!("{:?}", &arguments[2..]);
            process::exit(code.parse().expect("an exit code"));
        }
    }
}
