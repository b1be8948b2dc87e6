"""Joins an op's reference, C++ kernel and Triton kernel into one differentiable PyTorch operator."""

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad

from fastps.ops.checks import is_autocasting

_LIBRARY = torch.library.Library("fastps", "FRAGMENT")
_KERNEL_DEVICES = ("cpu", "cuda") if find_spec("triton") else ("cpu",)


def _ordinary_keys() -> int:
    names = ["BackendSelect", "ADInplaceOrView"]
    names += [
        prefix + device.upper() for device in _KERNEL_DEVICES for prefix in ("", "Autograd", "Autocast")
    ]
    keys = DispatchKeySet(DispatchKey.CPU)
    for name in names:
        keys = keys.add(getattr(DispatchKey, name))
    return keys.raw_repr()


_SPECIAL_KEYS = ~_ordinary_keys()


def is_transformed() -> bool:
    """Whether the caller is being compiled, traced, vmapped or differentiated, but by plain autograd."""
    return (
        torch.compiler.is_compiling()
        or forward_ad._current_level >= 0
        or bool(torch._C._dispatch_tls_local_include_set().raw_repr() & _SPECIAL_KEYS)
    )


def is_ordinary(tensors: Sequence[Tensor]) -> bool:
    """Whether kernels can be called directly: on plain strided tensors, with nothing transforming them."""
    if is_transformed():
        return False
    keys = 0
    for tensor in tensors:
        keys |= torch._C._dispatch_keys(tensor).raw_repr()
    return not keys & _SPECIAL_KEYS


def needs_grad(*args: Any) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*args)


def pull_back(function: Callable[..., Any], needs: Sequence[bool], grads: Sequence[Any], *args: Any) -> Any:
    """The gradients of `function(*args)` by autograd: one for each of `needs`, None where that is false."""
    wanted = [i for i, need in enumerate(needs) if need]
    given = [i for i, grad in enumerate(grads) if grad is not None and grad.is_floating_point()]

    def of_wanted(*tensors: Tensor) -> list[Tensor]:
        replaced = dict(zip(wanted, tensors, strict=True))
        outputs = _as_tuple(function(*(replaced.get(i, arg) for i, arg in enumerate(args))))
        return [outputs[i] for i in given]

    found = iter(torch.func.vjp(of_wanted, *(args[i] for i in wanted))[1]([grads[i] for i in given]))
    return tuple(next(found) if need else None for need in needs)


def _as_tuple(outputs: Any) -> tuple[Any, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def _map_outputs(function: Callable[[Tensor], Tensor], outputs: Any) -> Any:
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

    instances: ClassVar[dict[str, "Op"]] = {}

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
        self.instances[name] = self
        self.overload = getattr(torch.ops.fastps, name).default
        self.kernel = Kernel(cpu, triton)
        self.reference = reference
        self._allocate = allocate
        self._backward = backward
        self._save = save
        parameters = self.overload._schema.arguments
        self._tensors = [i for i, parameter in enumerate(parameters) if "Tensor" in str(parameter.type)]
        self._unbatched = [i for i, parameter in enumerate(parameters) if parameter.name in unbatched]
        self._direct, self._dispatched, self._transformed = self._autograd_functions(name)

        for device in _KERNEL_DEVICES:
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
        if torch._C._are_functorch_transforms_active() and not self._needs_reference(args[0]):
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
        return forward_ad._current_level >= 0 or first.device.type not in _KERNEL_DEVICES

    def _differentiate(self, *args: Any) -> Any:
        # An autograd.Function cannot run inside the dispatcher during a torch.func transform.
        if self._needs_reference(args[0]) or torch._C._are_functorch_transforms_active():
            return self._launch_reference(*args)
        return self._dispatched(*args) if needs_grad(*args) else self._below_autograd(*args)

    def _below_autograd(self, *args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload(*args)

    def _autograd_functions(self, name: str) -> list[Callable[..., Any]]:
        """One autograd formula behind three entrances: past the dispatcher, inside it, and for torch.func."""

        def remember(ctx: Any, args: Sequence[Any], outputs: Any) -> None:
            saved = self._save(outputs, *args) if self._save else args
            ctx.save_for_backward(*[value if isinstance(value, Tensor) else None for value in saved])
            ctx.constants = [None if isinstance(value, Tensor) else value for value in saved]

        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            needs = ctx.needs_input_grad
            saved = [c if t is None else t for t, c in zip(ctx.saved_tensors, ctx.constants, strict=True)]
            if self._backward is None:
                return pull_back(self._launch_reference, needs, grads, *saved)
            found = self._backward(needs, grads, *saved)
            return (*found, *[None] * (len(needs) - len(found)))

        def remembering(run: Callable[..., Any]) -> Callable[..., Any]:
            def forward(ctx: Any, *args: Any) -> Any:
                outputs = run(*args)
                remember(ctx, args, outputs)
                return outputs

            return forward

        def function(**members: Any) -> Any:
            return type(name, (torch.autograd.Function,), {"backward": backward, **members})

        direct = function(forward=remembering(self._launch))
        dispatched = function(forward=remembering(self._below_autograd))
        transformed = function(
            forward=lambda *args: self.overload(*args), setup_context=remember, generate_vmap_rule=True
        )
        # Function.apply only adds torch.func's preparations to its base's.
        return [super(torch.autograd.Function, direct).apply, dispatched.apply, transformed.apply]

    def _vmap(self, info: Any, dims: tuple[int | None, ...], *args: Any) -> tuple[Any, Any]:
        count = info.batch_size
        moved = list(args)
        for i in self._tensors:
            if dims[i] is not None:
                moved[i] = args[i].movedim(dims[i], 0)
            elif args[i] is not None:
                moved[i] = args[i].expand(count, *args[i].shape)

        def select(pick: Callable[[int], Tensor]) -> list[Any]:
            return [pick(i) if isinstance(arg, Tensor) else arg for i, arg in enumerate(args)]

        if all(dims[i] is None for i in self._unbatched):
            folded = self.overload(
                *select(lambda i: args[i] if i in self._unbatched else moved[i].flatten(0, 1))
            )
            outputs = _map_outputs(
                lambda out: out.unflatten(0, (count, out.shape[0] // max(count, 1))), folded
            )
        else:
            each = [self.overload(*select(lambda i, n=n: moved[i][n])) for n in range(count)]  # type: ignore[misc]
            stacked = tuple(
                None if o[0] is None else torch.stack(o) for o in zip(*map(_as_tuple, each), strict=True)
            )
            outputs = stacked if isinstance(each[0], tuple) else stacked[0]
        return outputs, _map_outputs(lambda _: 0, outputs)  # type: ignore[arg-type, return-value]
