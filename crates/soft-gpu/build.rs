fn main() {
    // The loader closes its drivers, while our threads and exit handlers still point into this one.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
