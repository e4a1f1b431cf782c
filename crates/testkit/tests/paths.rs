#[test]
#[should_panic(expected = "not built: run the tests with `cargo xtask test`")]
fn a_missing_library_names_the_command_that_builds_it() {
    testkit::built_library("no_such_library");
}
