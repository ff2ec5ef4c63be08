"""What `everything.py` times, and what each call needs.

A row is a line of Python or a command, and a number of yardsticks. It sees the fields of an `awkward.Case`,
and the names in `GIVEN`, which are made before the clock starts.
"""

from typing import NamedTuple

MODEL_FILE = """
model = "bisse"
states = ["a", "b"]
sampling = 0.5
parameters = { birth = 0.3, death = 0.1, transition = 0.03 }
"""
GIVEN = {
    "names": "list(tree.tip_names)",
    "states": "traits.to_series(tree)",
    "respelt": "{name.upper(): state for name, state in states.sample(frac=1, random_state=1).items()}",
    "strangers": "{f'{name}x' if i % 2 else name: state for i, (name, state) in enumerate(states.items())}",
    "sizes": "dict(zip(names, brownian(tree)))",
    "quasse": "cf.QuaSSE('linear', sampling=0.5, error=0.1).process([0.2, 0.01, 0.1, 0.02])",
    "curve_file": "cf.write_csv(pd.Series(range(tree.n_tips)).rename_axis('age').to_frame('x'), 'curve.csv')",
    "files": "[tree.write('tree.nwk'), tree.write('tree.nex'), traits.write('traits.csv')]",
    "process": "model.process(params)",
    "lik": "cf.Likelihood(model, tree, traits)",
    "simple": "model.null(1)",
    "fit": "cf.fit(model, tree, traits, start=params, starts=1, seed=1)",
    "fit_file": "fit.save('fit.cladeflow')",
    "boot": "fit.bootstrap(3, seed=1)",
    "boot_files": "[boot.save('1.cladeflow'), fit.bootstrap(2, seed=2).save('2.cladeflow')]",
    "maps": "cf.history(process, tree, traits).stochastic_maps(10, seed=1)",
    "lesser": "model.fix({name: fit.params[name] for name in model.names[2:]})",
    "posterior": "cf.sample(lesser, tree, traits, chains=1, warmup=50, max_steps=1, seed=1)",
    "comparison": "cf.compare(tree, traits, models=[simple, model], starts=1, seed=1)",
    "test": "cf.dependence_test(tree, traits, sampling=0.5, replicates=9, seed=1)",
    "adequate": "cf.adequacy(fit, 39, seed=1)",
    "page": "cf.report(tree, traits, model=model, models=[simple, model], starts=1, replicates=9, seed=1)",
    "shifts": "cf.rate_shifts(tree, sampling=0.5, birth=0.3, death=0.1, shift_rate=0.001, seed=1)",
    "model_file": f"Path('model.toml').write_text({MODEL_FILE!r})",
    "sampling_file": "Path('sampling.txt').write_text('1\\n' + ''.join(f'{x} all 0.5\\n' for x in names))",
    "regimes": "cf.sample_regimes(tree, sampling=0.5, chains=2, max_steps=20_000, seed=1)",
}


class Part(NamedTuple):
    large: int
    """Tips of the large input."""
    calls: dict[str, str]
    every_shape: bool = False
    """Otherwise the calls share the shapes out, to save time."""


def saved(name: str, need: str) -> dict[str, str]:
    return {f"{name}.save('x.cladeflow'); cf.load('x.cladeflow')": need}


