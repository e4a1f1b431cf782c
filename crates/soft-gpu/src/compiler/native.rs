//! The driver's native binaries: a module's sources with a checksum.
//!
//! They hold no machine code, so they load on any processor; the cache makes that quick.

use xxhash_rust::xxh3::xxh3_64;

use super::Source;

const MAGIC: &[u8] = b"soft-gpu binary 1\0";

pub fn encode(sources: &[&Source]) -> Vec<u8> {
    let mut binary = MAGIC.to_vec();
    let mut put = |field: &[u8]| {
        binary.extend((field.len() as u64).to_le_bytes());
        binary.extend(field);
    };
    for source in sources {
        put(&source.spirv);
        put(source.options.as_bytes());
        put(&(source.constants.len() as u32).to_le_bytes());
        for (id, value) in &source.constants {
            put(&id.to_le_bytes());
            put(value);
        }
    }
    seal(binary)
}

/// None for anything but a whole binary from [`encode`].
pub fn decode(binary: &[u8]) -> Option<Vec<Source>> {
    let mut fields = Fields(unseal(binary)?.strip_prefix(MAGIC)?);
    let mut sources = Vec::new();
    while !fields.0.is_empty() {
        let spirv = fields.bytes()?.to_vec();
        let options = String::from_utf8(fields.bytes()?.to_vec()).ok()?;
        let constants =
            (0..fields.number()?).map(|_| Some((fields.number()?, fields.bytes()?.to_vec())));
        sources.push(Source { spirv, options, constants: constants.collect::<Option<_>>()? });
    }
    (!sources.is_empty()).then_some(sources)
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk()?;
        let (field, rest) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        self.0 = rest;
        Some(field)
    }

    fn number(&mut self) -> Option<u32> {
        self.bytes()?.try_into().ok().map(u32::from_le_bytes)
    }
}

/// Appends a checksum.
pub(super) fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

pub(super) fn unseal(sealed: &[u8]) -> Option<&[u8]> {
    let (bytes, checksum) = sealed.split_last_chunk()?;
    (xxh3_64(bytes) == u64::from_le_bytes(*checksum)).then_some(bytes)
}
