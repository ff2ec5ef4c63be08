"""Arithmetic on parameter names, as text. It is parsed and never run."""

from __future__ import annotations

import ast
import re
from typing import Any

from ..errors import InputError
from .expressions import AGE, Value, apply, parameter

MAX_LENGTH = 2000
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*+(?!\s*\()(?:\[[^\]]*\])?(?:@\w+)?(?:\.\w+)?")
_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
_UNARY = {"abs": "absolute"} | {name: name for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")}
_BINARY = {"min": "minimum", "max": "maximum"}


def parse_definition(text: Any) -> Value:
    """An expression whose parameters are the patterns that the text names."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise InputError(f'A definition is text of up to {MAX_LENGTH} characters, such as "2 * birth[a]".')
    names: dict[str, Value] = {}

    def stand_in(match: re.Match[str]) -> str:
        key = f"x{len(names)}"
        names[key] = AGE if match[0] == "age" else parameter(match[0])
        return key

    try:
        plain = _NAME.sub(stand_in, text).replace("^", "**")
        return _value(ast.parse(" ".join(plain.split()), mode="eval").body, names)
    except (SyntaxError, ValueError, OverflowError, RecursionError):
        raise InputError(
            f"Cannot read the definition {text!r}. Use parameter names, numbers, age, + - * / ^, brackets, "
            f"and the functions {', '.join(_UNARY | _BINARY)}."
        ) from None


def _value(node: ast.expr, names: dict[str, Value]) -> Value:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name(key) if key in names:
            return names[key]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, names)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], _value(left, names), _value(right, names))
        case ast.Call(ast.Name(function), [operand], []) if function in _UNARY:
            return apply(_UNARY[function], _value(operand, names))
        case ast.Call(ast.Name(function), [first, second], []) if function in _BINARY:
            return apply(_BINARY[function], _value(first, names), _value(second, names))
    raise SyntaxError
