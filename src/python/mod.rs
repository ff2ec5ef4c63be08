//! The private extension module: conversions and errors, nothing else.

pub mod formula;
mod regimes;
mod runtime;
mod texts;
mod tree;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("optimised", !cfg!(debug_assertions))?;

    formula::register(module)?;
    regimes::register(module)?;
    runtime::register(module)?;
    texts::register(module)?;
    tree::register(module)?;

    Ok(())
}
