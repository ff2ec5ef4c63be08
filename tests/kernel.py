"""A plain scenario in the core's terms, and what the core must get right about it."""

import numpy as np
from cladeflow import Clade, Linear, Process, Pulse, Steps, _core
from cladeflow.models.compiler import compile_process
from cladeflow.models.expressions import AGE, apply, parameter, parameter_names
from plain.scenarios import with_stem

KINDS = ("birth", "death", "transitions", "fossil_rate", "slope")
KINDS += ("sampling", "reveal", "removal", "miscoding", "survival", "jump")
NAMES = [f"{kind} {half}" for kind in KINDS for half in (0, 1)]
"""Each multiplies about half of the numbers of its kind, so the scenario is at `ONES`."""
ONES = np.ones(len(NAMES))


def _varied(kind, values, unit=1.0):
    """Equal numbers stay equal, and 0 and 1 stay as they are, since the core looks for such structure."""
    if np.ndim(values):
        return [_varied(kind, value, unit) for value in values]
    value = float(values)
    return value / unit if value in (0, 1) else value / unit * parameter(f"{kind} {hash(value) % 7 % 2}")


def _rate(kind, rate, unit):
    if not isinstance(rate, dict):
        return _varied(kind, rate, unit)
    values = _varied(kind, rate["values"], unit)
    if rate["shape"] == "exponential":
        trend = np.frompyfunc(lambda value, slope: value * apply("exp", slope * AGE), 2, 1)
        operands = (np.array(each, object) for each in (values[0], _varied("slope", rate["slopes"], unit)))
        return np.array(trend(*operands), object).tolist()
    return {"step": Steps, "linear": Linear}[rate["shape"]]((rate["ages"] * unit).tolist(), values)


def _pulse(pulse, unit):
    jumps = None
    if "transition" in pulse:
        jumps = _varied("jump", pulse["transition"] * (1 - np.eye(len(pulse["transition"]))))
        for state, row in enumerate(jumps):
            row[state] = 1 - sum(row)
    return Pulse(pulse["age"] * unit, _varied("survival", pulse.get("survival", 1)), jumps)


def _process(plain, unit, clades=None):
    options = {"states": plain["states"], "observed": plain["observed"], "clades": clades}
    options |= {kind: _rate(kind, plain[kind], unit) for kind in KINDS[:4] if kind in plain}
    options |= {kind: _varied(kind, plain[kind]) for kind in KINDS[4:] if kind in plain}
    if "cladogenesis" in plain:
        options["cladogenesis"] = [(*row[:3], _rate("birth", row[3], unit)) for row in plain["cladogenesis"]]
    return Process(**options, pulses=[_pulse(pulse, unit) for pulse in plain.get("pulses", [])])


def process_of(scenario, unit=1.0):
    background, *others = scenario.processes
    clades = {Clade([str(number)]): _process(other, unit) for number, other in enumerate(others)}
    return _process(background, unit, clades)


def formula_of(scenario, unit=1.0):
    return compile_process(process_of(scenario, unit), NAMES)


def likelihood_of(scenario, weights, condition, formula=None, unit=1.0, **options):
    """With every age multiplied by `unit`, and every rate divided by it."""
    data, tips = scenario.data, len(scenario.records)
    table, kinds = np.unique(np.column_stack([scenario.records, data.unknown]), axis=0, return_inverse=True)
    return _core.Likelihood(
        formula or formula_of(scenario, unit),
        data.parents.astype(np.int32),
        data.ages * unit,
        tips,
        kinds.astype(np.uint32),
        table[:, :-1].copy(),
        table[:, -1] > 0,
        fossil=data.ages[:tips] > 0 if "fossil_rate" in scenario.processes[0] else None,
        ancestors_recorded=bool(data.ancestors_recorded),
        classes=data.classes.astype(np.uint32) if data.classes.any() else None,
        root_weights=scenario.weights(weights),
        condition=condition,
        stem_age=(data.ages[-1] + data.root_edge) * unit if data.root_edge else None,
        oldest_age=scenario.oldest_age and scenario.oldest_age * unit,
        **options,
    )


def value_faults(scenario):
    """Where the core's value or marginals differ from the plain solver's, under any root option."""
    formula, faults = formula_of(scenario), []
    stemmed = scenario if scenario.oldest_age or scenario.is_mk else with_stem(scenario, 0.3)
    solutions = stemmed.solve()
    for weights, condition in scenario.roots():
        case = stemmed if condition == "stem" else scenario
        root = (scenario.weights(weights), condition)
        expected = sum(part.loglik(*root, at_stem=bool(case.oldest_age)) for part in solutions)
        likelihood = likelihood_of(case, weights, condition, formula)
        found = likelihood.value(ONES, 1)
        if not (found == expected or abs(found - expected) <= 1e-6):
            faults.append(f"{weights}, {condition}: {found} for {expected}")
        elif np.isfinite(expected) and not scenario.oldest_age:
            error = np.abs(likelihood.marginals(ONES, 1) - solutions[0].marginals(*root)).max()
            if not error <= 1e-7:
                faults.append(f"{weights}, {condition}: marginals are off by {error}")
    return faults


def gradient_faults(scenario, weights, condition):
    """Where the gradient differs from differences of the value, taken at a tight tolerance."""
    formula, used = formula_of(scenario), parameter_names(process_of(scenario).values())
    likelihood = likelihood_of(scenario, weights, condition, formula)
    value, gradient = likelihood.value_and_gradient(ONES, 1)
    if not (value == likelihood.value(ONES, 1) or abs(value - likelihood.value(ONES, 1)) < 1e-9):
        return [f"{weights}, {condition}: {value} with the gradient, {likelihood.value(ONES, 1)} without"]
    if value == -np.inf:
        return []
    tight, faults = likelihood_of(scenario, weights, condition, formula, tolerance=1e-13), []
    for name, found, step in zip(NAMES, gradient, 3e-4 * np.eye(len(NAMES)), strict=True):
        expected = 0.0
        if name in used:
            near, far = (tight.value(ONES + k * step, 1) - tight.value(ONES - k * step, 1) for k in (1, 2))
            expected = (8 * near - far) / (12 * step.max())
        if not abs(found - expected) <= 1e-5 * (1 + abs(expected)):
            faults.append(f"{weights}, {condition}: slope {found} for {expected} in {name}")
    return faults
