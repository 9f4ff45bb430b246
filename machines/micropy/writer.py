"""A program as source that the reader takes back."""

from loopwire.machines.micropy.language import CONSTANTS, Expression, Operator, Program


def _written(expression: Expression, parameters: tuple[str, ...] = ()) -> str:
    if isinstance(expression, int):
        return parameters[expression]
    if isinstance(expression, str):
        return expression if expression in CONSTANTS else f"Obj({expression!r})"
    operator, operands, name = expression
    arguments = [_written(operand, parameters) for operand in operands]
    if operator is not Operator.CALL and name:
        arguments.insert(1, f"Attr({name!r})")
    return f"{name if operator is Operator.CALL else operator.value}({', '.join(arguments)})"


def write_source(program: Program) -> str:
    functions = [
        f"def {name}({', '.join(parameters)}):\n    return {_written(body, parameters)}\n\n\n"
        for name, (parameters, body) in program.functions.items()
    ]
    facts = [
        f"    ({_written(holder)}, Attr({attribute!r}), {_written(value)}),\n"
        for holder, attribute, value in program.facts
    ]
    return "".join([*functions, "facts = [\n", *facts, f"]\nprogram = {_written(program.entry)}\n"])
