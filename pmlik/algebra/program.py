"""Turning expressions into a straight-line NumPy function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pmlik.algebra.expression import Expr, walk
from pmlik.algebra.operations import INFIX, function

type Program = Callable[[Mapping[str, Any]], list[Any]]


def compile_program(outputs: Sequence[Expr]) -> Program:
    """A function from the symbols' values, which broadcast, to the outputs' values."""
    nodes = walk(outputs)
    names = {node: f"v{index}" for index, node in enumerate(nodes)}
    last_use = {arg: node for node in nodes for arg in node.args}
    kept = set(outputs)
    namespace: dict[str, Any] = {}
    lines = ["def program(values):"]
    for node in nodes:
        args = [names[arg] for arg in node.args]
        if node.op == "constant":
            namespace[names[node]] = np.float64(node.value)
            continue
        if node.op == "symbol":
            code = f"values[{node.value[0]!r}]"
        elif node.op in INFIX:
            code = f" {INFIX[node.op]} ".join(args)
        else:
            namespace[f"f_{node.op}"] = function(node.op)
            code = f"f_{node.op}({', '.join(args)})"
        lines.append(f"    {names[node]} = {code}")
        # Freeing a block at its last use lets the next result land in memory that is still cached.
        spent = {names[arg] for arg in node.args if arg.args and last_use[arg] is node and arg not in kept}
        lines += [f"    del {name}" for name in sorted(spent)]
    lines.append(f"    return [{', '.join(names[output] for output in outputs)}]")
    exec(compile("\n".join(lines), "<pmlik kernel>", "exec"), namespace)
    return namespace["program"]
