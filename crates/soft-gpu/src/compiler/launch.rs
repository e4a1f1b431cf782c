//! A compiled kernel, and one run of it.

use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::flatten::{Shape, group_offset};
use super::image::{BoundImage, Sampling, Surface};
use super::interface::Signature;
use super::opencl::{self, Raw, check, runtime};
use super::program::{Global, Program};
use super::resident;
use crate::error::{Result, error};
use crate::report::unsupported;

const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11b2;
const KERNEL_PRIVATE_MEM_SIZE: u32 = 0x11b4;
const KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE: u32 = 0x2033;

/// A program that is ready to run.
pub struct Executable {
    pub program: Arc<Program>,
    /// A dynamic link copies the exporter's code and variables into the importer. Each pair is
    /// such a variable and its copy, which a launch keeps alike.
    pub imported: Vec<(Global, Global)>,
    /// The programs that own those variables.
    pub _exporters: Vec<Arc<Program>>,
    pub exports_use_subgroups: bool,
}

impl Executable {
    /// A program that imports no variable.
    pub fn new(program: Program, exports_use_subgroups: bool) -> Self {
        let (program, imported, _exporters) = (Arc::new(program), Vec::new(), Vec::new());
        Self { program, imported, _exporters, exports_use_subgroups }
    }
}

pub struct Code {
    kernel: Raw,
    executable: Arc<Executable>,
    pub local_memory: u32,
    pub private_memory: u32,
    /// None if the kernel can't tell the size of its sub-groups.
    pub subgroup_size: Option<u32>,
    /// The launch that the kernel was rewritten for, if it was.
    shape: Option<Shape>,
    polls: bool,
    has_device_barrier: bool,
}

#[derive(Clone)]
pub enum Argument {
    Value(Vec<u8>),
    Pointer(usize),
    /// So many bytes of local memory.
    Local(usize),
    /// The handles let a launch check that their objects are still alive.
    Image {
        handle: usize,
        surface: Surface,
        is_written: bool,
    },
    Sampler {
        handle: usize,
        sampling: Sampling,
    },
}

#[derive(Clone, Copy)]
pub enum GroupCounts {
    Given([u32; 3]),
    /// Read from this address when the kernel starts.
    At(usize),
}

pub struct Launch {
    pub code: Arc<Code>,
    pub arguments: Vec<Argument>,
    pub group_counts: GroupCounts,
    pub group_size: [u32; 3],
    pub offset: [u32; 3],
}

impl Code {
    /// `shape` is the one that the kernel was flattened for, if it was.
    pub fn new(
        executable: Arc<Executable>,
        signature: &Signature,
        shape: Option<Shape>,
    ) -> Result<Self> {
        let name = &signature.name;
        let opencl::Runtime { cl, device, .. } = runtime()?;
        let mut status = 0;
        // SAFETY: the program is built.
        let kernel =
            unsafe { (cl.clCreateKernel)(executable.program.0, name.as_ptr(), &mut status) };
        check(status, "creating a kernel")?;
        let subgroup_size = signature
            .sees_subgroups(executable.exports_use_subgroups)
            .then(|| signature.subgroup_size());
        let mut code = Self {
            kernel,
            executable,
            local_memory: 0,
            private_memory: 0,
            subgroup_size,
            shape,
            polls: signature.polls,
            has_device_barrier: signature.has_device_barrier,
        };

        let memory = |kind| {
            let mut bytes = 0;
            // SAFETY: both kinds of memory are answered with one 64-bit number.
            let status = unsafe {
                (cl.clGetKernelWorkGroupInfo)(kernel, *device, kind, 8, &mut bytes, null_mut())
            };
            check(status, "sizing a kernel's memory").map(|()| bytes as u32)
        };
        code.local_memory = memory(KERNEL_LOCAL_MEM_SIZE)?;
        code.private_memory = memory(KERNEL_PRIVATE_MEM_SIZE)?;

        let Some(promised) = subgroup_size else { return Ok(code) };
        let required = signature.required_group_size.filter(|_| shape.is_none());
        let group = required.unwrap_or([promised, 1, 1]).map(|length| length as usize);
        let mut size = 0;
        // SAFETY: the query takes three sizes and gives one.
        let status = unsafe {
            (cl.clGetKernelSubGroupInfo)(
                kernel,
                *device,
                KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE,
                size_of_val(&group),
                group.as_ptr(),
                size_of_val(&size),
                &mut size,
                null_mut(),
            )
        };
        check(status, "sizing a kernel's sub-groups")?;
        if size != promised as usize {
            return Err(unsupported!(
                "{name:?} was compiled for sub-groups of {size}, not {promised}"
            ));
        }
        Ok(code)
    }

    /// Whether the CPU would cut a work-group of this size into other sub-groups than a GPU does.
    pub fn needs_flattening(&self, [x, y, z]: [u32; 3]) -> bool {
        self.subgroup_size.is_some_and(|size| y * z > 1 && !x.is_multiple_of(size))
    }

    /// Whether the work-groups of a launch may wait for one another, as they can on a GPU.
    pub fn needs_splitting(&self, counts: GroupCounts) -> bool {
        self.polls && matches!(counts, GroupCounts::Given(counts) if resident::holds(counts))
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Ok(runtime) = runtime() {
            // SAFETY: this is the one reference that we own.
            unsafe { (runtime.cl.clReleaseKernel)(self.kernel) };
        }
    }
}

