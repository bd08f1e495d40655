INSERT INTO orchestrator_definitions ("digest", "body", "loose_since") VALUES
('3b9f01cdc3812796d1b398912bfc7550', '{"format":1,"team":{"name":"remind","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:remind","label":"remind"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.4031606),
('6fabd65cb4ce7f567062bad3107e6ab9', '{"format":1,"team":{"name":"ship","description":"It is stored with `paid` taken, `address` in its inbox, and `packed` still to come.","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:ship","label":"ship"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.2031558),
('eb75b90f0ed7517ece3c8e3017ea9d1a', '{"format":1,"team":{"name":"order","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:order","label":"order"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.358133),
('f4af1f85e8f45cd3660820fb90085824', '{"format":1,"team":{"name":"race","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:race","label":"race"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.301961);

INSERT INTO orchestrator_runs ("id", "id_is_generated", "team", "definition", "nonce", "version", "origin", "local", "status", "error", "error_code", "queue", "rank", "start_at", "notify", "forked_from", "family", "holds", "flow_state", "budget", "last_event", "last_read", "last_step", "open_requests", "has_waits", "deliveries", "woken_at", "due_at", "attended_by", "attended_until", "created_at", "updated_at") VALUES
('asleep', FALSE, 'remind', '3b9f01cdc3812796d1b398912bfc7550', 'a084df3d79d39286ab90654ac5e6c4c2', -2610152324925930499, '{}', FALSE, 'running', NULL, NULL, 'default', 2, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.4150164}},"seed":"ce5188954cac79c9ac570cd8253b5e7a"}', NULL, 4, 4, 1, 0, TRUE, 0, NULL, 1600259200.436795, 'host-18072-c1e311', 1600000010.4150164, 1600000000.4031606, 1600000000.436795),
('cancelled', FALSE, 'race', 'f4af1f85e8f45cd3660820fb90085824', '5482550722ac7a873073e85beba4bb13', -3932779267619289610, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.3127513}},"seed":"cb9c2f5aee54fab481c7d8592fa33f31"}', NULL, 6, 6, 1, 0, TRUE, 0, NULL, NULL, NULL, 0.0, 1600000000.301961, 1600000000.3418794),
('question', FALSE, 'order', 'eb75b90f0ed7517ece3c8e3017ea9d1a', '1038dd8d1997ad2982f4930e24c9789a', -1620046331730977250, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"requests":1,"worked":0.011791229248046875}},"seed":"4c54669be8f555570d82e3f9a7b56340"}', NULL, 4, 4, 1, 1, TRUE, 0, NULL, NULL, NULL, 0.0, 1600000000.358133, 1600000000.3884025),
('signal', FALSE, 'ship', '6fabd65cb4ce7f567062bad3107e6ab9', '33f6ea899c67d819eefaf65608c1aafe', -7010295687566381075, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.2437222}},"seed":"261da7e0d7946082df28202e37a03894"}', NULL, 8, 8, 1, 0, TRUE, 0, NULL, NULL, NULL, 0.0, 1600000000.2031558, 1600000000.2812989);

