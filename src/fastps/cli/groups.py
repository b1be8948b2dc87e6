"""Options that a command receives as one object."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any


def with_groups(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace each named parameter of a command by the parameters of the function that makes its value."""
    members = {name: inspect.signature(make).parameters for name, make in groups.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def spliced(**arguments: Any) -> None:
            made = {
                name: make(**{member: arguments.pop(member) for member in members[name]})
                for name, make in groups.items()
            }
            command(**arguments, **made)

        parameters = [
            member.replace(kind=member.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for member in members.get(name, {name: parameter}).values()
        ]
        spliced.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        spliced.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return spliced

    return decorate
