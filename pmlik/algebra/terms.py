"""Writing an expression as a sum of (data factor) × (parameter factor) × (factor that needs both).

Summed over rows, a term with no third factor needs the data only once. That yields the sufficient
statistics of every exponential family, and takes constant work out of the other families' loops.
"""

from collections.abc import Sequence

from pmlik.algebra.expression import ONE, ZERO, Expr, call, walk

type Terms = dict[tuple[Expr, Expr], Expr]  # (parameter factor, mixed factor) -> data factor

_MOST_TERMS = 24


def _collect(*parts: Terms) -> Terms:
    terms: Terms = {}
    for part in parts:
        for key, data in part.items():
            terms[key] = terms.get(key, ZERO) + data
    return {key: data for key, data in terms.items() if data is not ZERO}


def _negate(terms: Terms) -> Terms:
    return {key: -data for key, data in terms.items()}


def _is_residual(node: Expr) -> bool:
    """Data minus a location: summing the two apart would cancel away their digits."""
    return node.op == "sub" and any(
        a.op == "symbol" and a.varies and not b.varies for a, b in (node.args, node.args[::-1])
    )


def _product(left: Terms, right: Terms) -> Terms | None:
    if all(any(mixed is not ONE for _, mixed in side) for side in (left, right)):
        return None
    return _collect(*({(p * q, r * s): d * e} for (p, r), d in left.items() for (q, s), e in right.items()))


def _expand_node(node: Expr, parts: list[Terms], data: frozenset[str]) -> Terms | None:
    if node.op == "add":
        return _collect(*parts)
    if node.op == "sub" and not _is_residual(node):
        return _collect(parts[0], _negate(parts[1]))
    if node.op == "neg":
        return _negate(parts[0])
    if node.op == "mul":
        return _product(*parts)
    if node.op == "div" and len(parts[1]) == 1 and next(iter(parts[1]))[1] is ONE:
        [((p, _), d)] = parts[1].items()
        return _product(parts[0], {(1 / p, ONE): 1 / d})
    if node.op == "softplus" and node.args[0].op == "neg" and node.args[0].args[0].op == "symbol":
        x = node.args[0].args[0]  # so that log p and log(1 - p) share one softplus
        return {(ONE, call("softplus", x)): ONE, (ONE, x): -ONE}
    if node.op == "where" and not node.args[0].varies:
        if any(mixed.inputs & data for part in parts[1:] for _, mixed in part):
            return None  # a branch may be undefined on the rows that do not take it
        return {
            key: call("where", node.args[0], parts[1].get(key, ZERO), parts[2].get(key, ZERO))
            for key in parts[1] | parts[2]
        }
    return None


def expand(outputs: Sequence[Expr], scalars: frozenset[str]) -> list[Terms]:
    """The terms of each output. ``scalars`` names the symbols that are the same on every row."""
    nodes = walk(outputs)
    data = frozenset(n.value[0] for n in nodes if n.op == "symbol" and not n.varies) - scalars
    terms: dict[Expr, Terms] = {}
    for node in nodes:
        if node.inputs and node.inputs <= scalars:
            terms[node] = {(node, ONE): ONE}
        elif not node.varies and not node.inputs & scalars:
            terms[node] = {(ONE, ONE): node}
        else:
            found = _expand_node(node, [terms[arg] for arg in node.args], data)
            terms[node] = found if found is not None and len(found) <= _MOST_TERMS else {(ONE, node): ONE}
    return [terms[output] for output in outputs]


def recombine(terms: Terms) -> Expr:
    return sum((data * parameter * mixed for (parameter, mixed), data in terms.items()), ZERO)
