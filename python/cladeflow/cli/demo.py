"""`cladeflow demo`: a whole analysis, on data whose true rates are known."""

import time

import click

from . import options

TRUTH = {
    "birth[0]": 0.2,
    "birth[1]": 0.4,
    "death[0]": 0.1,
    "death[1]": 0.15,
    "transition[0->1]": 0.02,
    "transition[1->0]": 0.1,
}
SAMPLING = 0.5


@click.command()
@click.option("--tips", type=click.IntRange(10), default=100_000, show_default=True)
@options.seed
@options.threads
@options.as_json
def command(tips: int, seed: int | None, threads: int | None, as_json: bool) -> None:
    """Simulate a tree and a trait under BiSSE, fit it, and print the true rates beside the estimates."""
    from ..fitting.fitting import fit
    from ..fitting.summary import table
    from ..models.named import BiSSE
    from ..simulation import simulate

    model, seed = BiSSE(["0", "1"], sampling=SAMPLING), 1 if seed is None else seed
    started = time.perf_counter()
    simulation = simulate(model.process(TRUTH), tips=tips, seed=seed)
    simulated = time.perf_counter()
    result = fit(model, simulation.tree, simulation.tip_data, seed=seed, threads=threads)
    seconds = {"simulate": simulated - started, "fit": time.perf_counter() - simulated}
    if as_json:
        options.print_json({**result.to_dict(), "truth": TRUTH, "seconds": seconds})
        return
    rows = {name: (TRUTH[name], *row) for name, row in result.interval_rows(None, "wald", 0.95).items()}
    lines = [
        f"Simulated {tips:,} tips under BiSSE, with sampling {SAMPLING}, in {seconds['simulate']:.2g} s.",
        f"Fitted them in {seconds['fit']:.2g} s: lnL {result.loglik:.2f}, reached by {result.starts_at_best} "
        f"of {result.starts} starts.",
        "",
        *table(["", "true", "estimate", "95%: lower", "upper"], rows),
        "",
        "For your own data: cladeflow fit TREE TABLE --model bisse --sampling FRACTION",
    ]
    click.echo("\n".join(lines))
