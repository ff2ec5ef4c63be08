//! Running the core without the GIL, interruptibly, and turning its errors into exceptions.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::error::{Error, Result};
use crate::workers::Workers;

pyo3::import_exception!(cladeflow.errors, InputError);
pyo3::import_exception!(cladeflow.errors, OutOfRangeError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(message) => InputError::new_err(message),
            Error::OutOfRange(message) => OutOfRangeError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Raises if a signal is pending, or if the task that this thread runs was cancelled.
pub fn poll(py: Python<'_>) -> PyResult<()> {
    py.check_signals()?;
    py.import("cladeflow._cancel")?.call_method0("raise_if_cancelled").map(drop)
}

/// Runs `work` without the GIL on `threads` threads, stopping it at Ctrl-C.
pub fn compute<T: Send>(
    py: Python<'_>,
    threads: usize,
    work: impl FnOnce(&Workers) -> Result<T> + Send,
) -> PyResult<T> {
    let raised = OnceLock::new();
    let polled = Mutex::new(None);
    let should_stop = || {
        let mut polled = polled.lock().unwrap_or_else(PoisonError::into_inner);
        if polled.get_or_insert_with(Instant::now).elapsed() >= POLL_INTERVAL {
            *polled = None;
            if let Err(error) = Python::attach(poll) {
                raised.get_or_init(|| error);
            }
        }
        raised.get().is_some()
    };
    let result = py.detach(|| Workers::new(threads, &should_stop).heeding(work));
    raised.into_inner().map_or_else(|| Ok(result?), Err)
}

/// As `compute`, for one thread's work that cannot fail, and whose loops are paced.
pub fn sweep<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    compute(py, 1, |_| Ok(work()))
}

/// Making millions of Python objects takes seconds, so this stops at Ctrl-C too.
pub fn list_of<'py>(
    py: Python<'py>,
    items: impl Iterator<Item: IntoPyObject<'py>>,
) -> PyResult<Bound<'py, PyList>> {
    let list = PyList::empty(py);
    for item in items {
        py.check_signals()?;
        list.append(item)?;
    }
    Ok(list)
}

/// The number of cores that this process may use.
#[pyfunction]
fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(available_threads, module)?)
}
