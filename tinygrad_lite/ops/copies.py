"""What a copy or a pickle of a computed Value is: the same numbers, with no graph behind them."""

from typing import Any, NoReturn

from tinygrad_lite.core import Primitive, Value, hooks
from tinygrad_lite.ops.masking import unchanged
from tinygrad_lite.recording import Recording


def _no_history(*ignored: Any) -> NoReturn:
    raise RuntimeError(
        "a computed Value was copied, pickled or sent to another process, which keeps its numbers "
        "but not its graph, so part of this gradient is lost. Use the original, or v.copy(), to "
        "keep the gradient. Use .detach() to hold it constant."
    )


_copied = Primitive(
    "copied", lambda x: x, (_no_history,), masking=unchanged, severs=True, fused=True
)


def _severed(leaf: Value) -> Any:
    with Recording(True):
        return _copied(leaf)


hooks.severed = _severed
