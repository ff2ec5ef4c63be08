//! Building a [`Formula`] from the tables that `cladeflow.models.compiler` writes.

use std::sync::Arc;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;

use crate::error::Error;
use crate::process::table::{Opaque, Operation, Operator};
use crate::process::{Chance, Formula, Fossils, Layout, Output, Pulse, Speciation, Template, Transition};

type Triples = Vec<(usize, usize, usize)>;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TemplateInput {
    states: usize,
    labels: usize,
    speciations: Vec<(usize, usize, usize, usize)>,
    deaths: Vec<usize>,
    transitions: Triples,
    pulses: Vec<(f64, Triples)>,
    fossils: Option<(Vec<usize>, Vec<usize>)>,
    sampling: Vec<usize>,
    reveal: Option<Vec<usize>>,
    records: Triples,
    rates: Vec<(usize, String)>,
    constants: Vec<(usize, String)>,
}

impl From<TemplateInput> for Template {
    fn from(input: TemplateInput) -> Self {
        let chances = |rows: Triples| {
            rows.into_iter().map(|(from, to, probability)| Chance { from, to, probability }).collect()
        };
        let outputs = |rows: Vec<_>| rows.into_iter().map(|(slot, name)| Output { slot, name }).collect();
        let speciation = |(parent, left, right, rate)| Speciation { parent, left, right, rate };
        let transition = |(from, to, rate)| Transition { from, to, rate };
        let layout = Layout {
            states: input.states,
            rates: input.rates.len(),
            speciations: input.speciations.into_iter().map(speciation).collect(),
            deaths: input.deaths,
            transitions: input.transitions.into_iter().map(transition).collect(),
            pulses: input
                .pulses
                .into_iter()
                .map(|(age, rows)| Pulse { age, outcomes: chances(rows) })
                .collect(),
            fossils: input.fossils.map(|(rate, removal)| Fossils { rate, removal }),
            sampling: input.sampling,
            reveal: input.reveal,
            labels: input.labels,
            records: chances(input.records),
        };
        Self { layout, rates: outputs(input.rates), constants: outputs(input.constants) }
    }
}

pub fn opaque(function: Py<PyAny>) -> Opaque {
    Arc::new(move |arguments| {
        Python::attach(|py| {
            let results = function.call1(py, (arguments,)).and_then(|results| results.extract(py));
            results.map_err(|error: PyErr| match error.is_instance_of::<PyException>(py) {
                true => Error::Input(format!("The model's function raised {error}")),
                false => Error::Interrupted,
            })
        })
    })
}

fn operator(name: &str, detail: &Bound<'_, PyAny>) -> PyResult<Operator> {
    Ok(match name {
        "add" => Operator::Add,
        "subtract" => Operator::Subtract,
        "multiply" => Operator::Multiply,
        "divide" => Operator::Divide,
        "power" => Operator::Power,
        "minimum" => Operator::Minimum,
        "maximum" => Operator::Maximum,
        "exp" => Operator::Exp,
        "log" => Operator::Log,
        "sin" => Operator::Sin,
        "cos" => Operator::Cos,
        "steps" => Operator::Steps(detail.extract()?),
        "linear" | "curve" => Operator::Linear(detail.extract()?),
        "call" => Operator::Call {
            outputs: detail.getattr("outputs")?.extract()?,
            function: opaque(detail.clone().unbind()),
        },
        _ => return Err(PyValueError::new_err(format!("no operator is named {name}"))),
    })
}

/// An epoch's start, width and coefficients.
type EpochOutput = (f64, f64, Vec<f64>);

#[pyclass(frozen, name = "Formula", module = "cladeflow._core")]
pub struct PyFormula(pub Arc<Formula>);

#[pymethods]
impl PyFormula {
    #[new]
    fn new(
        parameters: usize,
        numbers: Vec<f64>,
        operations: Vec<(String, Vec<usize>, usize, Bound<'_, PyAny>)>,
        templates: Vec<TemplateInput>,
        oldest_age: f64,
    ) -> PyResult<Self> {
        let operations = operations.into_iter().map(|(name, operands, target, detail)| {
            Ok(Operation { operator: operator(&name, &detail)?, operands, target })
        });
        let operations = operations.collect::<PyResult<_>>()?;
        let templates = templates.into_iter().map(Template::from).collect();
        Ok(Self(Arc::new(Formula::new(parameters, numbers, operations, templates, oldest_age)?)))
    }

    /// Whether no rate depends on age.
    #[getter]
    fn is_constant(&self) -> bool {
        self.0.is_constant()
    }

    /// The epochs of each clade class. Raises if a rate or a probability is out of range.
    fn epochs(&self, parameters: Vec<f64>, horizon: f64) -> PyResult<Vec<Vec<EpochOutput>>> {
        let flatten = |epoch: crate::process::Epoch| (epoch.start, epoch.width, epoch.coefficients);
        let processes = self.0.processes(&parameters, horizon)?;
        Ok(processes.into_iter().map(|process| process.epochs.into_iter().map(flatten).collect()).collect())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyFormula>()
}