DATA = "tree.nwk traits.csv --states a,b --sampling 0.5 --seed 1 --threads 1"
CLADE = "tree.nwk traits.csv --states a,b --sampling 0.5"
PARTS = {
    "trees": Part(100_000, {
        "tree.write('x.nwk')": "3 passes",
        "tree.write('x.nwk.gz')": "20 passes",
        "tree.write('x.nex', annotations={'age': tree.ages})": "6 passes",
        "files; cf.read_tree('tree.nwk')": "3 passes",
        "files; cf.read_trees('tree.nex')[0]": "5 passes",
        "cf.Tree.from_newick(tree.to_newick())": "6 passes",
        "cf.Tree.from_arrays(**tree.to_arrays())": "3 passes",
        "tree.drop_tips(names[::3]), tree.keep_tips(names[::3])": "3 passes",
        "tree.mrca(names[::2]), tree.clade(names[::2]), tree.node(names[5])": "3 passes",
        "tree.distances(list(zip(names, reversed(names))))": "6 passes",
        "tree.resolve_polytomies(seed=1)": "2 passes",
        "tree.lineages_through_time(), tree.lineages(range(30))": "3 passes",
        "tree.dated(), tree.fossil_names(), tree.notes(), tree.ancestors_as_tips(), repr(tree)": "3 passes",
        "tree.with_present(living=names)": "3 passes",
        "pickle.loads(pickle.dumps(tree))": "2 passes",
        **saved("tree", "6 passes"),
    }, every_shape=True),
    "traits": Part(100_000, {
        "traits.write('x.csv')": "3 passes",
        "files; cf.match_traits(tree, cf.read_traits('traits.csv'))": "5 passes",
        "repr(cf.match_traits(tree, states))": "4 passes",
        "repr(cf.match_traits(tree, respelt))": "6 passes",
        "repr(cf.match_traits(tree, strangers))": "6 passes",
        "traits.recode({'c': ['a']}).to_frame(tree), repr(traits)": "4 passes",
        "cf.Traits.from_object(sizes).cut([0], ['small', 'large']).to_series(tree)": "6 passes",
        "cf.write_csv(pd.DataFrame({'age': tree.ages}), 'x.csv')": "5 passes",
        "curve_file; cf.read_curve('curve.csv')": "5 passes",
        "sampling_file; cf.read_sampling('sampling.txt')": "5 passes",
        "model_file; cf.read_model('model.toml')": "0 passes",
        **saved("traits", "6 passes"),
    }),
    "likelihoods": Part(10_000, {
        "repr(model), model.process(params), cf.standard_set(model)": "0 passes",
        "repr(cf.MuHiSSE(hidden=8, sampling=0.5).vary('birth', cf.Epochs([1, 2, 3])))": "0 passes",
        "repr(cf.GeoHiSSE([*'ABCD'], sampling=0.5)), repr(cf.ClaSSE([*'abcdef'], sampling=0.5))": "0 passes",
        "cf.Likelihood(model, tree, traits)(params)": "3 passes + 1 likelihood",
        "[lik(params) for _ in range(20)]": "20 kernels",
        "[lik.value_and_grad(params) for _ in range(5)]": "20 likelihoods",
        "cf.loglik(process, tree, traits)": "3 passes + 1 likelihood",
        "at_start(model.vary('birth', cf.Epochs([2, 5, 10])))": "3 passes + 2 likelihoods",
        "at_start(model.vary('death', cf.Knots([0, 5, 10])))": "3 passes + 2 likelihoods",
        "at_start(model.vary('death', cf.Trend('exponential')))": "3 passes + 2 likelihoods",
        "at_start(model.split({'half': cf.Clade(names[:9])}, 'birth'))": "3 passes + 2 likelihoods",
        "at_start(model.pulse('crisis', age=5).fossils().miscoding())": "3 passes + 2 likelihoods",
        "cf.loglik(cf.Process(['a', 'b'], transitions=0.1), tree, traits)": "3 passes + 1 likelihood",
        **saved("lik", "10 passes"),
    }, every_shape=True),
    "fits": Part(3_000, {
        "repr(cf.fit(model, tree, traits, starts=8, seed=1))": "1000 likelihoods",
        "repr(cf.fit(cf.BirthDeath(sampling=0.5), tree, seed=1))": "200 likelihoods",
        "repr(cf.fit(cf.Mk(['a', 'b']), tree, traits, seed=1))": "200 likelihoods",
        "fit.intervals(method='wald'), fit.to_dict(), fit.rates": "100 likelihoods",
        "fit.intervals(method='profile')": "3000 likelihoods",
        "fit.profile(fit.names[0])": "1000 likelihoods",
        "repr(fit.bootstrap(10, seed=1))": "3000 likelihoods",
        "repr(cf.fit_trees(model, [tree] * 3, traits, starts=1, seed=1))": "1000 likelihoods",
        "repr(cf.fit_jointly({'x': lik, 'y': lik}, shared=['death'], starts=1, seed=1))": "1000 likelihoods",
        **saved("fit", "10 passes"),
    }),
    "continuous": Part(150, {
        "repr(cf.fit(cf.QuaSSE('linear', sampling=0.5, error=0.1), tree, sizes, starts=1, seed=1))":
            "100 grids",
        "cf.history(quasse, tree, sizes).ancestral_values()": "6 grids",
        "cf.simulate(quasse, tips=tree.n_tips, seed=1).traits": "1 grid",
    }),
    "histories": Part(10_000, {
        "cf.ancestral_states(process, tree, traits)": "3 passes + 6 likelihoods",
        "cf.history(process, tree, traits).tip_rates": "5 passes + 6 likelihoods",
        "cf.history(process, tree, traits).branch_rates": "3 passes + 30 likelihoods",
        "cf.history(process, tree, traits).event_counts()": "3 passes + 30 likelihoods",
        "cf.history(process, tree, traits).rates_through_time()": "3 passes + 200 likelihoods",
        "cf.history(process, tree, traits).write('x.csv')": "50 passes + 30 likelihoods",
        "cf.history(process, tree, traits).write('x.nex')": "50 passes + 30 likelihoods",
        "cf.history(process, tree, traits).stochastic_maps(10, seed=1)": "3 passes + 200 likelihoods",
        "repr(maps), maps.changes, maps.counts, maps.times, maps.frequencies": "20 passes",
        "maps.write('x.csv'), maps.write('x.nex')": "30 passes",
        **saved("maps", "20 passes"),
    }),
    "posteriors": Part(1_000, {
        "cf.sample(model, tree, traits, chains=1, warmup=50, max_steps=1, seed=1)": "7000 likelihoods",
        "repr(posterior), posterior.summary(), posterior.intervals(), posterior.to_dict()": "0 passes",
        "posterior.ancestral_states(), posterior.tip_rates": "2400 likelihoods",
        "posterior.stochastic_maps(20, seed=1)": "600 likelihoods",
        "repr(cf.adequacy(posterior, 39, seed=1))": "400 passes + 250 likelihoods",
        **saved("posterior", "10 passes"),
    }),
    "conclusions": Part(1_000, {
        "repr(cf.compare(tree, traits, sampling=0.5, starts=1, seed=1))": "10000 likelihoods",
        "repr(comparison), comparison.tip_rates, comparison.to_dict()": "100 likelihoods",
        "repr(cf.dependence_test(tree, traits, sampling=0.5, replicates=9, seed=1))": "5000 likelihoods",
        "repr(cf.adequacy(fit, 39, seed=1))": "400 passes",
        "page.write('x.html')": "8 figures",
        **saved("comparison", "10 passes"),
    }),
    "shifts": Part(1_000, {
        "repr(cf.rate_shifts(tree, sampling=0.5, starts=2, seed=1))": "10 grids",
        "shifts.branch_rates, shifts.supported_shifts(), shifts.shift_counts, shifts.to_dict()": "3 grids",
        "shifts.rates_through_time(), shifts.write('x.nex')": "10 grids",
        "cf.sample_regimes(tree, sampling=0.5, chains=2, max_steps=20_000, seed=1)": "4000 likelihoods",
        "repr(regimes), regimes.tip_rates, regimes.branch_rates, regimes.credible_set()": "100 passes",
        "regimes.rates_through_time(), regimes.write_bamm('bamm')": "200 passes",
        **saved("shifts", "20 passes"),
        **saved("regimes", "100 passes"),
    }),
    "simulation": Part(30_000, {
        "cf.simulate(process, tips=tree.n_tips, seed=1).traits": "10 passes",
        "cf.simulate(process, like=tree, seed=1).traits": "10 passes",
        "cf.simulate(cf.Process(['a', 'b'], transitions=0.1), tree, history=True, seed=1).history":
            "5 passes",
        "list(cf.simulate_many(process, 10, tips=tree.n_tips // 10, seed=1))": "10 passes",
        "cf.simulate_rate_shifts(birth=0.2, death=0.1, shift_rate=0.01, tips=tree.n_tips, seed=1).shifts":
            "10 passes",
        "cf.simulate_regimes(age=40, shift_rate=0.003, birth_prior=0.3, death_prior=0.1, seed=1).shifts":
            "10 passes",
    }),
    "tree_plots": Part(100_000, {
        "drawn(cf.plot.tree(tree, traits=traits))": "2 figures + 3 passes",
        "drawn(cf.plot.tree(tree, tree.ages, layout='fan'))": "2 figures + 3 passes",
        "drawn(cf.plot.lineages([tree] * 5))": "1 figure + 5 passes",
    }, every_shape=True),
    "plots": Part(1_000, {
        "drawn(cf.plot.tree(fit))": "2 figures + 30 likelihoods",
        "drawn(cf.plot.tree(fit, 'net', layout='fan'))": "2 figures + 30 likelihoods",
        "drawn(cf.plot.rates_through_time(fit))": "3 figures + 200 likelihoods",
        "drawn(cf.plot.estimates(fit.intervals(method='wald')))": "3 figures + 100 likelihoods",
        "drawn(cf.plot.profile(fit, fit.names[0]))": "1 figure + 1000 likelihoods",
        "drawn(cf.plot.posterior(posterior))": "6 figures",
        "drawn(cf.plot.comparison(comparison))": "1 figure",
        "drawn(cf.plot.dependence_test(test))": "1 figure",
        "drawn(cf.plot.adequacy(adequate))": "6 figures",
        "drawn(cf.plot.shift_counts(shifts))": "1 figure",
    }),
    "commands": Part(1_000, {
        "cladeflow --help": "1 start",
        "cladeflow check tree.nwk traits.csv": "1 start + 10 passes",
        "cladeflow demo --tips 100 --threads 1": "2 starts",
        f"cladeflow fit {DATA}": "1 start + 2000 likelihoods",
        f"cladeflow joint --clade x '{CLADE}' --clade y '{CLADE}' --share death --threads 1 --seed 1":
            "1 start + 6000 likelihoods",
        "cladeflow bootstrap fit.cladeflow -n 10 --seed 1 --threads 1": "1 start + 3000 likelihoods",
        "cladeflow merge 1.cladeflow 2.cladeflow": "1 start",
        "cladeflow adequacy fit.cladeflow -n 39 --seed 1 --threads 1": "1 start + 400 passes",
        "cladeflow history fit.cladeflow --maps 10 --out history --overwrite --threads 1":
            "1 start + 100 passes + 400 likelihoods",
        "cladeflow plot fit.cladeflow -o tree.png --overwrite": "2 starts + 2 figures",
        "cladeflow simulate model.toml --tips 10000 --seed 1 --out new --overwrite": "1 start + 20 passes",
        f"cladeflow sample {DATA} --chains 1 --warmup 50 --max-steps 1": "1 start + 7000 likelihoods",
        f"cladeflow compare {DATA} --starts 1": "1 start + 10000 likelihoods",
        f"cladeflow test {DATA} -n 9": "1 start + 5000 likelihoods",
        "cladeflow shifts tree.nwk --sampling 0.5 --starts 2 --seed 1 --threads 1": "1 start + 10 grids",
        f"cladeflow report {DATA} --starts 1 -n 9 --overwrite":
            "5 starts + 8 figures + 20000 likelihoods + 20 grids",
    }),
}  # fmt: skip
