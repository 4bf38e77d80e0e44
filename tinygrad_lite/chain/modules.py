"""A model's graph as its Modules: which of their calls get a box each."""

from tinygrad_lite.core import Node
from tinygrad_lite.nn.module import Call, calls_of


def outline(order: list[Node], most: int) -> dict[Node, Call]:
    """The innermost calls, or those as far out as it takes to have at most `most`, by result."""
    calls = [call for node in reversed(order) for call in calls_of(node)]  # each before its own
    if not calls:
        raise ValueError(
            "style='modules' shows the calls of nn.Modules, and the output came from none. Use the "
            "default style."
        )
    depths, around = [], list[Call]()
    for call in calls:
        while around and call.result.serial < around[-1].start:
            around.pop()
        depths.append(len(around))
        around.append(call)

    def down_to(level: int) -> list[Call]:
        pairs = zip(calls, depths, [*depths[1:], 0], strict=False)
        return [call for call, depth, next in pairs if depth == level or next <= depth < level]

    choices: list[list[Call]] = []
    for level in range(max(depths), -1, -1):
        every = down_to(level)
        trained = [call for call in every if any(True for _ in call.module.parameters())]
        if choices and len(trained) < 2:
            break  # one box for the whole model would show nothing
        choices += [every, trained or every]
    chosen = next((one for one in choices if len(one) <= most), min(choices, key=len))
    return {call.result: call for call in chosen}
