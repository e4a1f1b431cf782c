//! Where an image's pixels lie: in pages of its own, or in what it was made over.

use std::sync::Arc;

use super::image::Image;
use super::memory::{self, Allocation, FRESH_POISON};
use crate::compiler::Surface;
use crate::config::settings;
use crate::engine::Rows;
use crate::error::{Result, error};
use crate::handle::Object;
use crate::os::mapping::{Mapping, PAGE_SIZE};
use crate::os::memory_file::MemoryFile;
use crate::report::refusal;

/// Of the rows of an image over USM.
pub const PITCH_ALIGNMENT: usize = 64;

/// What a program asks an image to be made over.
pub enum Source {
    Nothing,
    Image(Arc<Image>),
    /// The pitches are those of rows and slices.
    Usm {
        start: usize,
        pitches: Option<[usize; 2]>,
    },
    File(MemoryFile),
}

pub enum Pixels {
    Own { _pages: Mapping },
    Imported { _pages: Mapping },
    Viewed(Arc<Image>),
    Usm(Arc<Allocation>),
}

pub fn usual_pitch(row_size: usize) -> usize {
    row_size.next_multiple_of(PITCH_ALIGNMENT)
}

impl Source {
    /// The pixels of an image like `surface`, and their layout.
    pub fn open(self, surface: &Surface) -> Result<(Pixels, Rows)> {
        let [width, height, depth] = surface.extent;
        let row_size = width * surface.format.pixel_size();
        let packed = |start| Rows { start, row_pitch: row_size, slice_pitch: row_size * height };
        match self {
            Self::Nothing => {
                let pages = Mapping::new(surface.size(), PAGE_SIZE)?;
                if settings().seed.is_some() {
                    pages.poison(FRESH_POISON);
                }
                let rows = packed(pages.start);
                Ok((Pixels::Own { _pages: pages }, rows))
            }
            Self::File(file) if file.size < surface.size() => {
                Err(error!(ERROR_INVALID_ARGUMENT, "the memory has only {} bytes", file.size))
            }
            Self::File(file) => {
                let pages = Mapping::of(&file, PAGE_SIZE)?;
                let rows = packed(pages.start);
                Ok((Pixels::Imported { _pages: pages }, rows))
            }
            Self::Image(whole) => {
                if (whole.surface.extent, whole.surface.size()) != (surface.extent, surface.size())
                {
                    return Err(refusal!(
                        ERROR_INVALID_ARGUMENT,
                        "a view has another layout than {}",
                        whole.label()
                    ));
                }
                let (rows, _) = whole.rows(None)?;
                Ok((Pixels::Viewed(whole), rows))
            }
            Self::Usm { start, pitches } => {
                let usual = if height * depth == 1 { row_size } else { usual_pitch(row_size) };
                let [row_pitch, slice_pitch] = pitches.unwrap_or([usual, 0]);
                let slice_pitch = slice_pitch.max(row_pitch.saturating_mul(height));
                if row_pitch < row_size {
                    return Err(refusal!(
                        ERROR_INVALID_SIZE,
                        "the row pitch is smaller than a row"
                    ));
                }
                let before_last_row = slice_pitch
                    .saturating_mul(depth - 1)
                    .saturating_add(row_pitch.saturating_mul(height - 1));
                let allocation =
                    memory::find_range(start, before_last_row.saturating_add(row_size))?;
                let allocation = allocation
                    .ok_or_else(|| refusal!(ERROR_INVALID_ARGUMENT, "{start:#x} is not USM"))?;
                Ok((Pixels::Usm(allocation), Rows { start, row_pitch, slice_pitch }))
            }
        }
    }
}
