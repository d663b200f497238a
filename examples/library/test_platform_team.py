"""Tests the program in a moment, with no cluster and no Pulumi CLI."""

from platform_team import training_setup

from raycomponents.testing import run


def test_workers_run_as_the_trainer() -> None:
    result = run(training_setup, {"library:apiKey": "not-a-real-key"}, project="library")
    workers = result.find("StatefulSet", "train-cpu").manifest["spec"]
    assert workers["template"]["spec"]["serviceAccountName"] == "trainer"
