"""An op's backward formula, as autograd wants it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


def pull_back(function: Callable[..., Any], needs: Sequence[bool], grads: Sequence[Any], *args: Any) -> Any:
    """The gradients of `function(*args)` by autograd: one for each of `needs`, None where that is false."""
    wanted = [i for i, need in enumerate(needs) if need]
    given = [i for i, grad in enumerate(grads) if grad is not None and grad.is_floating_point()]

    def of_wanted(*tensors: Tensor) -> list[Tensor]:
        replaced = dict(zip(wanted, tensors, strict=True))
        outputs = as_tuple(function(*(replaced.get(i, arg) for i, arg in enumerate(args))))
        return [outputs[i] for i in given]

    found = iter(torch.func.vjp(of_wanted, *(args[i] for i in wanted))[1]([grads[i] for i in given]))
    return tuple(next(found) if need else None for need in needs)


def as_tuple(outputs: Any) -> tuple[Any, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


@dataclass(frozen=True)
class Formula:
    """`backward` and `save` are as `Op` describes them."""

    name: str
    backward: Callable[..., Sequence[Tensor | None]]
    save: Callable[..., Sequence[Any]] | None

    def record(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """`run`, made differentiable. This is the cheap way, which does not work under torch.func."""

        def forward(ctx: Any, *args: Any) -> Any:
            outputs = run(*args)
            self._remember(ctx, args, outputs)
            return outputs

        # Function.apply only adds torch.func's preparations to its base's.
        return super(torch.autograd.Function, self._function(forward=forward)).apply  # type: ignore[misc]

    def record_for_transforms(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """`run`, made differentiable under torch.func."""
        members = {"forward": lambda *args: run(*args), "setup_context": self._remember}
        return self._function(**members, generate_vmap_rule=True).apply

    def _function(self, **members: Any) -> Any:
        return type(self.name, (torch.autograd.Function,), {"backward": self._gradients, **members})

    def _remember(self, ctx: Any, args: Sequence[Any], outputs: Any) -> None:
        saved = self.save(outputs, *args) if self.save else args
        ctx.save_for_backward(*[value if isinstance(value, Tensor) else None for value in saved])
        ctx.constants = [None if isinstance(value, Tensor) else value for value in saved]

    def _gradients(self, ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad
        saved = [c if t is None else t for t, c in zip(ctx.saved_tensors, ctx.constants, strict=True)]
        found = self.backward(needs, grads, *saved)
        return (*found, *[None] * (len(needs) - len(found)))
