//! Reads what runs have printed, in constant memory however much that is.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

const EXCERPT_BYTES: u64 = 100;
const LAST_LINES: usize = 8;
const LAST_BYTES: u64 = 4096;

#[derive(Debug, PartialEq)]
pub struct Difference {
    /// Counted from 1.
    pub line: u64,
    /// Each file's text around the place, quoted.
    pub excerpts: [String; 2],
}

pub fn first_difference(files: [&File; 2]) -> io::Result<Option<Difference>> {
    let [mut first, mut second] = files.map(|file| BufReader::with_capacity(1 << 16, file));
    first.rewind().and(second.rewind())?;
    let (mut offset, mut line, mut line_start) = (0, 1, 0);
    loop {
        let (a, b) = (first.fill_buf()?, second.fill_buf()?);
        let same = match a == b {
            true if a.is_empty() => return Ok(None),
            true => a.len(),
            false => a.iter().zip(b).take_while(|(a, b)| a == b).count(),
        };
        if same == 0 {
            break;
        }
        line += memchr::memchr_iter(b'\n', &a[..same]).count() as u64;
        if let Some(last) = memchr::memrchr(b'\n', &a[..same]) {
            line_start = offset + last as u64 + 1;
        }
        offset += same as u64;
        first.consume(same);
        second.consume(same);
    }
    let start = line_start.max(offset.saturating_sub(EXCERPT_BYTES / 2));
    let excerpt = |file| -> io::Result<String> {
        let bytes = read_at(file, start, EXCERPT_BYTES)?;
        let cut = if start > line_start { "..." } else { "" };
        Ok(match bytes.split_inclusive(|byte| *byte == b'\n').next() {
            None => "(the output has ended)".into(),
            Some(text) => match str::from_utf8(text) {
                Ok(text) => format!("{cut}{text:?}"),
                Err(_) => format!("{cut}\"{}\"", text.escape_ascii()),
            },
        })
    };
    Ok(Some(Difference { line, excerpts: [excerpt(files[0])?, excerpt(files[1])?] }))
}

pub fn last_lines(file: &File) -> io::Result<Vec<String>> {
    let end = read_at(file, file.metadata()?.len().saturating_sub(LAST_BYTES), LAST_BYTES)?;
    let end = String::from_utf8_lossy(&end);
    // The UR loader ends the log that the warm-up asks for on stderr.
    let lines = end.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("<LOADER>"));
    let mut lines = Vec::from_iter(lines.rev().take(LAST_LINES).map(String::from));
    lines.reverse();
    Ok(lines)
}

fn read_at(mut file: &File, start: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn difference(texts: [&[u8]; 2]) -> Option<(u64, [String; 2])> {
        let files = texts.map(|text| {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(text).unwrap();
            file
        });
        first_difference(files.each_ref()).unwrap().map(|it| (it.line, it.excerpts))
    }

    #[test]
    fn the_first_difference_is_found_wherever_it_is() {
        let found = |line, excerpts: [&str; 2]| Some((line, excerpts.map(String::from)));
        assert_eq!(difference([b"", b""]), None);
        assert_eq!(difference([b"a\nb", b"a\nb\n"]), found(2, [r#""b""#, r#""b\n""#]));
        assert_eq!(difference([b"a\n", b"a\nb"]), found(2, ["(the output has ended)", "\"b\""]));
        assert_eq!(difference([b"\xfe", b"\xff"]), found(1, [r#""\xfe""#, r#""\xff""#]));

        let long = "line\n".repeat(50_000) + &"x".repeat(200_000);
        let [a, b] = ["a", "b"].map(|end| long.clone() + end);
        assert_eq!(difference([a.as_bytes(); 2]), None);
        let excerpts = ["a", "b"].map(|end| format!("...\"{}{end}\"", "x".repeat(50)));
        assert_eq!(difference([a.as_bytes(), b.as_bytes()]), Some((50_001, excerpts)));
    }
}
