"""`%load_ext pathprof`, and `%%pathprof` at the top of a cell."""

import ast
import functools
import sys
from types import FrameType
from typing import Any

from .._recorder import text
from .record import record


def load_ipython_extension(shell: Any) -> None:
    shell.register_magic_function(functools.partial(_run_cell, shell), "cell", "pathprof")


def _run_cell(shell: Any, line: str, cell: str) -> Any:
    """`%%pathprof [NAME]` gives the cell's account under the cell, and keeps it as NAME."""
    if (name := line.strip()) and not name.isidentifier():
        raise sys.modules["IPython.core.error"].UsageError("write %%pathprof or %%pathprof NAME")
    raw = f"# %%pathprof\n{cell}"  # So that lines have the numbers that the user sees.
    source = shell.transform_cell(raw)
    file = shell.compile.cache(source, _number_of_cell(sys._getframe()), raw)
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    value = ast.Expression(tree.body.pop().value if has_value else ast.Constant(None))
    body = shell.compile(tree, file, "exec")
    last = shell.compile(ast.fix_missing_locations(value), file, "eval")
    with record() as run:
        if name:
            shell.user_ns[name] = run
        exec(body, shell.user_global_ns, shell.user_ns)
        return eval(last, shell.user_global_ns, shell.user_ns)


def _number_of_cell(frame: FrameType | None) -> int:
    while frame and text.cell_number(frame.f_code.co_filename) is None:
        frame = frame.f_back
    return (text.cell_number(frame.f_code.co_filename) if frame else 0) or 0
