"""The formulas that a file or a command may hold. formulaic evaluates terms as Python, so this guards both."""

import ast
from collections.abc import Iterator

from pmlik.design.design import Design
from pmlik.design.matrices.aliases import written
from pmlik.design.matrices.terms import DOCUMENTED, inspect_code, is_code, parse_terms
from pmlik.errors import InputError


def require_documented(design: Design, subject: str = "a stored formula") -> None:
    """Refuse any term that does more than combine columns, literals and documented transforms."""
    terms = [term for encoder in design.encoders for term in parse_terms(encoder.text)]
    for code in (f.expr for term in terms for f in term.factors if is_code(f)):
        for fault in _faults(code):
            raise InputError(
                f"The term {written(code)!r} uses {fault}, and {subject} may use only the documented "
                "transforms. Compute it as a column of the data instead."
            )


def _faults(code: str) -> Iterator[str]:
    yield from (repr(name) for name in inspect_code(code).functions if name not in DOCUMENTED)
    tree = ast.parse(code, mode="eval")
    # formulaic pastes a call's source between double quotes and parses that, so text could break out.
    if set(ast.unparse(tree)) & {'"', "\\"}:
        yield "text with a quote or a backslash in it"
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and (node.arg or "_").startswith("_"):
            yield f"the argument {written(ast.unparse(node))!r}"
    yield from (f"the name {name!r}" for name in inspect_code(code).columns if name.startswith("__"))
