"""The teams that workers have registered, which a job can submit by name."""

import sqlalchemy as sa

from orchestrator.store.tables import TeamRow, definitions, teams
from orchestrator.store.transaction import Transaction, upsert


def register_team(tx: Transaction, name: str, digest: str, origin: str) -> None:
    replaced = sa.select(teams.c.definition).where(
        teams.c.name == name, teams.c.definition != digest
    )
    loosen = sa.update(definitions).where(definitions.c.digest.in_(replaced))
    tx.execute(loosen.values(loose_since=tx.now))  # prune removes it, if no run uses it
    columns = {"definition": digest, "origin": origin}
    row = upsert(teams, tx.connection.dialect.name).values(name=name, **columns)
    tx.execute(row.on_conflict_do_update(index_elements=["name"], set_=columns))


def registered_teams(tx: Transaction, name: str | None = None) -> list[TeamRow]:
    query = sa.select(teams).order_by(teams.c.name)
    return TeamRow.read(tx.execute(query if name is None else query.where(teams.c.name == name)))
