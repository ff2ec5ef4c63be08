//! Trees, and the files that hold them.

use std::borrow::Cow;
use std::sync::Arc;

use numpy::ndarray::ArrayView1;
use numpy::{Element, IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use super::runtime::{compute, list_of, poll, sweep};
use super::texts::PyTexts;
use crate::pacing::Paced;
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
    let (py, numbers) = (numbers.py(), numbers.as_array());
    let position = |&number: &i64| usize::try_from(number).ok().filter(|&position| position < count);
    let positions: Option<_> = sweep(py, || numbers.iter().paced().map(position).collect())?;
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
        let (parents, times) = (parents.as_array(), times.as_array());
        let (parents, times) = sweep(py, || {
            (parents.iter().copied().paced().collect(), times.iter().copied().paced().collect())
        })?;
        let times = match (times, root_edge) {
            (ages, Some(root_edge)) => Times::Ages { ages, root_edge },
            (lengths, None) => Times::Lengths(lengths),
        };
        let names = names.map(|names| Arc::clone(names.texts()));
        let draft = Draft { parents, times, names, labels };
        Ok(compute(py, 1, |_| draft.build())?.into())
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

    fn ages<'py>(this: &Bound<'py, Self>) -> PyResult<Vector<'py, f64>> {
        let tree = &this.get().0;
        Ok(view(this, sweep(this.py(), || tree.ages())?))
    }

    fn lengths<'py>(this: &Bound<'py, Self>) -> PyResult<Vector<'py, f64>> {
        let tree = &this.get().0;
        Ok(view(this, sweep(this.py(), || tree.lengths())?))
    }

    fn levels<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, u32>> {
        Ok(sweep(py, || self.0.levels())?.into_pyarray(py))
    }

    fn tip_counts<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, u32>> {
        Ok(sweep(py, || self.0.tip_counts())?.into_pyarray(py))
    }

    fn names(&self) -> PyTexts {
        Arc::clone(self.0.names()).into()
    }

    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        list_of(py, self.0.labels().iter())
    }

    /// Each node's position, and the number of nodes in its clade.
    fn preorder<'py>(&self, py: Python<'py>) -> PyResult<[Vector<'py, i64>; 2]> {
        let numbers = sweep(py, || {
            let sizes = self.0.clade_sizes();
            [self.0.preorder(&sizes), sizes]
                .map(|numbers| Vec::from_iter(numbers.into_iter().paced().map(i64::from)))
        })?;
        Ok(numbers.map(|numbers| numbers.into_pyarray(py)))
    }

    fn postorder<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, u32>> {
        Ok(sweep(py, || self.0.postorder().0)?.into_pyarray(py))
    }

    fn common_ancestor(&self, py: Python<'_>, nodes: PyReadonlyArray1<i64>) -> PyResult<Option<usize>> {
        let nodes = positions(nodes, self.0.n_nodes())?;
        sweep(py, || self.0.common_ancestor(&nodes))
    }

    fn distances<'py>(
        &self,
        py: Python<'py>,
        starts: PyReadonlyArray1<i64>,
        ends: PyReadonlyArray1<i64>,
    ) -> PyResult<Vector<'py, f64>> {
        let (from, to) = (positions(starts, self.0.n_nodes())?, positions(ends, self.0.n_nodes())?);
        Ok(sweep(py, || self.0.distances(from.into_iter().zip(to)))?.into_pyarray(py))
    }

    /// The clade of an internal node.
    fn clade(&self, py: Python<'_>, node: usize) -> PyResult<Self> {
        if !(self.0.n_tips()..self.0.n_nodes()).contains(&node) {
            return Err(PyIndexError::new_err("not an internal node"));
        }
        sweep(py, || self.0.clade(node).into())
    }

    fn keep_tips(&self, py: Python<'_>, flags: PyReadonlyArray1<bool>) -> PyResult<Self> {
        match flags.as_slice()? {
            flags if flags.len() == self.0.n_tips() => {
                Ok(compute(py, 1, |_| self.0.keep_tips(flags))?.into())
            }
            _ => Err(PyIndexError::new_err("one flag for each tip")),
        }
    }

    fn resolve_polytomies(&self, py: Python<'_>, seed: u64) -> PyResult<Self> {
        sweep(py, || self.0.resolve_polytomies(seed).into())
    }

    /// Passes the text to `sink` in pieces. It is NEXUS if there are `annotations`, even none, or else Newick.
    fn write(
        &self,
        py: Python<'_>,
        sink: Py<PyAny>,
        comment: &str,
        annotations: Option<Vec<(String, PyValues)>>,
    ) -> PyResult<()> {
        let sink = |piece: &[u8]| {
            Python::attach(|py| {
                poll(py)?;
                sink.call1(py, (PyBytes::new(py, piece),)).map(drop)
            })
        };
        let Some(annotations) = annotations else {
            return sweep(py, || self.0.write_newick(comment, sink))?;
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
        sweep(py, || self.0.write_nexus(comment, &annotations, sink))?
    }

    fn with_tip_ages(&self, py: Python<'_>, tip_ages: PyReadonlyArray1<f64>, shift: f64) -> PyResult<Self> {
        match tip_ages.as_slice()? {
            ages if ages.len() == self.0.n_tips() => sweep(py, || self.0.with_tip_ages(ages, shift).into()),
            _ => Err(PyIndexError::new_err("one age for each tip")),
        }
    }
}

/// The content of a file, where Python holds it.
pub(super) struct Content(PyBuffer<u8>);

impl Content {
    pub fn new(buffer: PyBuffer<u8>) -> PyResult<Self> {
        let is_fixed = buffer.readonly() && buffer.is_c_contiguous();
        is_fixed.then_some(Self(buffer)).ok_or_else(|| PyTypeError::new_err("expected read-only bytes"))
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the buffer keeps this run of bytes in place, and is read-only.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

/// The text of a file. Most are UTF-8, and are used where they lie.
enum Text {
    Utf8 { content: Content, start: usize },
    Decoded(String),
}

impl Text {
    fn as_str(&self) -> &str {
        match self {
            // SAFETY: `decode` borrowed exactly these bytes as a string, and they are immutable.
            Self::Utf8 { content, start } => unsafe {
                std::str::from_utf8_unchecked(&content.bytes()[*start..])
            },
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
    fn new(py: Python<'_>, content: PyBuffer<u8>) -> PyResult<Self> {
        let content = Content::new(content)?;
        compute(py, 1, |_| {
            let text = match tree::decode(content.bytes())? {
                Cow::Borrowed(text) => Text::Utf8 { start: content.bytes().len() - text.len(), content },
                Cow::Owned(text) => Text::Decoded(text),
            };
            Ok(Self { file: TreeFile::scan(text.as_str())?, text })
        })
    }

    fn __len__(&self) -> usize {
        self.file.n_trees()
    }

    /// A tree, its faults, and any comment on the present.
    fn read(&self, py: Python<'_>, index: usize) -> PyResult<(PyTree, Vec<String>, &str)> {
        if index >= self.file.n_trees() {
            return Err(PyIndexError::new_err("no such tree"));
        }
        let checked = compute(py, 1, |_| self.file.read(self.text.as_str(), index))?;
        Ok((checked.tree.into(), checked.faults, self.file.comment_on_present(self.text.as_str(), index)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyTree>()?;
    module.add_class::<PyTreeFile>()
}
