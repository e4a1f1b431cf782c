//! `UR_L0_USM_ALLOCATOR`: how much memory of each kind is pooled.

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PoolLimits {
    /// Larger requests go straight to the driver.
    pub max_poolable: usize,
    /// Empty slabs kept for each size of chunk.
    pub capacity: usize,
    pub min_slab: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PoolSettings {
    pub pools_buffers: bool,
    /// Bytes of empty slabs that a pool keeps.
    pub max_idle: usize,
    pub host: PoolLimits,
    pub device: PoolLimits,
    pub shared: PoolLimits,
    pub read_only_shared: PoolLimits,
}

impl Default for PoolSettings {
    fn default() -> Self {
        let limits =
            |max_poolable, min_slab| PoolLimits { max_poolable, capacity: usize::MAX, min_slab };
        Self {
            pools_buffers: true,
            max_idle: 16 * MIB,
            host: limits(2 * MIB, 64 * KIB),
            device: limits(4 * MIB, 64 * KIB),
            // Shared memory migrates a whole allocation at a time, so neighbours in a slab would
            // pull it back and forth, and the host would fault on data that a kernel is using.
            shared: limits(0, 2 * MIB),
            read_only_shared: limits(4 * MIB, 2 * MIB),
        }
    }
}

impl PoolSettings {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Self::try_parse(&text.to_ascii_lowercase()).ok_or(
            "POOL_BUFFERS;MAX_IDLE;[host|device|shared|read_only_shared:]MAX_POOLABLE,CAPACITY,\
             MIN_SLAB, as in 1;32M;device:1M,4,64K",
        )
    }

    fn try_parse(text: &str) -> Option<Self> {
        let mut settings = Self::default();
        let mut parts = text.split(';').map(str::trim);
        if let Some(switch) = parts.next().filter(|part| !part.is_empty()) {
            settings.pools_buffers = super::parse::switch(switch).ok()?;
        }
        update(&mut settings.max_idle, parts.next())?;
        for part in parts {
            let (kind, numbers) = part.split_once(':').unwrap_or(("", part));
            let Self { host, device, shared, read_only_shared, .. } = &mut settings;
            let targets = match kind.trim() {
                "" => vec![host, device, shared, read_only_shared],
                "host" => vec![host],
                "device" => vec![device],
                "shared" => vec![shared],
                "read_only_shared" => vec![read_only_shared],
                _ => return None,
            };
            for limits in targets {
                let mut numbers = numbers.splitn(3, ',');
                update(&mut limits.max_poolable, numbers.next())?;
                update(&mut limits.capacity, numbers.next())?;
                update(&mut limits.min_slab, numbers.next())?;
            }
        }
        Some(settings)
    }

    pub fn disabled(mut self) -> Self {
        for limits in self.all_limits() {
            limits.max_poolable = 0;
        }
        self
    }

    /// Makes the pool keep up to `bytes` of unused memory, even if that is one large allocation.
    pub fn keep_up_to(&mut self, bytes: usize) {
        self.max_idle = bytes;
        for limits in self.all_limits().into_iter().filter(|limits| limits.max_poolable > 0) {
            (limits.max_poolable, limits.capacity) = (limits.max_poolable.max(bytes), usize::MAX);
        }
    }

    pub fn all_limits(&mut self) -> [&mut PoolLimits; 4] {
        [&mut self.host, &mut self.device, &mut self.shared, &mut self.read_only_shared]
    }
}

/// Leaves the value alone if the text is absent or empty. `None` if the text isn't a size.
fn update(value: &mut usize, text: Option<&str>) -> Option<()> {
    let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) else { return Some(()) };
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim().trim_end_matches('b').trim_end_matches('i') {
        "" => 1,
        "k" => KIB,
        "m" => MIB,
        "g" => MIB * KIB,
        _ => return None,
    };
    *value = digits.parse::<usize>().ok()?.checked_mul(unit)?;
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_named_changes() {
        let mut expected = PoolSettings { max_idle: 32 * MIB, ..Default::default() };
        expected.device = PoolLimits { max_poolable: MIB, min_slab: 128 * KIB, ..expected.device };
        assert_eq!(PoolSettings::parse("; 32M; Device: 1 MiB,,128k"), Ok(expected));
    }

    #[test]
    fn nonsense_and_overflow_are_refused() {
        for text in ["1;lots", "1;1M;gpu:1M", "1;99999999999999G", "1;1M;1,2,3,4"] {
            assert!(PoolSettings::parse(text).is_err(), "{text}");
        }
    }
}
