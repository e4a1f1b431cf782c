use std::time::Duration;
use std::{env, process, thread};

use testkit::{isolated, isolated_within};

#[test]
fn each_child_runs_only_its_own_body_with_its_own_variables() {
    for colour in ["red", "green", "blue"] {
        let output = isolated(&[("COLOUR", colour)], || {
            println!("{colour} {}", env::var("COLOUR").unwrap());
            eprintln!("aside");
        });
        assert_eq!(output.stdout, format!("{colour} {colour}\n"));
        assert_eq!(output.stderr, "aside\n");
    }
}

#[test]
#[should_panic(expected = "the body's own words")]
fn a_panic_fails_the_test() {
    isolated(&[], || panic!("the body's own words"));
}

#[test]
#[should_panic(expected = "SIGABRT")]
fn a_crash_fails_the_test() {
    isolated(&[], || process::abort());
}

#[test]
#[should_panic(expected = "did not finish within")]
fn a_hang_fails_the_test() {
    isolated_within(Duration::from_millis(200), &[], || thread::sleep(Duration::from_secs(60)));
}

#[test]
#[should_panic(expected = "never reached its body")]
fn a_child_that_takes_another_path_fails_the_test() {
    if env::var_os("DETOUR").is_some() {
        process::exit(0);
    }
    isolated(&[("DETOUR", "1")], || ());
}
