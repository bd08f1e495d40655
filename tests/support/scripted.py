"""Reading what a `ScriptedModel` was sent."""


def results_shown(model):
    return [turn.text for turn in model.requests[-1].turns if hasattr(turn, "call")]
