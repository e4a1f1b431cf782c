//! Compiled code, kept in the folder `SOFT_GPU_CACHE` for every process to share.

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Once;
use std::{env, fs, io};

use xxhash_rust::xxh3::Xxh3;

use super::{Source, native};
use crate::config::settings;
use crate::{os, report};

pub struct Entry(PathBuf);

impl Entry {
    /// None if `SOFT_GPU_CACHE` is not set.
    pub fn of(sources: &[Source], runtime: &str) -> Option<Self> {
        let folder = settings().cache.as_ref()?;
        let mut key = Xxh3::new();
        (runtime, processor_features()).hash(&mut key);
        // These variables steer the runtime's code generation.
        let is_tuning = |(name, _): &(std::ffi::OsString, _)| {
            name.as_encoded_bytes().starts_with(b"CL_CONFIG_")
        };
        env::vars_os().filter(is_tuning).for_each(|variable| variable.hash(&mut key));
        for source in sources {
            (&source.spirv, &source.constants, source.opencl_options()).hash(&mut key);
        }
        Some(Self(folder.join(format!("{:032x}", key.digest128()))))
    }

    /// None if the entry is absent or damaged.
    pub fn read(&self) -> Option<Vec<u8>> {
        native::unseal(&fs::read(&self.0).ok()?).map(<[u8]>::to_vec)
    }

    pub fn write(&self, binary: &[u8]) {
        static COMPLAINT: Once = Once::new();
        if let Err(cause) = self.replace(binary) {
            let path = self.0.display();
            COMPLAINT.call_once(|| {
                report::complain(format!("SOFT_GPU_CACHE: can't write {path}: {cause}"))
            });
        }
    }

    /// Renames a finished file into place, so that no reader sees a part of one.
    fn replace(&self, binary: &[u8]) -> io::Result<()> {
        self.0.parent().map(fs::create_dir_all).transpose()?;
        let draft = self.0.with_extension(format!("{}-{}", std::process::id(), os::thread_id()));
        let written = fs::write(&draft, native::seal(binary.to_vec()));
        written
            .and_then(|()| fs::rename(&draft, &self.0))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

/// Part of the cache key, as virtual machines give one name to CPUs with different instructions.
fn processor_features() -> [u32; 4] {
    let (basic, extended) = (std::arch::x86_64::__cpuid(1), std::arch::x86_64::__cpuid_count(7, 0));
    [basic.eax, basic.ecx, extended.ebx, extended.ecx]
}
