//! The self-test's kernels, assembled as SPIR-V, so that it needs no compiler. In OpenCL C:
//!
//! ```c
//! kernel void step(global uint *data, uint amount) {
//!     data[get_global_id(0)] = data[get_global_id(0)] * 3 + amount;
//! }
//! kernel void rotate(global uint *data, local uint *scratch) {
//!     scratch[get_local_id(0)] = data[get_global_id(0)];
//!     barrier(CLK_LOCAL_MEM_FENCE);
//!     data[get_global_id(0)] = scratch[(get_local_id(0) + 1) % GROUP_SIZE];
//! }
//! ```

use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Error, Operand};
use rspirv::spirv::*;

pub const GROUP_SIZE: usize = 64;

/// What the kernel `step` makes of an element. Steps give another result in another order.
pub fn step(value: u32, amount: u32) -> u32 {
    value.wrapping_mul(3).wrapping_add(amount)
}

pub fn assemble() -> Result<Vec<u32>, Error> {
    let mut module = Module::new();
    module.step()?;
    module.rotate()?;
    Ok(module.code.module().assemble())
}

struct Module {
    code: Builder,
    uint: Word,
    size: Word,
    sizes: Word,
    global_pointer: Word,
    global_id: Word,
    local_id: Word,
}

impl Module {
    fn new() -> Self {
        let mut code = Builder::new();
        code.set_version(1, 2);
        for capability in [Capability::Addresses, Capability::Kernel, Capability::Int64] {
            code.capability(capability);
        }
        code.ext_inst_import("OpenCL.std");
        code.memory_model(AddressingModel::Physical64, MemoryModel::OpenCL);
        code.source(SourceLanguage::OpenCL_C, 102_000, None, None::<&str>);
        let (uint, size) = (code.type_int(32, 0), code.type_int(64, 0));
        let sizes = code.type_vector(size, 3);
        let global_pointer = code.type_pointer(None, StorageClass::CrossWorkgroup, uint);
        let input = code.type_pointer(None, StorageClass::Input, sizes);
        let [global_id, local_id] =
            [BuiltIn::GlobalInvocationId, BuiltIn::LocalInvocationId].map(|id| {
                let variable = code.variable(input, None, StorageClass::Input, None);
                code.name(variable, format!("__spirv_BuiltIn{id:?}"));
                code.decorate(variable, Decoration::BuiltIn, [Operand::BuiltIn(id)]);
                code.decorate(variable, Decoration::Constant, []);
                variable
            });
        Self { code, uint, size, sizes, global_pointer, global_id, local_id }
    }

    fn step(&mut self) -> Result<(), Error> {
        let (element, amount) = self.begin_kernel("step", self.uint)?;
        let Self { code, uint, .. } = self;
        let three = code.constant_bit32(*uint, 3);
        let value = code.load(*uint, None, element, None, [])?;
        let product = code.i_mul(*uint, None, value, three)?;
        let sum = code.i_add(*uint, None, product, amount)?;
        code.store(element, sum, None, [])?;
        code.ret()?;
        code.end_function()
    }

    fn rotate(&mut self) -> Result<(), Error> {
        let pointer = self.code.type_pointer(None, StorageClass::Workgroup, self.uint);
        let (element, scratch) = self.begin_kernel("rotate", pointer)?;
        let index = self.first_of(self.local_id)?;
        let Self { code, uint, size, .. } = self;
        let own = code.in_bounds_ptr_access_chain(pointer, None, scratch, index, [])?;
        let value = code.load(*uint, None, element, None, [])?;
        code.store(own, value, None, [])?;

        let fence = MemorySemantics::WORKGROUP_MEMORY | MemorySemantics::SEQUENTIALLY_CONSISTENT;
        let [group, fence] =
            [Scope::Workgroup as u32, fence.bits()].map(|n| code.constant_bit32(*uint, n));
        code.control_barrier(group, group, fence)?;

        let [one, count] = [1, GROUP_SIZE as u64].map(|n| code.constant_bit64(*size, n));
        let next = code.i_add(*size, None, index, one)?;
        let next = code.u_mod(*size, None, next, count)?;
        let neighbour = code.in_bounds_ptr_access_chain(pointer, None, scratch, next, [])?;
        let value = code.load(*uint, None, neighbour, None, [])?;
        code.store(element, value, None, [])?;
        code.ret()?;
        code.end_function()
    }

    /// Gives the address of this work item's element of the first parameter, and the second one.
    fn begin_kernel(&mut self, name: &str, second: Word) -> Result<(Word, Word), Error> {
        let code = &mut self.code;
        let void = code.type_void();
        let signature = code.type_function(void, [self.global_pointer, second]);
        let kernel = code.begin_function(void, None, FunctionControl::NONE, signature)?;
        code.entry_point(ExecutionModel::Kernel, kernel, name, [self.global_id, self.local_id]);
        let (data, second) =
            (code.function_parameter(self.global_pointer)?, code.function_parameter(second)?);
        code.begin_block(None)?;
        let index = self.first_of(self.global_id)?;
        Ok((
            self.code.in_bounds_ptr_access_chain(self.global_pointer, None, data, index, [])?,
            second,
        ))
    }

    fn first_of(&mut self, ids: Word) -> Result<Word, Error> {
        let ids = self.code.load(self.sizes, None, ids, None, [])?;
        self.code.composite_extract(self.size, None, ids, [0])
    }
}
