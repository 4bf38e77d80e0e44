"""Modules: objects that hold parameters and compute with them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from tinygrad_lite.core.mode import current_mode
from tinygrad_lite.core.value import Value
from tinygrad_lite.protocol.convert import as_operand


class Parameter(Value):
    """A leaf that a Module trains."""

    def __init__(
        self, data: Any, name: str | None = None, *, requires_grad: bool = True, dtype: Any = None
    ) -> None:
        source = as_operand(data, "Parameter")
        numbers = source.numpy() if isinstance(source, Value) else source  # `tg.grad` may refuse
        super().__init__(numbers, name, requires_grad=requires_grad, dtype=dtype)

    def _has_aliases(self) -> bool:
        return True


class Module:
    """Subclass it, hold Parameters and Modules as attributes, and define `forward`."""

    training: bool = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def _members(self) -> Iterator[tuple[str, Any]]:
        """Every Module and Value in this one, itself first, each once, by dotted name."""
        seen: set[int] = set()
        pending: list[tuple[str, Any]] = [("", self)]
        while pending:
            name, item = pending.pop()
            if id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, (Module, Value)):
                yield name, item
            if isinstance(item, Module):
                children: list[tuple[Any, Any]] = list(vars(item).items())
            elif isinstance(item, dict):
                children = list(item.items())
            elif isinstance(item, (list, tuple)):
                children = list(enumerate(item))
            else:
                continue
            prefix = f"{name}." if name else ""
            pending += [(f"{prefix}{key}", child) for key, child in reversed(children)]

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        return ((name, item) for name, item in self._members() if isinstance(item, Module))

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        return ((name, item) for name, item in self._members() if isinstance(item, Parameter))

    def parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters())

    def zero_grad(self) -> None:
        write = current_mode().observer.write
        for parameter in self.parameters():
            write(parameter, "_grad", None)

    def train(self, mode: bool = True) -> Self:
        for _, module in self.named_modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)
