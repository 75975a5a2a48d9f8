"""An inferencer that is given only a checkpoint executes the config stored in it as Python.

The patch parses that config as literals, and keeps only the entries that inference needs.
"""

import ast
from typing import Any, override
from unittest import mock

from docmm.errors import ModelError
from docmm.weights.migrations import upgrade_format_1
from docmm.weights.plain_config import sanitize_config

_INFERENCE_KEYS = ('default_scope', 'model', 'test_dataloader', 'visualizer')


class _DictCallTransformer(ast.NodeTransformer):
    """Rewrites ``dict(a=1)`` as ``{'a': 1}``, which ``ast.literal_eval`` accepts."""

    @override
    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func) != 'dict' or node.args:
            return node
        values = [self.visit(keyword.value) for keyword in node.keywords]
        return ast.Dict([ast.Constant(keyword.arg) for keyword in node.keywords], values)


def _parse_literal_config(source: str) -> dict[str, Any]:
    try:
        expressions = {
            ast.unparse(statement.targets[0]): statement.value
            for statement in ast.parse(source).body
            if isinstance(statement, ast.Assign)
        }
        return {
            key: sanitize_config(ast.literal_eval(_DictCallTransformer().visit(expressions[key])))
            for key in _INFERENCE_KEYS
            if key in expressions
        }
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise ModelError(
            'the config stored in this checkpoint has values other than literals and registered '
            'types; also pass a config file'
        ) from None


def apply_patch() -> None:
    """Replace ``Config.fromstring`` while an inferencer builds its model."""
    from mmengine.config import Config
    from mmengine.infer import BaseInferencer

    upstream_init_model = BaseInferencer._init_model

    def parse_config(source: str, **_: Any) -> Config:
        config = _parse_literal_config(source)
        upgrade_format_1(config)
        return Config(config)

    def init_model(self: Any, *args: Any, **kwargs: Any) -> Any:
        with mock.patch.object(Config, 'fromstring', parse_config):
            return upstream_init_model(self, *args, **kwargs)

    BaseInferencer._init_model = init_model
