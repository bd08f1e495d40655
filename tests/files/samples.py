import base64
import json

import sqlalchemy as sa

from orchestrator import File
from orchestrator.store import tables
from orchestrator.store.file_tables import files


def picture(name):
    return File(b"\x89PNG\r\n\x1a\n" + f"pixels of {name}".encode(), "image/png", f"{name}.png")


DOT, LINE = picture("dot"), picture("line")
PDF = File(b"%PDF-1.4 an invoice", "application/pdf", "invoice.pdf")
ZIP = File(b"PK\x03\x04\x00", "application/zip", "all.zip")


def encoded(file):
    return base64.b64encode(file.data).decode()


def times_sent(file, request):
    return json.dumps(request.body).count(encoded(file))


def stored(client):
    """Each stored file's tenant and bytes."""
    query = sa.select(files.c.tenant, files.c.data)
    return sorted(map(tuple, client._backend.query(lambda tx: tx.execute(query).all())))


def is_copied(client, file):
    """Whether any table but that of files has its content."""
    others = [table for table in tables.metadata.tables.values() if table is not files]
    rows = str(client._backend.query(lambda tx: [tx.execute(t.select()).all() for t in others]))
    return encoded(file)[:-4] in rows or file.data[8:].decode() in rows
