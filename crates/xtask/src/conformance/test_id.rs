//! Names a test alike on every adapter and preset.

use std::sync::LazyLock;

use glob::Pattern;
use regex::{Captures, Regex};

/// The suite spells out the platform's name and index, or those of the platform and the device
/// and then up to 16 bytes of the device's UUID. Intel's adapters differ in the platform's name.
static PLATFORM_OR_DEVICE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"UR_BACKEND_LEVEL_ZERO__\w*?_ID(\d+)(ID_(\w{1,16}____)?)?_*").expect("it is valid")
});

pub fn from_gtest_name(name: &str) -> String {
    let shorten = |found: &Captures| {
        let kind = if found.get(2).is_some() { "device" } else { "platform" };
        // The UUID's unprintable bytes became underscores, which run into the separator.
        let separator = if found.get_match().end() < name.len() { "__" } else { "" };
        format!("{kind}{}{separator}", &found[1])
    };
    PLATFORM_OR_DEVICE.replace_all(name, shorten).into_owned()
}

pub fn suite(id: &str) -> &str {
    id.split_once('.').map_or(id, |(suite, _)| suite)
}

/// With no pattern, it admits every test.
#[derive(Clone, Default)]
pub struct Filter(pub Vec<Pattern>);

impl Filter {
    pub fn admits(&self, id: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|pattern| pattern.matches(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_index_of_a_platform_or_a_device_stays() {
        for (name, id) in [
            ("A.B/UR_BACKEND_LEVEL_ZERO__Level_Zero_ID0", "A.B/platform0"),
            ("A.B/UR_BACKEND_LEVEL_ZERO__Level_Zero_V2_ID0__3", "A.B/platform0__3"),
            ("A.B/UR_BACKEND_LEVEL_ZERO__Level_Zero__Arc_ID1ID___x_____", "A.B/device1"),
            (
                "A.B/UR_BACKEND_LEVEL_ZERO__V2__Arc_ID1ID___x_________________size_8",
                "A.B/device1__size_8",
            ),
            ("A.B/UR_BACKEND_LEVEL_ZERO__V2__Arc_ID1ID_x______8", "A.B/device1__8"),
            ("A.B/UR_BACKEND_LEVEL_ZERO", "A.B/UR_BACKEND_LEVEL_ZERO"),
        ] {
            assert_eq!(from_gtest_name(name), id);
        }
    }
}
