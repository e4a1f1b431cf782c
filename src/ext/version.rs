//! The version of Intel's driver.

/// Major, minor and build.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    const NEWEST: Self = Self(u32::MAX, 0, 0);

    /// `Major.Minor.Build`, perhaps with `+Hotfix`. Any other text is a developer's driver.
    pub fn parse(text: &str) -> Self {
        let release = text.split_once('+').map_or(text, |(release, _hotfix)| release);
        match release.split('.').map(str::parse).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[major, minor, build]) => Self(major, minor, build),
            _ => Self::NEWEST,
        }
    }

    /// `packed` is the `driverVersion` of `zeDriverGetProperties`.
    pub fn text_of_packed(packed: u32) -> String {
        format!("{}.{}.{}", packed >> 24, (packed >> 16) & 0xff, packed & 0xffff)
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn a_hotfix_is_ignored_and_an_odd_text_is_newest() {
        assert_eq!(Version::parse("1.14.36035+7"), Version(1, 14, 36035));
        for text in ["", "1.15", "main.x.y"] {
            assert!(Version::parse(text) > Version(1, 99, 99999), "{text}");
        }
    }

    #[test]
    fn the_packed_form_has_8_8_and_16_bits() {
        assert_eq!(Version::text_of_packed(0x0103_98d2), "1.3.39122");
    }
}
