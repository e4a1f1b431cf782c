//! The driver's native binaries: a module's sources with a checksum.
//!
//! They hold no machine code, so they load on any processor; the cache makes that quick. Each starts
//! as an ELF file in Intel's format (zebin) for Xe2: oneMKL reads that header to identify a device
//! whose IP version it doesn't know, and has no matrix product for an unknown architecture.

use xxhash_rust::xxh3::xxh3_64;

use super::Source;

const MAGIC: &[u8] = b"soft-gpu binary 1\0";

/// An ELF header, and the header of one empty section of the type that marks a zebin.
fn zebin_header() -> [u8; 128] {
    const SIZE: u16 = 64;
    const ZEBIN_EXECUTABLE: u16 = 0xff12;
    const ZEBIN_ZE_INFO: u32 = 0xff00_0011;
    const XE2_CORE_FAMILY: u16 = 0xc09;
    const MACHINE_IS_CORE_FAMILY: u32 = 1 << 15;
    let fields: [(usize, &[u8]); 10] = [
        (0, b"\x7fELF\x02\x01\x01"), // e_ident: 64 bits, little-endian, version 1
        (16, &ZEBIN_EXECUTABLE.to_le_bytes()), // e_type
        (18, &XE2_CORE_FAMILY.to_le_bytes()), // e_machine
        (20, &[1]),                  // e_version
        (40, &SIZE.to_le_bytes()),   // e_shoff
        (48, &MACHINE_IS_CORE_FAMILY.to_le_bytes()), // e_flags
        (52, &SIZE.to_le_bytes()),   // e_ehsize
        (58, &SIZE.to_le_bytes()),   // e_shentsize
        (60, &[1]),                  // e_shnum
        (68, &ZEBIN_ZE_INFO.to_le_bytes()), // sh_type
    ];
    let mut header = [0; _];
    for (offset, field) in fields {
        header[offset..][..field.len()].copy_from_slice(field);
    }
    header
}

pub fn encode(sources: &[&Source]) -> Vec<u8> {
    let mut binary = [&zebin_header(), MAGIC].concat();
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
    let binary = unseal(binary)?;
    // A program's own cache may still hold binaries without the header.
    let binary = binary.strip_prefix(&zebin_header()).unwrap_or(binary);
    let mut fields = Fields(binary.strip_prefix(MAGIC)?);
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
