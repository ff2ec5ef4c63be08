//! Trees, and the files that hold them.

use std::borrow::Cow;
use std::sync::Arc;

use numpy::ndarray::ArrayView1;
use numpy::{Element, IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use super::texts::PyTexts;
use crate::tree::{self, Annotation, Draft, Times, Tree, TreeFile, Values};

/// Other bindings take `&PyTree` and read `.0`, or return `PyTree::from(tree)`.
#[pyclass(frozen, name = "Tree", module = "cladeflow._core")]
pub struct PyTree(pub Arc<Tree>);

impl From<Tree> for PyTree {
    fn from(tree: Tree) -> Self {
        Self(Arc::new(tree))
    }
}

pub(super) type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// A read-only array over a tree's own memory.
fn view<'py, T: Element>(owner: &Bound<'py, PyTree>, values: &[T]) -> Vector<'py, T> {
    // SAFETY: the values belong to a tree, which never changes or moves them, and the array keeps it alive.
    let array = unsafe { PyArray1::borrow_from_array(&ArrayView1::from(values), owner.clone().into_any()) };
    array.readwrite().make_nonwriteable();
    array
}

/// Numbers from Python, each of which must be below `count`.
pub(super) fn positions(numbers: PyReadonlyArray1<i64>, count: usize) -> PyResult<Vec<usize>> {
    let position = |&number: &i64| usize::try_from(number).ok().filter(|&position| position < count);
    let positions: Option<_> = numbers.as_array().iter().map(position).collect();
    positions.ok_or_else(|| PyIndexError::new_err("out of range"))
}

#[derive(FromPyObject)]
enum PyValues<'py> {
    Numbers(PyReadonlyArray2<'py, f64>),
    Texts(Bound<'py, PyTexts>),
}

#[pymethods]
impl PyTree {
    /// `times` are ages if there is a `root_edge`, and lengths otherwise.
    #[new]
    fn new(
        py: Python<'_>,
        parents: PyReadonlyArray1<i64>,
        times: PyReadonlyArray1<f64>,
        root_edge: Option<f64>,
        names: Option<&PyTexts>,
        labels: Vec<(usize, String)>,
    ) -> PyResult<Self> {
        let times = match (times.as_array().to_vec(), root_edge) {
            (ages, Some(root_edge)) => Times::Ages { ages, root_edge },
            (lengths, None) => Times::Lengths(lengths),
        };
        let names = names.map(|names| Arc::clone(names.texts()));
        let draft = Draft { parents: parents.as_array().to_vec(), times, names, labels };
        Ok(py.detach(|| draft.build())?.into())
    }

    #[getter]
    fn n_tips(&self) -> usize {
        self.0.n_tips()
    }

    #[getter]
    fn has_given_ages(&self) -> bool {
        matches!(self.0.times(), Times::Ages { .. })
    }

    #[getter]
    fn root_edge(&self) -> f64 {
        self.0.root_edge()
    }

    fn parents<'py>(this: &Bound<'py, Self>) -> Vector<'py, i32> {
        view(this, this.get().0.parents())
    }

    fn ages<'py>(this: &Bound<'py, Self>) -> Vector<'py, f64> {
        view(this, this.get().0.ages())
    }

    fn lengths<'py>(this: &Bound<'py, Self>) -> Vector<'py, f64> {
        view(this, this.get().0.lengths())
    }

    fn levels<'py>(&self, py: Python<'py>) -> Vector<'py, u32> {
        self.0.levels().into_pyarray(py)
    }

    fn tip_counts<'py>(&self, py: Python<'py>) -> Vector<'py, u32> {
        self.0.tip_counts().into_pyarray(py)
    }

    fn names(&self) -> PyTexts {
        Arc::clone(self.0.names()).into()
    }

    fn labels(&self) -> Vec<(usize, &str)> {
        self.0.labels().iter().collect()
    }

    fn postorder<'py>(&self, py: Python<'py>) -> Vector<'py, u32> {
        py.detach(|| self.0.postorder()).into_pyarray(py)
    }

    fn common_ancestor(&self, nodes: PyReadonlyArray1<i64>) -> PyResult<Option<usize>> {
        Ok(self.0.common_ancestor(&positions(nodes, self.0.n_nodes())?))
    }

    fn distances<'py>(
        &self,
        py: Python<'py>,
        starts: PyReadonlyArray1<i64>,
        ends: PyReadonlyArray1<i64>,
    ) -> PyResult<Vector<'py, f64>> {
        let (from, to) = (positions(starts, self.0.n_nodes())?, positions(ends, self.0.n_nodes())?);
        Ok(py.detach(|| self.0.distances(from.into_iter().zip(to))).into_pyarray(py))
    }

    /// The clade of an internal node.
    fn clade(&self, py: Python<'_>, node: usize) -> PyResult<Self> {
        if !(self.0.n_tips()..self.0.n_nodes()).contains(&node) {
            return Err(PyIndexError::new_err("not an internal node"));
        }
        Ok(py.detach(|| self.0.clade(node)).into())
    }

    fn keep_tips(&self, py: Python<'_>, tips: PyReadonlyArray1<i64>) -> PyResult<Self> {
        let tips = positions(tips, self.0.n_tips())?;
        Ok(py.detach(|| self.0.keep_tips(&tips))?.into())
    }

    fn resolve_polytomies(&self, py: Python<'_>, seed: u64) -> Self {
        py.detach(|| self.0.resolve_polytomies(seed)).into()
    }

    /// Passes the text to `sink` in pieces. It is NEXUS if there are `annotations`, even none, or else Newick.
    fn write(
        &self,
        py: Python<'_>,
        sink: Py<PyAny>,
        annotations: Option<Vec<(String, PyValues)>>,
    ) -> PyResult<()> {
        let sink = |piece: &[u8]| {
            Python::attach(|py| {
                py.check_signals()?;
                sink.call1(py, (PyBytes::new(py, piece),)).map(drop)
            })
        };
        let Some(annotations) = annotations else {
            return py.detach(|| self.0.write_newick(sink));
        };
        let annotations = annotations.into_iter().map(|(key, values)| {
            let (rows, values) = match values {
                PyValues::Numbers(array) => {
                    (array.as_array().nrows(), Values::Numbers(array.as_array().to_owned()))
                }
                PyValues::Texts(texts) => {
                    (texts.get().texts().len(), Values::Texts(Arc::clone(texts.get().texts())))
                }
            };
            let fits = rows == self.0.n_nodes();
            fits.then_some(Annotation { key, values })
                .ok_or_else(|| PyIndexError::new_err("one value for each node"))
        });
        let annotations = annotations.collect::<PyResult<Vec<_>>>()?;
        py.detach(|| self.0.write_nexus(&annotations, sink))
    }

    fn with_tip_ages(&self, tip_ages: PyReadonlyArray1<f64>, shift: f64) -> PyResult<Self> {
        match tip_ages.as_slice()? {
            ages if ages.len() == self.0.n_tips() => Ok(self.0.with_tip_ages(ages, shift).into()),
            _ => Err(PyIndexError::new_err("one age for each tip")),
        }
    }
}

