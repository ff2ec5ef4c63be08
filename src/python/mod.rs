//! The private extension module: conversions and errors, nothing else.

#[cfg(target_os = "linux")]
mod allocator;
mod brownian;
pub mod formula;
mod history;
pub mod likelihood;
mod part;
mod regimes;
mod runtime;
mod sampling;
mod search;
mod simulate;
mod survival;
mod texts;
mod tree;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("optimised", !cfg!(debug_assertions))?;

    brownian::register(module)?;
    formula::register(module)?;
    history::register(module)?;
    likelihood::register(module)?;
    part::register(module)?;
    regimes::register(module)?;
    runtime::register(module)?;
    sampling::register(module)?;
    search::register(module)?;
    simulate::register(module)?;
    survival::register(module)?;
    texts::register(module)?;
    tree::register(module)?;

    Ok(())
}
