import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.console.site import TOKEN

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 6))
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


def test_no_request_made_from_the_schema_breaks_the_server(site):
    schema = schemathesis.openapi.from_dict(site.api.get("/openapi.json").json())
    operations = [found.ok() for found in schema.get_all_operations()]
    waiting, ended = site.halted("interview", "Hello"), site.halted("counting", "Go")
    [request], statuses = waiting.result().requests, set()

    def fuzz(operation):
        # Made-up names would never get past a 404. Only an ended run's stream ends by itself.
        run = ended if operation.path.endswith(("events", "cancel")) else waiting
        names = {"run_id": run.id, "request_id": request.id, "tenant": "fuzzed"}
        names |= {"conversation": "fuzzed", "digest": "0" * 64}
        modes = [GenerationMode.POSITIVE, GenerationMode.NEGATIVE]

        @settings(
            max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
        )
        @given(st.one_of([operation.as_strategy(generation_mode=m) for m in modes]), st.booleans())
        def check(case, is_made_up):
            if isinstance(case.body, dict) and isinstance(case.body.get("run_id"), str):
                case.body["run_id"] += " fuzzed"  # so that no other request or test meets it
            if (case.path_parameters or {}).get("tenant") in ("*", "%2A"):
                case.path_parameters["tenant"] = "fuzzed"  # or its limits would hold other tests up
            if not is_made_up:
                case.path_parameters = {name: names[name] for name in case.path_parameters or ()}
                if isinstance(case.body, dict) and "team" in case.body:
                    case.body["team"] = "counting"
            response = case.call(base_url=site.url, headers={"Authorization": f"Bearer {TOKEN}"})
            case.validate_response(response, checks=CHECKS)
            statuses.add(response.status_code)

        check()

    for operation in operations:
        fuzz(operation)

    assert statuses >= {200, 422}
