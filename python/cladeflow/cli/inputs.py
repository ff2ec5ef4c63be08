"""The tree, the table and the root of an analysis. Each reader pops its options from `given`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ..errors import InputError
from . import model, options, reading

if TYPE_CHECKING:
    from ..data import Traits, Tree
    from ..likelihood.root import Root

files = options.together(
    click.argument("tree", type=options.EXISTING_FILE),
    click.argument("table", type=options.EXISTING_FILE, required=False),
    options.traits,
    reading.layout,
    reading.present,
    reading.tree_index,
    click.option(
        "--resolve-polytomies", type=click.IntRange(0), metavar="SEED", help="Resolve them at random."
    ),
    reading.ancestor_nodes,
)
"""Read by `read_data`."""

tree_set = options.together(
    click.option("--all-trees", is_flag=True, help="Analyse every tree in the file."),
    click.option("--burnin", type=float, default=0, help="With --all-trees, the number or share to skip."),
    click.option("--thin", type=int, default=1, help="With --all-trees, keep one tree in this many."),
)
"""Read by `read_data` too, where a command has them."""

root = options.together(
    click.option(
        "--root", metavar="PACKAGE", help="Treat the root as castor, diversitree, hisse or secsse do."
    ),
    click.option(
        "--root-weights", metavar="RULE", help="likelihood, equal, equilibrium, max, or a=0.3,b=0.7."
    ),
    click.option("--condition", metavar="RULE", help="madfitz, herr_als, stem or none."),
    click.option("--stem-age", type=float, help="With --condition stem, where the stem starts."),
    click.option("--oldest-age", type=float, help="Ignore the tree beyond this age."),
)
"""Read by `read_root`."""


class Data(NamedTuple):
    trees: Sequence["Tree"]
    """One, unless `is_set`."""
    traits: "Traits | None"
    is_set: bool

    def states(self, *, beside_values: bool = False) -> Any:
        """Those that the table shows on the tree: a list, or for several traits a dict of lists.

        Args:
            beside_values: The first column chosen is a continuous trait. If it is the only one, gives None.
        """
        from ..data import trait_states
        from ..data.values import ORDER_OF_COLUMNS

        traits = self.traits
        if beside_values and traits:
            if len(traits.columns) < 2:
                return None
            try:
                return self._replace(traits=traits.select(traits.columns[1:])).states()
            except InputError as fault:
                raise InputError(f"{fault} {ORDER_OF_COLUMNS}") from None
        found = trait_states(self.trees[0], traits)
        for title, states in found.items():
            if len(states) == 1:
                raise InputError(
                    f"Every known tip has the state {states[0]!r} in column {title!r}, so the trait does not "
                    "vary. Check the column, or name all the model's states with --states."
                )
        return found if len(found) > 1 else next(iter(found.values()))


def read_data(given: dict[str, Any]) -> Data:
    from ..data import read_traits, read_trees

    path, index, is_set = given.pop("tree"), given.pop("tree_index"), given.pop("all_trees", False)
    choice = {"burnin": given.pop("burnin", 0), "thin": given.pop("thin", 1)}
    if not is_set and choice != {"burnin": 0, "thin": 1}:
        raise InputError("--burnin and --thin need --all-trees.")
    if is_set and index is not None:
        raise InputError("Give --tree-index or --all-trees, not both.")
    trees: Sequence[Tree] = read_trees(
        path, **choice, living=given.pop("living"), youngest_age=given.pop("youngest_age")
    )
    if not is_set:
        trees = [reading.one_tree(path, trees, index)]
    if given.pop("ancestor_nodes"):
        trees = [tree.ancestors_as_tips() for tree in trees]
    if (seed := given.pop("resolve_polytomies")) is not None:
        trees = [tree.resolve_polytomies(seed) for tree in trees]
    table, column, unknown = given.pop("table"), given.pop("column"), given.pop("unknown")
    layout = {name: given.pop(name) for name in ("tip_column", "decimal", "sheet")}
    groups = given.pop("recode")
    if table is None and (column or unknown or groups):
        raise InputError("--column, --unknown and --recode need a table. Give it after the tree.")
    traits = table and read_traits(table, column or None, unknown, **layout)
    return Data(trees, traits.recode(groups) if groups else traits, is_set)


def read_root(given: dict[str, Any], default: "Root | None" = None) -> "Root":
    from ..likelihood.root import Root

    base, weights = Root.of(given.pop("root") or default), given.pop("root_weights")
    if weights and not weights.isidentifier():
        weights = model.by_state(weights, "--root-weights")
    ages = {name: given.pop(name) for name in ("stem_age", "oldest_age")}
    return Root(weights or base.weights, given.pop("condition") or base.condition, **ages)
