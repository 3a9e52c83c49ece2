"""Under `torchrun`, a process with other examples could train on another's held ones."""

import pytest

import adlcert
from adlcert.certificate.guards.all import input_obstacles
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.proof import ReplayProof
from tests.common import blobs, evidence_of, mlp

X, Y = blobs()


def obstacles_of_the_second(first, second, monkeypatch):
    """Each process's share of a gathering is kept, so the second one sees both."""
    gathered = []
    monkeypatch.setattr(Processes, "gather", lambda _, value: gathered.append(value) or gathered)
    for rank, data in enumerate([first, second]):
        found = list(input_obstacles(evidence_of(mlp(), *data, processes=Processes(rank, 2)), ReplayProof))
    return found


def test_processes_with_the_same_examples_pass(monkeypatch):
    assert not obstacles_of_the_second((X, Y), (X.clone(), Y.clone()), monkeypatch)


@pytest.mark.parametrize("other", [blobs(seed=1), (X.flip(0), Y.flip(0))], ids=["other examples", "another order"])
def test_processes_that_differ_are_refused(other, monkeypatch):
    with pytest.raises(adlcert.InputError, match="hold different examples"):
        obstacles_of_the_second((X, Y), other, monkeypatch)
