"""Real programs, run from our reading of them, against the models that they were compiled from."""

import numpy as np
import pytest
from support.models import REFUSED, by_slot, case_for, listed, with_known_models

import workbench
from workbench.api.execution import machine_for


@pytest.mark.slow
def test_each_program_computes_its_model(corpus):
    errors = {}
    for file, chip in with_known_models(corpus).items():
        run = workbench.load(corpus / file, chip)
        case = case_for(corpus, file, run)
        (output,) = workbench.execute(run, by_slot(machine_for(run), case), weights=case.weights)
        errors[file] = case.error(output), case.tolerance
    assert len(errors) == len(listed(corpus)) - 3
    assert {file: error for file, (error, tolerance) in errors.items() if error > tolerance} == {}


@pytest.mark.parametrize("file", REFUSED)
def test_the_rest_are_refused(corpus, file):
    with pytest.raises(workbench.InputError, match=REFUSED[file]):
        workbench.execute(corpus / file, [], chip=listed(corpus)[file])


@pytest.mark.parametrize(
    ("name", "inputs", "measured"),
    [
        ("sigmoid", [np.full(77, 3)], [0.95263671875] * 77),
        ("conv", [np.full(3, 3)], [18] * 3),
        ("sum", [np.full(64, 1), np.full(64, 2)], [3] * 64),
        ("relu", [np.resize([-3, 5], 77)], np.resize([0, 5], 77).tolist()),
    ],
)
def test_the_outputs_of_a_real_m1(corpus, name, inputs, measured):
    """As allbilly/ane reports them."""
    (output,) = workbench.execute(corpus / f"programs/hwx/{name}.hwx", inputs)
    assert output.ravel().tolist() == measured


def test_inputs_come_in_the_containers_order_or_by_name(corpus):
    short, long, path = -np.arange(16), np.arange(16384) % 2048, corpus / "programs/hwx/concat.hwx"
    for inputs in ([short, long], {"input_0": long, "input_1": short}):
        (output,) = workbench.execute(path, inputs)
        assert output.shape == (1, 16400, 1, 1) and output.ravel().tolist() == [*long, *short]
