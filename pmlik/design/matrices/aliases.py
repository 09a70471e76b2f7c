"""Stand-ins for the names of columns, so that neither formulaic nor Python ever sees a name.

Left to them, `CD4+` and `CD4-` share one transform's state, `µg` is read as `μg`, `class` is a syntax
error, and a column called `scale` hides the function. An alias spells its name in hexadecimal, and
says how it was quoted, so labels and messages can be put back as they were written.
"""

import ast
import keyword
import re
from functools import lru_cache

import pandas as pd

_ALIAS = re.compile(r"_(bare|quoted|patsy)_([0-9a-f]*)_")
_SPELLINGS = {"bare": "{}", "quoted": "`{}`", "patsy": "Q({!r})"}
_PIECE = re.compile(
    r"""
      `(?P<quoted>[^`]+)`
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'  # text, which is left alone
    | (?<![\w.])(?P<as_factor>as\.factor)(?=\s*\()
    | (?<![\w.])(?P<bare>[^\W\d]\w*)
    """,
    re.VERBOSE | re.DOTALL,
)
_EXPRESSION_WORDS = frozenset({"True", "False", "None", "and", "or", "not", "in", "is", "if", "else", "for", "lambda"})
AS_FACTOR = "_as_factor_"  # for R's as.factor, which is not Python
MODULES = frozenset({"np", "contr"})
CODINGS = frozenset({"Treatment", "Sum", "Helmert", "Diff", "Poly"})


def alias(name: str, kind: str = "bare") -> str:
    return f"_{kind}_{name.encode().hex()}_"


def is_alias(word: str) -> bool:
    return _ALIAS.fullmatch(word) is not None


def _name(found: re.Match[str]) -> str:
    return bytes.fromhex(found[2]).decode()


def column_of(word: str) -> str:
    """The column that an alias, or a plain name, stands for."""
    return _ALIAS.sub(_name, word)


def columns_by_alias(code: str) -> dict[str, str]:
    return {found[0]: _name(found) for found in _ALIAS.finditer(code)}


@lru_cache(maxsize=4096)
def written(code: str) -> str:
    """Code, a label or a message, with the names as the user wrote them."""
    spelt = code.replace(f"{AS_FACTOR}(", "as.factor(")
    return _ALIAS.sub(lambda found: _SPELLINGS[found[1]].format(_name(found)), spelt)


def in_formula(name: str) -> str:
    """A column's name as a formula needs it."""
    return name if name.isidentifier() and name not in _EXPRESSION_WORDS else f"`{name}`"


def hide_awkward_names(text: str) -> str:
    """A formula with aliases for the names that a parser could misread."""

    def hidden(piece: re.Match[str]) -> str:
        if piece["quoted"]:
            return f" {alias(piece['quoted'], 'quoted')} "
        if piece["as_factor"]:
            return AS_FACTOR
        word = piece["bare"] or ""
        is_statement_word = keyword.iskeyword(word) and word not in _EXPRESSION_WORDS
        return alias(word) if is_statement_word or not word.isascii() or is_alias(word) else piece[0]

    return _PIECE.sub(hidden, text)


def hide_columns(code: str) -> str:
    """Python whose awkward names are hidden already, with an alias for every other column too."""
    return ast.unparse(_ColumnHider().visit(ast.parse(code.strip(), mode="eval")))


def _is_named(node: ast.AST, names: frozenset[str]) -> bool:
    return isinstance(node, ast.Name) and node.id in names


class _ColumnHider(ast.NodeTransformer):
    """A name is a column unless its place makes it a function, a module or a coding."""

    def visit_Name(self, node: ast.Name) -> ast.Name:
        return node if is_alias(node.id) else ast.Name(alias(node.id))

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return node if is_alias(node.arg) else ast.arg(alias(node.arg))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if _is_named(node.value, MODULES):
            return node
        owner = self.visit(node.value)
        is_dotted_name = isinstance(owner, ast.Name) and not hasattr(pd.Series, node.attr)  # as in Sepal.Length
        if is_dotted_name and owner.id.startswith("_bare"):
            return ast.Name(alias(f"{column_of(owner.id)}.{node.attr}"))
        return ast.Attribute(owner, node.attr)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = ast.unparse(node.func)
        if function == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return ast.Name(alias(str(node.args[0].value), "patsy"))

        def argument(value: ast.expr) -> ast.expr:
            is_coding = function == "C" and _is_named(value, CODINGS) and value not in node.args[:1]
            return value if is_coding else self.visit(value)

        return ast.Call(
            node.func if isinstance(node.func, ast.Name) else self.visit(node.func),
            [argument(value) for value in node.args],
            [ast.keyword(each.arg, argument(each.value)) for each in node.keywords],
        )
