//! The input of a build.

use std::ffi::CString;

use rspirv::spirv::{Op, SourceLanguage, Word};

use super::words;

/// The build options that change a kernel's results, each with its OpenCL spelling. All other
/// options only tune the GPU's compiler, and are dropped.
const OPTIONS: [(&str, &str); 6] = [
    ("-ze-fp32-correctly-rounded-divide-sqrt", "-cl-fp32-correctly-rounded-divide-sqrt"),
    ("-cl-fp32-correctly-rounded-divide-sqrt", "-cl-fp32-correctly-rounded-divide-sqrt"),
    ("-ze-denorms-are-zero", "-cl-denorms-are-zero"),
    ("-cl-denorms-are-zero", "-cl-denorms-are-zero"),
    ("-ze-fast-relaxed-math", "-cl-fast-relaxed-math"),
    ("-cl-fast-relaxed-math", "-cl-fast-relaxed-math"),
];

/// One SPIR-V module, with all that its build depends on.
pub struct Source {
    pub spirv: Vec<u8>,
    pub options: String,
    /// The id and the value of each specialization constant that is set.
    pub constants: Vec<(u32, Vec<u8>)>,
}

impl Source {
    pub fn has_option(&self, option: &str) -> bool {
        self.options.split_whitespace().any(|given| given == option)
    }

    /// The build options to pass to the OpenCL runtime.
    pub(super) fn opencl_options(&self) -> CString {
        let wanted = OPTIONS.iter().filter(|(given, _)| self.has_option(given));
        let mut options: Vec<_> = wanted.map(|&(_, option)| option).collect();
        // Otherwise the runtime reads it as OpenCL 1.2, where any barrier is the work-group's.
        options.extend((!self.is_sycl()).then_some("-cl-std=CL2.0"));
        CString::new(options.join(" ")).unwrap_or_default()
    }

    fn is_sycl(&self) -> bool {
        let module = words::from_bytes(&self.spirv);
        let source = words::instructions(&module).find(|it| it.opcode == Some(Op::Source));
        source.and_then(|it| it.operands.first()) == Some(&(SourceLanguage::OpenCL_CPP as Word))
    }
}
