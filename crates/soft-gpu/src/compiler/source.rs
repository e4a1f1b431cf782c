//! The input of a build.

use std::ffi::CString;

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
        let options: Vec<_> = wanted.map(|&(_, option)| option).collect();
        CString::new(options.join(" ")).unwrap_or_default()
    }
}
