from orchestrator.queries.activity import activity_of


def activity(run):
    return run._backend.read(run.id, activity_of)
