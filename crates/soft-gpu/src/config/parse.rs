//! Parsers for the values of settings. An error says what is wrong with the value.

use std::ops::RangeInclusive;

use ur_l0_sys::ze::ze_result_t;

use super::values::{DriverVersion, MaskEntry, Timer};
use crate::function::Function;

type Parsed<T> = Result<T, String>;

pub fn list<T>(text: &str, item: impl FnMut(&str) -> Parsed<T>) -> Parsed<Vec<T>> {
    text.split(',').map(str::trim).filter(|part| !part.is_empty()).map(item).collect()
}

pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("`{text}` is not one of {}", names.join(", "))
    })
}

pub fn switch(text: &str) -> Parsed<bool> {
    let words = ["on", "off", "1", "0", "true", "false", "yes", "no"];
    choice(text, &words.into_iter().zip([true, false].into_iter().cycle()).collect::<Vec<_>>())
}

pub fn number(text: &str, range: RangeInclusive<u64>) -> Parsed<u64> {
    let text = text.trim();
    let value = match text.to_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    value.ok().filter(|value| range.contains(value)).ok_or_else(|| {
        format!("`{text}` is not a whole number from {} to {}", range.start(), range.end())
    })
}

pub fn count(text: &str, range: RangeInclusive<u32>) -> Parsed<u32> {
    number(text, (*range.start()).into()..=(*range.end()).into()).map(|value| value as u32)
}

pub fn major_minor(text: &str) -> Parsed<(u32, u32)> {
    let parts = text.split_once('.');
    let (major, minor) = parts.ok_or_else(|| format!("`{text}` is not of the form major.minor"))?;
    Ok((count(major, 0..=0xffff)?, count(minor, 0..=0xffff)?))
}

/// A number of bytes, with an optional binary unit: `512M`, `16 GiB`.
pub fn size(text: &str) -> Parsed<u64> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim().to_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    let bytes = shift.zip(digits.parse::<u64>().ok()).and_then(|(by, n)| n.checked_mul(1 << by));
    bytes
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| format!("`{text}` is not a size such as 512M or 16G"))
}

/// `compute[,copy]`
pub fn engines(text: &str) -> Parsed<(u32, Option<u32>)> {
    let (compute, copy) = split_optional(text, ',');
    Ok((count(compute, 1..=64)?, copy.map(|copy| count(copy, 0..=64)).transpose()?))
}

/// `device[.tile]`
pub fn mask_entry(text: &str) -> Parsed<MaskEntry> {
    let (device, tile) = split_optional(text, '.');
    let index = |text| count(text, 0..=u32::MAX);
    Ok(MaskEntry { device: index(device)?, tile: tile.map(index).transpose()? })
}

/// `all`, `none`, or pairs such as `0>1`: card 0 reaches the memory of card 1.
pub fn peers(text: &str, cards: u32) -> Parsed<Option<Vec<(u32, u32)>>> {
    match text.to_lowercase().as_str() {
        "all" => Ok(None),
        "none" => Ok(Some(Vec::new())),
        pairs => list(pairs, |pair| {
            let cause = || format!("`{pair}` is not all, none or a pair of cards such as 0>1");
            let (from, to) = pair.split_once('>').ok_or_else(cause)?;
            Ok((count(from, 0..=cards - 1)?, count(to, 0..=cards - 1)?))
        })
        .map(Some),
    }
}

/// `hertz[:bits[:start]]`
pub fn timer(text: &str, mut timer: Timer) -> Parsed<Timer> {
    let mut parts = text.splitn(3, ':');
    timer.hertz = number(parts.next().unwrap_or_default(), 1..=1_000_000_000)?;
    if let Some(bits) = parts.next().filter(|bits| !bits.trim().is_empty()) {
        timer.global_bits = count(bits, 1..=64)?;
        timer.kernel_bits = timer.global_bits;
    }
    if let Some(start) = parts.next() {
        timer.start = number(start, 0..=u64::MAX)?;
    }
    Ok(timer)
}

/// `major.minor.build[+hotfix]`, or a text that starts with `dev`.
pub fn driver_version(text: &str) -> Parsed<DriverVersion> {
    if text.to_lowercase().starts_with("dev") {
        return Ok(DriverVersion { text: text.to_owned(), release: None });
    }
    let text: String = text.split_whitespace().collect();
    let (release, hotfix) = split_optional(&text, '+');
    let [major, minor, build] = release.split('.').collect::<Vec<_>>()[..] else {
        return Err(format!("`{text}` is neither major.minor.build[+hotfix] nor dev"));
    };
    hotfix.map(|hotfix| count(hotfix, 0..=u32::MAX)).transpose()?;
    let release = [count(major, 0..=0xff)?, count(minor, 0..=0xff)?, count(build, 0..=0xffff)?];
    Ok(DriverVersion { text, release: Some(release) })
}

/// `function:nth:error`
pub fn failure(text: &str) -> Parsed<(&'static Function, u64, ze_result_t)> {
    let [function, nth, error] = text.split(':').map(str::trim).collect::<Vec<_>>()[..] else {
        return Err(format!("`{text}` is not of the form function:nth:error"));
    };
    Ok((Function::named(function)?, number(nth, 1..=u64::MAX)?, error_code(error)?))
}

fn error_code(text: &str) -> Parsed<ze_result_t> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return count(text, 1..=u32::MAX).map(ze_result_t);
    }
    let name = text.to_uppercase();
    let name = name.trim_start_matches("ZE_RESULT_").trim_start_matches("ERROR_");
    let codes = [
        ("NOT_READY", ze_result_t::NOT_READY),
        ("DEVICE_LOST", ze_result_t::ERROR_DEVICE_LOST),
        ("OUT_OF_HOST_MEMORY", ze_result_t::ERROR_OUT_OF_HOST_MEMORY),
        ("OUT_OF_DEVICE_MEMORY", ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY),
        ("MODULE_BUILD_FAILURE", ze_result_t::ERROR_MODULE_BUILD_FAILURE),
        ("MODULE_LINK_FAILURE", ze_result_t::ERROR_MODULE_LINK_FAILURE),
        ("UNINITIALIZED", ze_result_t::ERROR_UNINITIALIZED),
        ("UNSUPPORTED_VERSION", ze_result_t::ERROR_UNSUPPORTED_VERSION),
        ("UNSUPPORTED_FEATURE", ze_result_t::ERROR_UNSUPPORTED_FEATURE),
        ("UNSUPPORTED_SIZE", ze_result_t::ERROR_UNSUPPORTED_SIZE),
        ("INVALID_ARGUMENT", ze_result_t::ERROR_INVALID_ARGUMENT),
        ("UNKNOWN", ze_result_t::ERROR_UNKNOWN),
    ];
    choice(name, &codes).map_err(|cause| format!("{cause}, or a number"))
}

fn split_optional(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(first, rest)| (first, Some(rest)))
}