impl Launch {
    /// Refuses a launch whose results would be wrong on the CPU.
    pub fn check(&self) -> Result {
        let is_aliased =
            |one: &Surface| self.written_images().any(|other| one != other && one.overlaps(other));
        if self.written_images().any(is_aliased) {
            return Err(unsupported!(
                "a kernel can't write two different views of the same pixels"
            ));
        }
        match self.group_counts {
            GroupCounts::Given(counts) => self.check_counts(counts),
            GroupCounts::At(_) => Ok(()),
        }
    }

    /// The CPU runtime takes a barrier across work-groups for one within each.
    fn check_counts(&self, counts: [u32; 3]) -> Result {
        if self.code.has_device_barrier && counts != [1; 3] && !counts.contains(&0) {
            return Err(unsupported!(
                "a kernel with a barrier across work-groups can have one, not {counts:?}"
            ));
        }
        Ok(())
    }

    fn written_images(&self) -> impl Iterator<Item = &Surface> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Image { surface, is_written: true, .. } => Some(surface),
            _ => None,
        })
    }

    /// # Safety
    /// Only the engine's thread calls this, and the kernel may touch what its arguments point to.
    pub unsafe fn run(&self) -> Result {
        let counts = match self.group_counts {
            GroupCounts::Given(counts) => counts,
            // SAFETY: the program gave the address of three counts.
            GroupCounts::At(address) => unsafe { (address as *const [u32; 3]).read_unaligned() },
        };
        if counts.contains(&0) {
            return Ok(());
        }
        self.check_counts(counts)?;
        let mut local = self.group_size.map(|size| size as usize);
        let mut offset = self.offset.map(|offset| offset as usize);
        let is_used = |&axis: &usize| counts[axis] > 1 || local[axis] > 1 || offset[axis] > 0;
        let dimensions = (1..3).rfind(is_used).unwrap_or(0) + 1;
        if self.code.shape.is_some() {
            (local, offset) = ([local.iter().product(), 1, 1], [0; 3]);
        }
        let global = [0, 1, 2].map(|axis| counts[axis] as usize * local[axis]);

        let opencl::Runtime { cl, queue, .. } = runtime()?;
        let (kernel, imported) = (self.code.kernel, &self.code.executable.imported);
        let (mut images, mut samplers) = (Vec::<BoundImage>::new(), Vec::new());
        // SAFETY: no other thread sets this kernel's arguments, each has its parameter's size, the
        // command keeps the images alive, and the executable both sides of each imported variable.
        unsafe {
            let set_object = |index, object: Raw| {
                (cl.clSetKernelArg)(kernel, index, size_of::<Raw>(), (&raw const object).cast())
            };
            for (index, argument) in (0..).zip(&self.arguments) {
                let status = match argument {
                    Argument::Value(bytes) => {
                        (cl.clSetKernelArg)(kernel, index, bytes.len(), bytes.as_ptr())
                    }
                    Argument::Pointer(address) => {
                        (cl.clSetKernelArgMemPointerINTEL)(kernel, index, *address as _)
                    }
                    // Level Zero allows none, and OpenCL doesn't.
                    Argument::Local(size) => {
                        (cl.clSetKernelArg)(kernel, index, (*size).max(1), null())
                    }
                    // With a copy for each argument, one copy's writes would replace the other's.
                    Argument::Image { surface, .. } => {
                        match images.iter().find(|image| image.surface == surface) {
                            Some(image) => set_object(index, image.raw),
                            None => set_object(index, images.push_mut(surface.bind()?).raw),
                        }
                    }
                    Argument::Sampler { sampling, .. } => {
                        set_object(index, samplers.push_mut(sampling.bind()?).0)
                    }
                };
                if status != 0 {
                    return Err(error!(ERROR_UNKNOWN, "OpenCL refused argument {index}: {status}"));
                }
            }
            imported.iter().for_each(|(original, copy)| overwrite(copy, original));
            let enqueue = |queue, dimensions, offset: [usize; 3], global: [usize; 3]| {
                let (offset, global, local) = (offset.as_ptr(), global.as_ptr(), local.as_ptr());
                let launch = cl.clEnqueueNDRangeKernel;
                let status =
                    launch(queue, kernel, dimensions, offset, global, local, 0, null(), null());
                check(status, "launching a kernel")?;
                check((cl.clFinish)(queue), "running a kernel")
            };
            match self.code.shape {
                Some(Shape { is_split: true, .. }) => resident::run(counts, |queue, id| {
                    enqueue(queue, 3, group_offset(id, counts), local)
                })?,
                _ => enqueue(*queue, dimensions as u32, offset, global)?,
            }
            imported.iter().for_each(|(original, copy)| overwrite(original, copy));
        }
        images.retain(|image| self.written_images().any(|written| written == image.surface));
        images.iter_mut().try_for_each(BoundImage::store)
    }
}

/// # Safety
/// Both are writable variables of live programs.
unsafe fn overwrite(variable: &Global, with: &Global) {
    let size = variable.size.min(with.size);
    // SAFETY: the caller's promise.
    unsafe { (variable.address as *mut u8).copy_from(with.address as *const u8, size) };
}
