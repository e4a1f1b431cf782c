//! The adapter: one for the life of the process, with its platforms.
//!
//! Platforms and devices own no driver object, so the last `urAdapterRelease` keeps them, and a
//! later `urAdapterGet` finds the same handles.

use std::sync::{LazyLock, OnceLock};

use crate::abi::{Header, Opaque, boundary, handle};
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::{ADAPTER, Mutex, PROBING, ReentrantMutex};
use crate::base::{log, settings};
use crate::device::Device;
use crate::platform::Platform;
use crate::ze;

#[repr(C)]
pub struct Adapter {
    header: Header,
    references: Mutex<u32, ADAPTER>,
    drivers: OnceLock<Result<Vec<ze::Driver>>>,
    platforms: OnceLock<Vec<&'static Platform>>,
    /// Reentrant, since the logger callback runs under it and may call back.
    probing: ReentrantMutex<PROBING>,
}
handle!(static Adapter => ur_adapter_handle_t_);

impl Adapter {
    pub fn get() -> &'static Self {
        static ADAPTER: LazyLock<Adapter> = LazyLock::new(|| {
            // The boundary reports a panic as an error, and the library prints nothing unasked.
            #[cfg(not(debug_assertions))]
            std::panic::set_hook(Box::new(|_| ()));
            log::start();
            Adapter {
                header: Header::new(&()),
                references: Mutex::new(0),
                drivers: OnceLock::new(),
                platforms: OnceLock::new(),
                probing: ReentrantMutex::new(()),
            }
        });
        &ADAPTER
    }

    pub fn retain(&self) {
        *self.references.lock() += 1;
    }

    /// After the last release, runs `tear_down` before anyone can take the adapter again.
    pub fn release(&self, tear_down: fn()) -> Result {
        let mut references = self.references.lock();
        require(*references > 0, Code::ERROR_INVALID_OPERATION, "no reference is held")?;
        *references -= 1;
        if *references == 0 {
            tear_down();
        }
        Ok(())
    }

    pub fn reference_count(&self) -> u32 {
        *self.references.lock()
    }

    /// A machine without Level Zero has no platforms, which is no error. `urAdapterGetLastError`
    /// then says why.
    pub fn platforms(&self) -> Result<&[&'static Platform]> {
        let drivers = match self.drivers.get_or_init(ze::start) {
            Ok(drivers) => drivers,
            Err(error) => return Ok(no_platforms(error)),
        };
        let probing = self.probing.lock();
        if let Some(platforms) = self.platforms.get() {
            return Ok(platforms);
        }
        let (mut found, mut failure) = (Vec::new(), None);
        for driver in drivers {
            match Platform::probe(*driver) {
                Ok(platform) => found.extend(platform),
                // One broken driver must not hide another's GPU, but a lack of memory may pass.
                Err(error) if error.is_out_of_memory() => return Err(error),
                Err(error) => failure = Some(error),
            }
        }
        // The lock is released before anything is logged, since the logger callback may call back.
        if found.is_empty() {
            drop(probing);
            let no_gpu = || Error::new(Code::ERROR_DEVICE_NOT_FOUND, "no driver lists a GPU");
            return Ok(no_platforms(&failure.unwrap_or_else(no_gpu)));
        }
        let leak = |platform| &*Box::leak(Box::new(platform));
        let platforms = self.platforms.get_or_init(|| found.into_iter().map(leak).collect());
        drop(probing);
        for Platform { driver, .. } in platforms {
            tracing::info!("driver {}: {:?}", driver.version_text, driver.can);
        }
        for name in settings::without_effect() {
            tracing::warn!("{name} has no effect on this adapter");
        }
        if let Some(error) = failure {
            tracing::warn!("a Level Zero driver is left out: {error}");
        }
        Ok(platforms)
    }

    pub fn platform_of(&self, device: &Device) -> &'static Platform {
        let mut platforms = self.platforms.get().into_iter().flatten();
        let is_owner = |platform: &&&Platform| Opaque::of(**platform) == device.platform;
        platforms.find(is_owner).expect("a device comes from one of the platforms")
    }
}

fn no_platforms(error: &Error) -> &'static [&'static Platform] {
    tracing::warn!("no platforms: {error}");
    boundary::set_last_error(&format!("no platforms: {error}"), error);
    &[]
}
