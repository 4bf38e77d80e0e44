"""A quick run of `benchmarks/gradcheck_rates.py`."""

import itertools

from tests.check.mutants import BREAKS, cases, mutants


def test_every_built_in_rule_passes():
    alarms = [case.op.name for seed in range(3) for case in cases(seed) if not case.check()]
    assert alarms == []


def test_broken_rules_are_caught_and_named():
    every = itertools.chain.from_iterable(map(mutants, cases(0)))
    tried = set()
    for how, mutant in itertools.islice(every, 0, None, 3):
        report = mutant.check()
        assert (report.verdict, report.primitive) == ("mismatch", mutant.op.name), how
        tried.add(how)
    assert tried == set(BREAKS)
