import os
import tempfile
from pathlib import Path

import pytest

from tests.support.servers import find_program, free_port


@pytest.fixture
def bouncer(postgres, postgres_url, shell):
    program, port = find_program("pgbouncer", "pgbouncer"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "bouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=test\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        as_nobody = ["-u", "nobody"] if os.geteuid() == 0 else []
        shell.spawn(program, *as_nobody, f"{folder}/bouncer.ini").until_it_says("process up")
        yield postgres_url.replace(f":{postgres.port}/", f":{port}/")
