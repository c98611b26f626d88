"""A whole run as a differentiable function of PyTorch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from ._arguments import FilePath
from ._function import Function
from ._loading import Loads, Names
from ._program import Options, Program

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["function"]


def _array(tensor: torch.Tensor | None) -> Any:
    if tensor is None:
        return None
    # NumPy has no bfloat16.
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, function: Function, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        context.function = function
        # PyTorch does not notice a write to a tensor through a NumPy array that shares its memory.
        context.arrays = [_array(value).copy() for value in values]
        context.save_for_backward(*values)
        context.set_materialize_grads(False)
        device = values[0].device if values else None
        return tuple(torch.as_tensor(each, device=device) for each in function.run(context.arrays))

    @staticmethod
    def backward(context: Any, *weights: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        values, is_wanted = context.saved_tensors, context.needs_input_grad[1:]
        found = iter(context.function.pull_back(context.arrays, [*map(_array, weights)], is_wanted))
        derivatives = [
            _FirstOrderOnly.apply(torch.as_tensor(next(found)).to(value), *values, *weights) if wants else None
            for value, wants in zip(values, is_wanted, strict=True)
        ]
        return None, *derivatives


class _FirstOrderOnly(torch.autograd.Function):
    """Ties a derivative to all that it depends on. Without that, `jvp` and `hessian` would take it for a constant."""

    @staticmethod
    def forward(context: Any, derivative: torch.Tensor, *sources: torch.Tensor | None) -> torch.Tensor:
        return derivative.clone()

    @staticmethod
    def backward(context: Any, *weights: torch.Tensor | None) -> NoReturn:
        raise NotImplementedError(
            "a run of stencilc has only first derivatives in reverse mode, so its gradient cannot be differentiated, "
            "as `jvp`, `hvp`, `vhp` and `hessian` would"
        )


def function(
    source: FilePath | Program,
    inputs: Names,
    outputs: Names,
    *,
    load: Loads | None = None,
    memory: int | str | None = None,
    **options: "Unpack[Options]",
) -> Callable[..., tuple[torch.Tensor, ...]]:
    """Gives a function from one tensor for each of `inputs` to a tuple with one for each of `outputs`.

    It loads the inputs beside a copy of `load`, and does a whole run on the CPU. Outputs are records, or fields, lists and
    scalars as the run leaves them. It has first derivatives in reverse mode, which take `memory` as
    `Program.gradient` does. The other keywords are those of `Program`.
    """
    whole_run = Function(source, inputs, outputs, load, memory, **options)

    def call(*values: Any) -> tuple[torch.Tensor, ...]:
        whole_run.check_count(values)
        tensors = (each if torch.is_tensor(each) else torch.tensor(each, dtype=torch.float64) for each in values)
        return tuple(_Run.apply(whole_run, *tensors))

    return call
