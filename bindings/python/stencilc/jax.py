"""A whole run as a differentiable function of JAX."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray

from ._arguments import FilePath
from ._function import Function
from ._loading import Loads, Names
from ._program import Options, Program

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["function"]


def _on_host(compute: Callable[..., Sequence[NDArray[Any]]], results: Sequence[Any], *arguments: Any) -> tuple[Any, ...]:
    """`results` are shapes with types, which are narrowed unless JAX has 64 bits enabled."""
    kinds = [jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype)) for shape, dtype in results]

    def call(*given: Any) -> list[NDArray[Any]]:
        return [np.asarray(each, kind.dtype) for each, kind in zip(compute(*given), kinds, strict=True)]

    return tuple(jax.pure_callback(call, kinds, *arguments, vmap_method="sequential"))


def function(
    source: FilePath | Program,
    inputs: Names,
    outputs: Names,
    *,
    load: Loads | None = None,
    memory: int | str | None = None,
    **options: "Unpack[Options]",
) -> Callable[..., tuple[jax.Array, ...]]:
    """The twin of `stencilc.torch.function`. It works under `jit` and `vmap`.

    JAX must know each shape before the run, so no output can be a record of a program with an `until` below its step.
    """
    whole_run = Function(source, inputs, outputs, load, memory, **options)

    def run(*values: Any) -> tuple[jax.Array, ...]:
        return _on_host(whole_run.run, whole_run.results([each.shape for each in values]), values)

    def forward(*primals: Any) -> tuple[tuple[jax.Array, ...], Any]:
        # What is kept for the way back can say which inputs vary only by its structure.
        values = [each.value for each in primals]
        return run(*values), (values, [() if each.perturbed else None for each in primals])

    def backward(kept: Any, weights: Any) -> tuple[jax.Array | None, ...]:
        values, is_wanted = kept[0], [mark is not None for mark in kept[1]]
        weights = [None if isinstance(each, jax.custom_derivatives.SymbolicZero) else each for each in weights]
        results = [(each.shape, each.dtype) for each, wants in zip(values, is_wanted, strict=True) if wants]

        def pull_back(values: Any, weights: Any) -> list[NDArray[Any]]:
            # JAX's complex weights and derivatives are the conjugates of the library's.
            conjugates = [None if each is None else np.conj(each) for each in weights]
            return [np.conj(each) for each in whole_run.pull_back(values, conjugates, is_wanted)]

        found = iter(_on_host(pull_back, results, values, weights))
        return tuple(next(found) if wants else None for wants in is_wanted)

    differentiable = jax.custom_vjp(run)
    differentiable.defvjp(forward, backward, symbolic_zeros=True)
    # Outside `jit`, each call would compile its callbacks again.
    compiled = jax.jit(differentiable)

    def call(*values: Any) -> tuple[jax.Array, ...]:
        whole_run.check_count(values)
        # JAX may share the memory of a NumPy array, and read it long after the call.
        arrays = [each.copy() if isinstance(each, np.ndarray) else each for each in values]
        return tuple(compiled(*map(jax.numpy.asarray, arrays)))

    return call
