//! Reads a built-in kernel's arguments from a launch, at the offsets that its `.ze_info` gives.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Launch;
use super::catalogue::Kernel;
use crate::kernel::AddressSpace;

#[derive(Deserialize)]
struct Metadata {
    kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
struct KernelMetadata {
    name: String,
    #[serde(default)]
    payload_arguments: Vec<Field>,
}

/// One value in a kernel's payload.
#[derive(Deserialize)]
pub struct Field {
    arg_type: String,
    offset: usize,
    size: usize,
    arg_index: Option<usize>,
    addrmode: Option<String>,
}

pub struct Arguments {
    fields: &'static [Field],
    payload: Vec<u8>,
    /// The work-items' global ids.
    pub ids: [Range<u64>; 3],
    pub group_width: u64,
}

impl Arguments {
    pub fn read(kernel: &'static Kernel, launch: &Launch, memory: &AddressSpace) -> Result<Self> {
        let fields = match kernel.payload.get() {
            Some(fields) => fields,
            None => {
                let Metadata { kernels } = serde_yaml_ng::from_slice(kernel.metadata)?;
                let found = kernels.into_iter().find(|listed| listed.name == kernel.name);
                let fields = found.context("it has no metadata")?.payload_arguments;
                kernel.payload.get_or_init(|| fields)
            }
        };
        let size = fields.iter().map(|field| field.offset + field.size).max().unwrap_or(0);
        let rest = memory
            .read_bytes(launch.indirect_data, size.saturating_sub(launch.inline_data.len()))?;
        let payload = [&launch.inline_data[..], &rest].concat();
        let mut this = Self { fields, payload, ids: Default::default(), group_width: 0 };

        let triple = |kind| this.find(|field| field.arg_type == kind).map(integers::<3>);
        let group = triple("enqueued_local_size")
            .or(triple("local_size"))
            .context("it has no group size")?;
        let offset = triple("global_id_offset").unwrap_or_default();
        this.group_width = group[0];
        this.ids = [0, 1, 2].map(|axis| {
            let id = |index| offset[axis] + index * group[axis];
            id(launch.groups[axis].start)..id(launch.groups[axis].end)
        });
        Ok(this)
    }

    fn find(&self, is_wanted: impl Fn(&Field) -> bool) -> Option<&[u8]> {
        let field = self.fields.iter().find(|field| is_wanted(field))?;
        Some(&self.payload[field.offset..][..field.size])
    }

    /// A kernel that reaches a buffer through a surface is also given its address.
    pub fn pointer(&self, index: usize) -> Result<u64> {
        let is_address = |field: &Field| {
            field.arg_type == "buffer_address" || field.addrmode.as_deref() == Some("stateless")
        };
        let bytes = self.find(|field| field.arg_index == Some(index) && is_address(field));
        Ok(integers::<1>(bytes.with_context(|| format!("argument {index} has no address"))?)[0])
    }

    fn value(&self, index: usize) -> Result<&[u8]> {
        let bytes =
            self.find(|field| field.arg_index == Some(index) && field.arg_type == "arg_byvalue");
        bytes.with_context(|| format!("argument {index} has no value"))
    }

    pub fn integer(&self, index: usize) -> Result<u64> {
        Ok(self.vector::<1>(index)?[0])
    }

    pub fn vector<const N: usize>(&self, index: usize) -> Result<[u64; N]> {
        let bytes = self.value(index)?;
        ensure!([4 * N, 8 * N].contains(&bytes.len()), "argument {index} has an unknown size");
        Ok(integers(bytes))
    }

    /// The mask at which a vector argument's elements wrap. A kernel has forms for 32 and 64 bits.
    pub fn element_mask<const N: usize>(&self, index: usize) -> Result<u64> {
        Ok(if self.value(index)?.len() == 4 * N { u32::MAX.into() } else { u64::MAX })
    }
}

fn integers<const N: usize>(bytes: &[u8]) -> [u64; N] {
    let size = bytes.len() / N;
    std::array::from_fn(|index| {
        bytes[index * size..][..size].iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    })
}
