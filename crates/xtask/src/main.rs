//! Set-up, demo and tests.

mod bindings;

fn main() -> anyhow::Result<()> {
    let mut folders = std::env::args().skip(1).map(Into::into);
    let mut next = || folders.next().ok_or(anyhow::anyhow!("three include folders are needed"));
    let headers =
        bindings::Headers { unified_runtime: next()?, level_zero: next()?, compiler: next()? };
    for (path, text) in bindings::generate(&headers)? {
        std::fs::write(path, text)?;
    }
    Ok(())
}
