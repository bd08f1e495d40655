"""Each call that was started when its outcome was stored already.

A trigger sees that in the order of the commits. The rows' times can't show it, since each is that
of its transaction's start, and a worker that is cut off may get the run's lock much later.
"""

_RECORDER = """
CREATE TABLE IF NOT EXISTS repeats (run_id text, step int, place text, name text);
CREATE OR REPLACE FUNCTION note_repeat() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO repeats SELECT run_id, step, place, name FROM orchestrator_calls
    WHERE (run_id, step, place) = (NEW.run_id, NEW.step, NEW.place) AND outcome IS NOT NULL;
    RETURN NEW;
END $$;
CREATE OR REPLACE TRIGGER note_repeat BEFORE INSERT ON orchestrator_calls FOR EACH ROW
    WHEN (NEW.epoch > 0) EXECUTE FUNCTION note_repeat();
"""


def record(client):
    client._backend.engine.database.write(lambda tx: tx.connection.exec_driver_sql(_RECORDER))


def recorded(client):
    return client._backend.query(lambda tx: tx.connection.exec_driver_sql("TABLE repeats").all())