/// The text of a file. Most are UTF-8, and are used where they lie.
enum Text {
    Utf8 { bytes: PyBackedBytes, start: usize },
    Decoded(String),
}

impl Text {
    fn as_str(&self) -> &str {
        match self {
            // SAFETY: `decode` borrowed exactly these bytes as a string, and they are immutable.
            Self::Utf8 { bytes, start } => unsafe { std::str::from_utf8_unchecked(&bytes[*start..]) },
            Self::Decoded(text) => text,
        }
    }
}

#[pyclass(frozen, name = "TreeFile", module = "cladeflow._core")]
struct PyTreeFile {
    text: Text,
    file: TreeFile,
}

#[pymethods]
impl PyTreeFile {
    #[new]
    fn new(py: Python<'_>, bytes: PyBackedBytes) -> PyResult<Self> {
        py.detach(|| {
            let text = match tree::decode(&bytes)? {
                Cow::Borrowed(text) => Text::Utf8 { start: bytes.len() - text.len(), bytes },
                Cow::Owned(text) => Text::Decoded(text),
            };
            Ok(Self { file: TreeFile::scan(text.as_str())?, text })
        })
    }

    fn __len__(&self) -> usize {
        self.file.n_trees()
    }

    /// A tree and its faults.
    fn read(&self, py: Python<'_>, index: usize) -> PyResult<(PyTree, Vec<String>)> {
        if index >= self.file.n_trees() {
            return Err(PyIndexError::new_err("no such tree"));
        }
        let checked = py.detach(|| self.file.read(self.text.as_str(), index))?;
        Ok((checked.tree.into(), checked.faults))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyTree>()?;
    module.add_class::<PyTreeFile>()
}
