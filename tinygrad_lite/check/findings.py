"""From a survey's measurements to a report."""

import numpy as np

from tinygrad_lite.check.report import Element, Mismatch, Report, listed
from tinygrad_lite.check.survey import Survey


def report_on(survey: Survey, output_shape: tuple[int, ...]) -> Report:
    subject = survey.subject
    report = Report("ok", "the gradients match finite differences.")
    for position, probe in [*survey.elements.items(), *survey.directions]:
        which, index = subject.locate(position)
        element = Element(subject.inputs[which].name, index)
        if probe.wrong.any():
            row = int(np.argmax(probe.wrong))
            claimed, measured = probe.claimed[row], probe.slope.low[row]
            text = f"{element}: claimed {claimed:.7g}, measured {measured:.7g}"
            report.mismatches.append(Mismatch(element.name, index, claimed, measured, text))
        elif probe.blind.any():
            report.verdict, report.summary = "unchecked", f"{element} could not be measured."
        if probe.slope.kink.any():
            report.kinks.append(element)
    if report.mismatches:
        names = list(dict.fromkeys(mismatch.name for mismatch in report.mismatches))
        report.verdict, report.summary = "mismatch", f"wrong gradient for {listed(names)}."
    return report
