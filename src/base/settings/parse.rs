//! The forms that settings take. Letter case and spaces don't matter.

use std::ffi::OsStr;
use std::path::PathBuf;

use ur_l0_sys::ur::ur_logger_level_t as Level;

use super::{Explain, Residencies, Residency};

/// The error is what the setting accepts.
type Parsed<T> = Result<T, &'static str>;

#[derive(Debug, PartialEq, Eq)]
pub struct LogSetting {
    pub level: Level,
    pub output: LogOutput,
}

#[derive(Debug, PartialEq, Eq)]
pub enum LogOutput {
    Stderr,
    Stdout,
    File(PathBuf),
}

pub fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "y" | "t" => Ok(true),
        "off" | "false" | "no" | "n" | "f" => Ok(false),
        number => integer(number).map(|number| number != 0).ok_or("1, 0, on, off, true or false"),
    }
}

pub fn explain(text: &str) -> Parsed<Explain> {
    match switch(text) {
        Ok(true) => Ok(Explain::Failures),
        Ok(false) => Ok(Explain::Nothing),
        Err(_) if text.eq_ignore_ascii_case("lost") => Ok(Explain::LostDevice),
        Err(_) => Err("1, 0 or lost"),
    }
}

pub fn bit_mask(text: &str) -> Parsed<i64> {
    integer(text).or(switch(text).ok().map(i64::from)).ok_or("0, 1, 2, 3, or -1 for all")
}

pub fn two_bits(text: &str) -> Parsed<i64> {
    bit_mask(text).ok().filter(|bits| (-1..=3).contains(bits)).ok_or("0, 1, 2 or 3")
}

/// Whether lists are immediate; `None` leaves it to the device.
pub fn list_mode(text: &str) -> Parsed<Option<bool>> {
    match integer(text) {
        Some(-1) => Ok(None),
        Some(0..=2) | None => switch(text).map(Some),
        Some(_) => Err("0, 1, 2, or -1 for the device's default"),
    }
}

pub fn count(text: &str) -> Parsed<usize> {
    text.parse().map_err(|_| "a whole number, 0 or more")
}

pub fn microseconds(text: &str) -> Parsed<std::time::Duration> {
    let count: u32 =
        text.parse().map_err(|_| "a whole number of microseconds, up to 4294967295")?;
    Ok(std::time::Duration::from_micros(count.into()))
}

/// Whether copy engines may be used. A range of engines only means yes: the driver picks which.
pub fn copy_engines(text: &str) -> Parsed<bool> {
    match text.split_once(':') {
        Some((low, high)) => integer(low.trim()).and(integer(high.trim())).map(|high| high >= 0),
        None => switch(text).ok(),
    }
    .ok_or("1, 0, or a range such as 0:2")
}

pub fn residencies(text: &str) -> Parsed<Residencies> {
    let parsed = || {
        let digits = integer(text).filter(|digits| (0..=0x222).contains(digits))?;
        let digit = |shift: u32| {
            let choices = [Residency::Nowhere, Residency::Device, Residency::DeviceAndPeers];
            choices.get((digits >> shift) as usize & 0xf).copied()
        };
        Some(Residencies { host: digit(8)?, shared: digit(4)?, device: digit(0)? })
    };
    parsed().ok_or("0xHSD, with a digit from 0 to 2 for each of host, shared and device memory")
}

/// Parses `UR_LOG_LEVEL_ZERO`. A file's path keeps its bytes, which need not be UTF-8.
pub fn log(text: &OsStr) -> Parsed<LogSetting> {
    const ACCEPTED: &str = "level:debug|info|warning|error;output:stderr|stdout|file,PATH";
    let word = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_ascii_lowercase();
    let level = |name| match word(name).as_str() {
        "debug" => Ok(Level::DEBUG),
        "info" => Ok(Level::INFO),
        "warn" | "warning" => Ok(Level::WARN),
        "error" => Ok(Level::ERROR),
        "quiet" => Ok(Level::QUIET),
        _ => Err(ACCEPTED),
    };
    let mut setting = LogSetting { level: Level::ERROR, output: LogOutput::Stderr };
    let options = text.as_encoded_bytes().split(|byte| *byte == b';');
    for option in options.filter(|option| !option.trim_ascii().is_empty()) {
        let (key, value) = split_once(option, b':').unwrap_or((b"level", option));
        match word(key).as_str() {
            "level" => setting.level = level(value)?,
            // Accepted without effect: every line is flushed, and none has a source position.
            "flush" | "fileline" => {}
            "output" => {
                let (kind, path) = split_once(value, b',').unwrap_or((value, b""));
                setting.output = match (word(kind).as_str(), unquoted(path.trim_ascii())) {
                    ("stderr", []) => LogOutput::Stderr,
                    ("stdout", []) => LogOutput::Stdout,
                    ("file", path @ [_, ..]) => LogOutput::File(
                        // SAFETY: the bytes were cut from an `OsStr`, and only beside ASCII.
                        unsafe { OsStr::from_encoded_bytes_unchecked(path) }.into(),
                    ),
                    _ => return Err(ACCEPTED),
                }
            }
            _ => return Err(ACCEPTED),
        }
    }
    Ok(setting)
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|byte| *byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

/// Intel's adapters take a path with a colon only in quotes.
fn unquoted(path: &[u8]) -> &[u8] {
    match path {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
        _ => path,
    }
}

fn integer(text: &str) -> Option<i64> {
    match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_are_read_as_users_type_them() {
        assert_eq!(["1", "ON", "True", "yes", "2"].map(switch), [Ok(true); 5]);
        assert_eq!(["0", "Off", "FALSE", "no"].map(switch), [Ok(false); 4]);
        assert!(switch("maybe").is_err());
    }

    #[test]
    fn numbers_that_mean_nothing_are_refused() {
        assert_eq!(
            ["-1", "0", "2", "On"].map(list_mode),
            [None, Some(false), Some(true), Some(true)].map(Ok)
        );
        assert_eq!(two_bits("3"), Ok(3));
        assert!(list_mode("3").is_err() && two_bits("4").is_err());
    }

    #[test]
    fn a_range_of_copy_engines_is_on_unless_it_is_empty() {
        assert_eq!(
            ["0:2", "1", "-1:-1", "0"].map(copy_engines),
            [true, true, false, false].map(Ok)
        );
        assert!(copy_engines("a:b").is_err());
    }

    #[test]
    fn residency_has_a_digit_for_each_kind_of_memory() {
        use Residency::*;
        let expected = Residencies { host: Device, shared: Nowhere, device: DeviceAndPeers };
        assert_eq!(residencies("0X102"), Ok(expected));
        assert!(residencies("0x13").is_err());
    }

    #[test]
    fn a_log_file_keeps_the_case_of_its_path() {
        let log = |text: &str| log(text.as_ref());
        let expected = LogSetting { level: Level::WARN, output: LogOutput::File("/A b,c".into()) };
        assert_eq!(log("Level: WARNING ; flush:debug; output: File, /A b,c"), Ok(expected));
        assert_eq!(log("debug").unwrap().level, Level::DEBUG);
        assert!(log("level:loud").is_err());
    }
}
