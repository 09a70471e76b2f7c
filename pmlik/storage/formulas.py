"""The formulas that a file may hold. formulaic evaluates terms as Python, so this guards `load`."""

import ast
from collections.abc import Iterator

from formulaic.utils.code import sanitize_variable_names

from pmlik.design.design import Design
from pmlik.design.matrices.formula import DOCUMENTED, inspect_code, parse_terms
from pmlik.errors import InputError
from pmlik.storage.statement import encoders


def require_documented(design: Design) -> None:
    """Refuse any term that does more than combine columns, literals and documented transforms."""
    terms = [term for encoder in encoders(design) for term in parse_terms(encoder.text)]
    for code in (f.expr for term in terms for f in term.factors if f.eval_method.value == "python"):
        for fault in _faults(code):
            raise InputError(
                f"The term {code!r} uses {fault}, and a stored formula may use only the documented "
                "transforms. Compute it as a column of the data instead."
            )


def _faults(code: str) -> Iterator[str]:
    yield from (repr(name) for name in inspect_code(code).functions if name not in DOCUMENTED)
    tree = ast.parse(sanitize_variable_names(code, {}, {}), mode="eval")
    # formulaic pastes a call's source between double quotes and parses that, so text could break out.
    if set(ast.unparse(tree)) & {'"', "\\"}:
        yield "text with a quote or a backslash in it"
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and (node.arg or "_").startswith("_"):
            yield f"the argument {ast.unparse(node)!r}"
        if isinstance(node, ast.Name) and node.id.startswith("__"):
            yield f"the name {node.id!r}"