INSERT INTO orchestrator_calls ("run_id", "step", "place", "epoch", "parent", "task", "made_after", "turn", "cancelled_after", "exempt", "attempt", "kind", "name", "agent", "request", "effect", "outcome", "failed", "in_doubt", "model_calls", "input_tokens", "output_tokens", "cost_usd", "estimated_tokens", "estimated_usd", "started_at", "finished_at", "finished_after", "due_at") VALUES
('asleep', 1, '1', 1, '', 'main', 0, 1, NULL, NULL, 1, 'tool', 'note', 'remind', '{"what":"invoice"}', NULL, '{"value":"invoice"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.4324534, 1600000000.434752, 2, NULL),
('asleep', 1, '2', 1, '', 'main', 1, NULL, NULL, NULL, 1, 'sleep', '', '', '259200.0', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.436795, NULL, NULL, 1600259200.436795),
('cancelled', 1, '1', 1, '', 'main', 0, NULL, NULL, NULL, 1, 'signal', 'go', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.335652, NULL, NULL, NULL),
('cancelled', 1, '2', 1, '', 'main/quote#1', 0, NULL, 1, NULL, 1, 'signal', 'offer', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.335652, NULL, NULL, NULL),
('cancelled', 1, '3', 1, '', 'main/quote#1', 0, 1, NULL, NULL, 1, 'tool', 'note', 'race', '{"what":"own price"}', NULL, '{"value":"own price"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.338727, 1600000000.3397293, 4, NULL),
('question', 1, '1', 1, '', 'main', 0, 1, NULL, NULL, 1, 'tool', 'note', 'order', '{"what":"catalogue"}', NULL, '{"value":"catalogue"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.3817647, 1600000000.3828843, 2, NULL),
('question', 1, '2', 1, '', 'main', 1, NULL, NULL, NULL, 1, 'ask', 'user', '', '"01c758109daf5d9001019f380461e38f"', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.386908, NULL, NULL, NULL),
('question', 1, '2.1', 1, '2', 'main', 0, NULL, NULL, NULL, 1, 'request', '', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.3884025, NULL, NULL, NULL),
('signal', 1, '1', 1, '', 'main', 0, 1, NULL, NULL, 1, 'signal', 'paid', '', 'null', NULL, '{"value":40}', FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.2653975, 1600000000.2653975, 5, NULL),
('signal', 1, '2', 1, '', 'main', 1, 2, NULL, NULL, 1, 'tool', 'note', 'ship', '{"what":"paid 40"}', NULL, '{"value":"paid 40"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.2740197, 1600000000.2753086, 6, NULL),
('signal', 1, '3', 1, '', 'main', 2, NULL, NULL, NULL, 1, 'signal', 'packed', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.2812989, NULL, NULL, NULL);

INSERT INTO orchestrator_events ("run_id", "number", "type", "scope", "time", "after_read", "data") VALUES
('asleep', 1, 'run:started', 0, 1600000000.4031606, 0, '{"seed":"ce5188954cac79c9ac570cd8253b5e7a"}'),
('asleep', 2, 'workflow:started', 0, 1600000000.4150164, NULL, '{}'),
('asleep', 3, 'tool:called', 0, 1600000000.434752, 2, '{"step":1,"agent":"remind","tool":"note","place":"1"}'),
('asleep', 4, 'wait:started', 0, 1600000000.436795, 2, '{"step":1,"agent":"remind","place":"2","until":"2020-09-16T12:26:40.436795Z"}'),
('cancelled', 1, 'run:started', 0, 1600000000.301961, 0, '{"seed":"cb9c2f5aee54fab481c7d8592fa33f31"}'),
('cancelled', 2, 'workflow:started', 0, 1600000000.3127513, NULL, '{}'),
('cancelled', 3, 'wait:started', 0, 1600000000.335652, 2, '{"step":1,"agent":"race","place":"1","signal":"go"}'),
('cancelled', 4, 'wait:started', 0, 1600000000.335652, 2, '{"step":1,"agent":"race","place":"2","signal":"offer"}'),
('cancelled', 5, 'tool:called', 0, 1600000000.3397293, 2, '{"step":1,"agent":"race","tool":"note","place":"3"}'),
('cancelled', 6, 'wait:ended', 0, 1600000000.3418794, 2, '{"step":1,"agent":"race","place":"2","signal":"offer","how":"cancelled"}'),
('question', 1, 'run:started', 0, 1600000000.358133, 0, '{"seed":"4c54669be8f555570d82e3f9a7b56340"}'),
('question', 2, 'workflow:started', 0, 1600000000.3766108, NULL, '{}'),
('question', 3, 'tool:called', 0, 1600000000.3828843, 2, '{"step":1,"agent":"order","tool":"note","place":"1"}'),
('question', 4, 'request:opened', 0, 1600000000.3884025, 2, '{"request":"r4","question":{"prompt":"What shall I order?","agent":"user","needs_text":true,"result_schema":{"$ref":"#/$defs/Order","$defs":{"Order":{"properties":{"item":{"title":"Item","type":"string"},"price":{"anyOf":[{"type":"number"},{"type":"string"}],"title":"Price"}},"required":["item","price"],"title":"Order","type":"object"}}}},"step":1}'),
('signal', 1, 'run:started', 0, 1600000000.2031558, 0, '{"seed":"261da7e0d7946082df28202e37a03894"}'),
('signal', 2, 'signal:received', 0, 1600000000.2110894, 0, '{"name":"paid","data":40,"id":"c9b0d83210919b5a"}'),
('signal', 3, 'signal:received', 0, 1600000000.217054, 0, '{"name":"address","data":"Quay 7","id":"address-1"}'),
('signal', 4, 'workflow:started', 0, 1600000000.2437222, NULL, '{}'),
('signal', 5, 'wait:started', 0, 1600000000.2653975, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid"}'),
('signal', 6, 'wait:ended', 0, 1600000000.2653975, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid","how":"received"}'),
('signal', 7, 'tool:called', 0, 1600000000.2753086, 4, '{"step":1,"agent":"ship","tool":"note","place":"2"}'),
('signal', 8, 'wait:started', 0, 1600000000.2812989, 4, '{"step":1,"agent":"ship","place":"3","signal":"packed"}');

INSERT INTO orchestrator_requests ("run_id", "id", "status", "opened", "answered", "scope", "deadline", "step", "place") VALUES
('question', 'r4', 'open', 4, NULL, 0, NULL, 1, '2.1');

INSERT INTO orchestrator_signals ("run_id", "number", "name", "id", "step", "place") VALUES
('signal', 2, 'paid', 'c9b0d83210919b5a', 1, '1'),
('signal', 3, 'address', 'address-1', NULL, NULL);

INSERT INTO orchestrator_steps ("run_id", "number", "type", "work", "scope", "definition", "delivery", "position", "state_at", "clashes", "made_at", "ended_at", "queue", "rank", "since", "status", "epoch", "attempt", "max_retries", "retries", "losses", "timeout", "worked", "outage_since", "sent_at", "due_at", "guesses", "worker", "claim_token", "claimed_at", "lease_until", "declined_by") VALUES
('asleep', 1, 'workflow:function', '{"agent":"remind"}', 0, '3b9f01cdc3812796d1b398912bfc7550', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, 1600000000.4383814, 'sleeping', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.4169543, 1600259200.436795, NULL, 'host-18072-c1e311', 'edd2607c287a0ed0', 1600000000.4220424, 1600000010.4220424, NULL),
('cancelled', 1, 'workflow:function', '{"agent":"race"}', 0, 'f4af1f85e8f45cd3660820fb90085824', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, 1600000000.3441093, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.3189464, NULL, NULL, 'host-18072-739383', '60641d8f16ce0318', 1600000000.3208735, 1600000010.3208735, NULL),
('question', 1, 'workflow:function', '{"agent":"order"}', 0, 'eb75b90f0ed7517ece3c8e3017ea9d1a', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, 1600000000.3940308, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.3766108, NULL, NULL, 'host-18072-998e34', '983fb31bdafdbfa1', 1600000000.3797219, 1600000010.3797219, NULL),
('signal', 1, 'workflow:function', '{"agent":"ship"}', 0, '6fabd65cb4ce7f567062bad3107e6ab9', FALSE, 4, 4, NULL, 4, NULL, 'default', 2, 1600000000.2831697, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.2437222, NULL, NULL, 'host-18072-f1a8c6', '0f2094a52d6ac2ff', 1600000000.2577813, 1600000010.2577813, NULL);

