//! The applications. `docs/guide/applications.md` gives users the same recipes.

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum App {
    /// Five estimators of scikit-learn-intelex
    ScikitLearn,
    /// Greedy tokens from SmolLM2-135M-Instruct, in 8 and 4 bits
    LlamaCpp,
    /// Intel's profiling library records kernels
    Pti,
    /// Elementwise work, reductions and a matrix product
    Jax,
    /// dpnp's linalg and fft
    Dpnp,
    /// An allreduce between two local processes
    Oneccl,
}

impl App {
    /// Those that run over Intel's driver too.
    pub const ON_REAL_DRIVER: [Self; 2] = [Self::LlamaCpp, Self::Jax];

    /// What a user names beside our wheel. `python/apps/pins` has every version.
    pub fn packages(self) -> &'static [&'static str] {
        match self {
            Self::ScikitLearn => {
                &["scikit-learn-intelex-gpu", "scikit-learn<1.10", "packaging", "dpctl"]
            }
            // The wheel names none of the libraries that it links to.
            Self::LlamaCpp => &[
                "cyllama-sycl==0.7.0",
                "onemkl-sycl-blas==2025.3.1",
                "onednn==2025.3.0",
                "gguf",
                "huggingface-hub",
            ],
            Self::Pti => &["intel-pti", "dpnp"],
            Self::Jax => &["jax==0.11.2", "jax-oneapi-plugin[with-oneapi]==0.11.2"],
            Self::Dpnp => &["dpnp"],
            // Later versions of Intel MPI have no libfabric provider where the check looks.
            Self::Oneccl => &["oneccl", "impi-rt==2021.18.1", "dpctl"],
        }
    }

    /// What it needs on the software GPU, beyond `ur-l0-rs run --soft-gpu`.
    pub fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Oneccl => &[("SOFT_GPU_CARDS", "2")],
            _ => &[],
        }
    }

    /// The start of the breach that it commits by itself, in its own Level Zero calls.
    pub fn own_breach(self) -> Option<&'static str> {
        match self {
            // XLA destroys a module before its kernel.
            Self::Jax => Some("zeModuleDestroy: module "),
            // At exit, PTI destroys its event pool before the events.
            Self::Pti => Some("zeEventPoolDestroy: event pool "),
            _ => None,
        }
    }
}
