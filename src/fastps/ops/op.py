"""Joins an op's reference, C++ kernel and Triton kernel into one differentiable PyTorch operator."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any, ClassVar

import torch
from torch import Tensor

from fastps.ops.checks import is_autocasting
from fastps.ops.derivatives import Formula, as_tuple, pull_back
from fastps.ops.modes import KERNEL_DEVICES, is_forward_mode, is_ordinary, needs_grad

_LIBRARY = torch.library.Library("fastps", "FRAGMENT")


def _map_outputs(function: Callable[[Tensor], Any], outputs: Any) -> Any:
    if isinstance(outputs, tuple):
        return tuple(None if output is None else function(output) for output in outputs)
    return function(outputs)


class Kernel:
    """A C++ kernel and its Triton twin. Both take the same arguments and write into the leading ones."""

    instances: ClassVar[list["Kernel"]] = []

    def __init__(self, cpu: Callable[..., None], triton: str) -> None:
        self.cpu = cpu
        self._triton = triton
        self.instances.append(self)

    @cached_property
    def triton(self) -> Callable[..., None]:
        return resolve_name(self._triton)

    def __call__(self, like: Tensor, args: Sequence[Any]) -> None:
        """Run on the device of `like`, and on its current stream."""
        if like.is_cpu:
            self.cpu(*args)
        elif like.get_device() == torch._C._cuda_getDevice():
            self.triton(*args)
        else:
            with torch.cuda.device(like.device):
                self.triton(*args)


class Op:
    """The operator `torch.ops.fastps.<name>`. Call it with positional arguments, the first a tensor.

    Args:
        schema: As for `torch.library`. Outputs that can be None are `Tensor?`.
        reference: `reference(*args)`, in pure PyTorch. Besides being the specification, it serves devices
            with no kernel and forward-mode derivatives.
        allocate: `allocate(*args)` returns the outputs, made by `memory.empty`. It also sees fake tensors.
        cpu: `cpu(*outputs, *args)` fills them. It is skipped if they are all empty.
        triton: "module:function" of the same on a GPU, imported on first use.
        backward: `backward(needs, grads, *saved)` returns the gradients of the leading arguments. `needs` has
            a flag per argument, and `grads` an entry per output. By default the reference is differentiated,
            which is how a backward op gives second derivatives.
        save: `save(outputs, *args)` returns what `backward` gets as `saved`. By default that is `args`.
        unbatched: The tensor arguments whose first dimension is not the batch, into which vmap folds its own.
    """

    def __init__(
        self,
        schema: str,
        *,
        reference: Callable[..., Any],
        allocate: Callable[..., Any],
        cpu: Callable[..., None],
        triton: str,
        backward: Callable[..., Sequence[Tensor | None]] | None = None,
        save: Callable[..., Sequence[Any]] | None = None,
        unbatched: Sequence[str] = (),
    ) -> None:
        name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        self.overload = getattr(torch.ops.fastps, name).default
        self.kernel = Kernel(cpu, triton)
        self.reference = reference
        self._allocate = allocate
        parameters = self.overload._schema.arguments
        self._tensors = [i for i, parameter in enumerate(parameters) if "Tensor" in str(parameter.type)]
        self._unbatched = [i for i, parameter in enumerate(parameters) if parameter.name in unbatched]

        formula = Formula(name, backward or partial(pull_back, self._launch_reference), save)
        self._direct = formula.record(self._launch)
        self._dispatched = formula.record(self._below_autograd)
        self._transformed = formula.record_for_transforms(self.overload)

        for device in KERNEL_DEVICES:
            _LIBRARY.impl(name, self._launch, device.upper())
        _LIBRARY.impl(name, self._launch_reference, "CompositeExplicitAutograd")
        if len(self.overload._schema.returns) > 1:  # `is_grads_batched` cannot loop over optional outputs
            _LIBRARY.impl(name, reference, "Batched")
        _LIBRARY.impl(name, self._differentiate, "Autograd")
        torch.library.register_fake(self.overload, allocate, lib=_LIBRARY)
        torch.library.register_vmap(self.overload, self._vmap, lib=_LIBRARY)

    def __call__(self, *args: Any) -> Any:
        if torch.compiler.is_compiling():
            return self.overload(*args)
        # The dispatcher costs several times as much as a small kernel, so ordinary calls go around it.
        tensors = [args[i] for i in self._tensors if args[i] is not None]
        if is_ordinary(tensors) and not torch.overrides.has_torch_function(tensors):
            return self._direct(*args) if needs_grad(*tensors) else self._launch(*args)
        differentiating = torch.is_grad_enabled() and torch._C._are_functorch_transforms_active()
        if differentiating and not self._needs_reference(args[0]):
            return self._transformed(*args)
        return self.overload(*args)

    def _launch(self, *args: Any) -> Any:
        outputs = self._allocate(*args)
        if not isinstance(outputs, tuple):
            if outputs.numel():
                self.kernel(args[0], (outputs, *args))
        elif any(output is not None and output.numel() for output in outputs):
            self.kernel(args[0], outputs + args)
        return outputs

    def _launch_reference(self, *args: Any) -> Any:
        if is_autocasting(args[0]):
            with torch.autocast(args[0].device.type, enabled=False):
                return self._launch_reference(*args)
        return _map_outputs(Tensor.contiguous, self.reference(*args))

    @staticmethod
    def _needs_reference(first: Tensor) -> bool:
        return is_forward_mode() or first.device.type not in KERNEL_DEVICES

    def _differentiate(self, *args: Any) -> Any:
        # An autograd.Function cannot run inside the dispatcher during a torch.func transform.
        if self._needs_reference(args[0]) or torch._C._are_functorch_transforms_active():
            return self._launch_reference(*args)
        return self._dispatched(*args) if needs_grad(*args) else self._below_autograd(*args)

    def _below_autograd(self, *args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload(*args)

    def _vmap(self, info: Any, dims: tuple[int | None, ...], *args: Any) -> tuple[Any, Any]:
        count = info.batch_size
        moved = list(args)
        for i in self._tensors:
            if dims[i] is not None:
                moved[i] = args[i].movedim(dims[i], 0)
            elif args[i] is not None:
                moved[i] = args[i].expand(count, *args[i].shape)

        if all(dims[i] is None for i in self._unbatched):
            for i in self._tensors:
                moved[i] = args[i] if i in self._unbatched or args[i] is None else moved[i].flatten(0, 1)
            folded = self.overload(*moved)
            outputs = _map_outputs(
                lambda out: out.unflatten(0, (count, out.shape[0] // max(count, 1))), folded
            )
        else:
            calls = [[arg[n] if isinstance(arg, Tensor) else arg for arg in moved] for n in range(count)]
            each = [self.overload(*call) for call in calls]
            columns = zip(*map(as_tuple, each), strict=True)
            stacked = tuple(None if column[0] is None else torch.stack(column) for column in columns)
            outputs = stacked if isinstance(each[0], tuple) else stacked[0]
        return outputs, _map_outputs(lambda _: 0, outputs)
