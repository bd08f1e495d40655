"""Run with `python -m unittest`, or with pytest. The model is scripted, so no key is needed."""

import unittest
from pathlib import Path

from orchestrator import load_team
from orchestrator.testing import IsolatedClient, ScriptedModel, call, replay


class TeamTest(unittest.TestCase):
    def test_the_note_is_counted_then_revised_until_the_editor_approves(self) -> None:
        model = ScriptedModel(
            call("count_words", text="Bees make honey."),
            "Bees make honey.",
            call("submit_review", decision="needs_revision", feedback="From what?"),
            "Bees make honey from nectar.",
            call("submit_review", decision="approved"),
        )
        team = load_team(Path(__file__).with_name("team.yaml"))

        with IsolatedClient() as client:
            result = client.run(team.with_model(model), inputs={"topic": "bees"})
            recording = client.get(result.run_id).export()

        self.assertEqual(model.requests[1].turns[-1].text, "3")  # what the tool told the model
        self.assertEqual(result.output, "Bees make honey from nectar.")

        # A real run replays in the same way, from the file of `orchestrator export ID > run.json`.
        self.assertEqual(replay(recording, team).differences, [])
        # This also kills and resumes it at each of its calls.
        self.assertEqual(replay(recording, team, crashes=True).differences, [])
