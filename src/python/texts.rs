//! Many short texts held in the core, so that millions of names cost no Python objects.

use std::borrow::Cow;
use std::sync::Arc;

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyString};

use super::runtime::{compute, list_of, sweep};
use super::tree::{Content, Vector, positions};
use crate::error::Error;
use crate::pacing::Paced;
use crate::tree::{self, NameIndex, Names, PackedNames};

#[pyclass(frozen, sequence, name = "Texts", module = "cladeflow._core")]
pub struct PyTexts(NameIndex);

impl PyTexts {
    pub fn texts(&self) -> &Arc<Names> {
        &self.0.names
    }
}

impl From<Arc<Names>> for PyTexts {
    fn from(texts: Arc<Names>) -> Self {
        Self(NameIndex::new(texts))
    }
}

impl From<PackedNames> for PyTexts {
    fn from(texts: PackedNames) -> Self {
        Arc::new(Names::Given(texts)).into()
    }
}

/// The count of numbered names, or the texts with a NUL after each.
#[derive(FromPyObject, IntoPyObject)]
enum State {
    Numbered(usize),
    Joined(String),
}

#[pymethods]
impl PyTexts {
    #[new]
    fn new(items: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut texts = PackedNames::default();
        for item in items.try_iter()? {
            items.py().check_signals()?;
            let item = item?.cast_into::<PyString>().or_else(|other| other.into_inner().str())?;
            match item.to_str() {
                Ok(text) if !text.contains('\0') => texts.push(text),
                _ => return Err(Error::Input(format!("{item:?} is not valid text. Rename it.")).into()),
            }
        }
        Ok(texts.into())
    }

    fn to_state(&self, py: Python<'_>) -> PyResult<State> {
        sweep(py, || match self.texts().as_ref() {
            Names::Numbered(count) => State::Numbered(*count),
            Names::Given(texts) => State::Joined(texts.iter().flat_map(|text| [text, "\0"]).collect()),
        })
    }

    #[staticmethod]
    fn from_state(py: Python<'_>, state: State) -> PyResult<Self> {
        sweep(py, || match state {
            State::Numbered(count) => Arc::new(Names::Numbered(count.min(tree::MAX_TIPS))).into(),
            State::Joined(texts) => texts.split_terminator('\0').collect::<PackedNames>().into(),
        })
    }

    fn __len__(&self) -> usize {
        self.texts().len()
    }

    fn __getitem__(&self, index: usize) -> PyResult<Cow<'_, str>> {
        (index < self.__len__())
            .then(|| self.texts().get(index))
            .ok_or_else(|| PyIndexError::new_err("out of range"))
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        list_of(py, self.texts().iter())?.try_iter()
    }

    fn __eq__(&self, py: Python<'_>, other: &Self) -> PyResult<bool> {
        sweep(py, || self.texts() == other.texts())
    }

    fn take(&self, py: Python<'_>, indices: PyReadonlyArray1<i64>) -> PyResult<Self> {
        let texts = positions(indices, self.__len__())?.into_iter().map(|index| self.texts().get(index));
        sweep(py, || texts.collect::<PackedNames>().into())
    }

    fn factorize<'py>(&self, py: Python<'py>) -> PyResult<(Self, Vector<'py, u32>)> {
        let (distinct, codes) = sweep(py, || self.texts().factorize())?;
        Ok((distinct.into(), codes.into_pyarray(py)))
    }

    /// Each text as a number, or NaN.
    fn numbers<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        let numbers = self.texts().iter().map(|text| text.parse().unwrap_or(f64::NAN));
        Ok(sweep(py, || Vec::from_iter(numbers))?.into_pyarray(py))
    }

    fn find<'py>(&self, py: Python<'py>, queries: &Self) -> PyResult<Vector<'py, i32>> {
        Ok(sweep(py, || self.0.find(queries.texts()))?.into_pyarray(py))
    }

    fn near_matches(&self, py: Python<'_>, names: &Self) -> PyResult<Vec<(Cow<'_, str>, String)>> {
        let pairs = sweep(py, || tree::near_matches(self.texts(), names.texts()))?;
        let texts = |(own, other)| (self.texts().get(own), names.texts().get(other).into());
        Ok(pairs.into_iter().map(texts).collect())
    }
}

/// The text of a file, with every line ending in `\n`.
#[pyfunction]
fn decode(py: Python<'_>, content: PyBuffer<u8>) -> PyResult<Bound<'_, PyString>> {
    let content = Content::new(content)?;
    let text = compute(py, 1, |_| {
        let text = tree::decode(content.bytes())?;
        if !text.contains('\r') {
            return Ok(text);
        }
        let mut pieces = text.split('\r').paced();
        let first = pieces.next();
        let later = pieces.flat_map(|piece| ["\n", piece.strip_prefix('\n').unwrap_or(piece)]);
        Ok(String::from_iter(first.into_iter().chain(later)).into())
    })?;
    Ok(PyString::new(py, &text))
}

/// The columns of a delimited text, and the line of each row.
#[pyfunction]
fn split_table<'py>(
    py: Python<'py>,
    text: &str,
    delimiter: u8,
) -> PyResult<(Vec<PyTexts>, Vector<'py, u32>)> {
    let table = compute(py, 1, |_| tree::split_table(text, delimiter))?;
    Ok((table.columns.into_iter().map(PyTexts::from).collect(), table.lines.into_pyarray(py)))
}

#[derive(FromPyObject)]
enum Column<'py> {
    Cells(Bound<'py, PyTexts>),
    Numbers(PyReadonlyArray1<'py, f64>),
    Integers(PyReadonlyArray1<'py, i64>),
}

#[pyfunction]
fn join_table(columns: Vec<Column<'_>>) -> Vec<u8> {
    let columns = columns.iter().map(|column| match column {
        Column::Cells(cells) => tree::Column::Cells(cells.get().texts()),
        Column::Numbers(numbers) => tree::Column::Numbers(numbers.as_array()),
        Column::Integers(integers) => tree::Column::Integers(integers.as_array()),
    });
    tree::join_table(&Vec::from_iter(columns)).into_bytes()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyTexts>()?;
    module.add_function(wrap_pyfunction!(decode, module)?)?;
    module.add_function(wrap_pyfunction!(join_table, module)?)?;
    module.add_function(wrap_pyfunction!(split_table, module)?)
}
