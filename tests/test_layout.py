"""import-linter keeps the folders in order. This keeps the files inside them free of circles."""

import graphlib

import grimp


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("orchestrator", "orchestrator_workers", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}

    in_order = list(graphlib.TopologicalSorter(imports).static_order())  # raises on a circle

    assert in_order.index("orchestrator.core.errors") < in_order.index("orchestrator.cli.app")
