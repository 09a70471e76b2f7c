"""The names that pmlik imports from its libraries though they do not document it, and so may change without notice.

tests/test_internals.py says what is relied on of each.
"""

from typing import Any

from formulaic.parser.algos.tokenize import tokenize
from formulaic.utils.code import sanitize_variable_names
from pymc.distributions.distribution import support_point
from pymc.distributions.moments.means import mean
from pymc.distributions.transforms import _default_transform
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.model.fgraph import model_free_rv
from pymc.pytensorf import rvs_in_graph, toposort_replace
from pymc.util import get_transformed_name
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.link.utils import fgraph_to_python
from pytensor.tensor.rewriting import blockwise, subtensor
from pytensor.tensor.subtensor import unflatten_index_variables

__all__ = [
    "LOWERINGS",
    "default_transform",
    "fgraph_to_python",
    "from_pyfunc",
    "get_transformed_name",
    "inline_ofg_node",
    "local_check_parameter_to_ninf_switch",
    "make_initial_point_expression",
    "mean",
    "model_free_rv",
    "rvs_in_graph",
    "sanitize_variable_names",
    "support_point",
    "tokenize",
    "toposort_replace",
    "unflatten_index_variables",
]

# The rewrites that turn the loops which vectorisation leaves into array operations.
LOWERINGS = [
    blockwise.local_useless_blockwise,
    blockwise.local_useless_unbatched_blockwise,
    blockwise.local_blockwise_reshape,
    blockwise.local_blockwise_alloc,
    subtensor.local_blockwise_of_subtensor,
    subtensor.local_blockwise_inc_subtensor,
]


def default_transform(dist: Any) -> Any:
    return _default_transform(dist.owner.op, dist)


def from_pyfunc(*arguments: Any, **options: Any) -> Any:
    from nutpie import compiled_pyfunc  # imported late: only NUTS needs it

    return compiled_pyfunc.from_pyfunc(*arguments, **options)
