INSERT INTO orchestrator_definitions ("digest", "body", "loose_since") VALUES
('3b9f01cdc3812796d1b398912bfc7550', '{"format":1,"team":{"name":"remind","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:remind","label":"remind"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.5770886),
('6fabd65cb4ce7f567062bad3107e6ab9', '{"format":1,"team":{"name":"ship","description":"It is stored with `paid` taken, `address` in its inbox, and `packed` still to come.","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:ship","label":"ship"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.2728739),
('eb75b90f0ed7517ece3c8e3017ea9d1a', '{"format":1,"team":{"name":"order","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:order","label":"order"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.4918592),
('f4af1f85e8f45cd3660820fb90085824', '{"format":1,"team":{"name":"race","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:race","label":"race"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.4216084);

INSERT INTO orchestrator_runs ("id", "id_is_generated", "team", "definition", "nonce", "version", "origin", "local", "status", "error", "error_code", "queue", "rank", "start_at", "notify", "forked_from", "family", "holds", "flow_state", "budget", "last_event", "last_read", "last_step", "open_requests", "has_waits", "is_asleep", "parent_id", "root_id", "batch", "item", "reported", "has_children", "has_open_batches", "has_halted_child", "is_paused_below", "deliveries", "woken_at", "due_at", "attended_by", "attended_until", "created_at", "updated_at") VALUES
('asleep', FALSE, 'remind', '3b9f01cdc3812796d1b398912bfc7550', '57c8298d8e6b670cfcf94337d4bc07e9', -4455842115507437167, '{}', FALSE, 'running', NULL, NULL, 'default', 2, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.600255}},"seed":"8747c60a797eae1983408c7b7632db73"}', NULL, 4, 4, 1, 0, TRUE, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 1600259200.6115272, 'host-19123-851815', 1600000010.600255, 1600000000.5770886, 1600000000.6115272),
('cancelled', FALSE, 'race', 'f4af1f85e8f45cd3660820fb90085824', '46c4ece214def47c3425e407a8c49070', -5535850149582153442, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.4481769}},"seed":"ef1676d33958079013e30d342129c63a"}', NULL, 6, 6, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.4216084, 1600000000.4727542),
('question', FALSE, 'order', 'eb75b90f0ed7517ece3c8e3017ea9d1a', 'f8059fc17d76d7b212b59e4f56bd7e7a', -4277233207623703200, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"requests":1,"worked":0.04403805732727051}},"seed":"48de1935abf5f3252dd0117e82cb8811"}', NULL, 4, 4, 1, 1, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.4918592, 1600000000.5534198),
('signal', FALSE, 'ship', '6fabd65cb4ce7f567062bad3107e6ab9', '684e56366bb38232e9dccc9e9fed806d', -7296612037280758525, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.318042}},"seed":"372ebbe4cf94abcbcb761cc0514cc4cb"}', NULL, 8, 8, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.2728739, 1600000000.3879488);

INSERT INTO orchestrator_calls ("run_id", "step", "place", "epoch", "parent", "task", "made_after", "turn", "cancelled_after", "exempt", "attempt", "kind", "name", "agent", "request", "effect", "outcome", "failed", "in_doubt", "model_calls", "input_tokens", "output_tokens", "cost_usd", "estimated_tokens", "estimated_usd", "started_at", "finished_at", "finished_after", "due_at") VALUES
('asleep', 1, '1', 1, '', 'main', 0, 1, NULL, NULL, 1, 'tool', 'note', 'remind', '{"what":"invoice"}', NULL, '{"value":"invoice"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.6072338, 1600000000.6090732, 2, NULL),
('asleep', 1, '2', 1, '', 'main', 1, NULL, NULL, NULL, 1, 'sleep', '', '', '259200.0', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.6115272, NULL, NULL, 1600259200.6115272),
('cancelled', 1, '1', 1, '', 'main', 0, NULL, NULL, NULL, 1, 'signal', 'go', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.456009, NULL, NULL, NULL),
('cancelled', 1, '2', 1, '', 'main/quote#1', 0, NULL, 1, NULL, 1, 'signal', 'offer', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.456009, NULL, NULL, NULL),
('cancelled', 1, '3', 1, '', 'main/quote#1', 0, 1, NULL, NULL, 1, 'tool', 'note', 'race', '{"what":"own price"}', NULL, '{"value":"own price"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.4651585, 1600000000.4668758, 4, NULL),
('question', 1, '1', 1, '', 'main', 0, 1, NULL, NULL, 1, 'tool', 'note', 'order', '{"what":"catalogue"}', NULL, '{"value":"catalogue"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.5427184, 1600000000.5453608, 2, NULL),
('question', 1, '2', 1, '', 'main', 1, NULL, NULL, NULL, 1, 'ask', 'user', '', '"01c758109daf5d9001019f380461e38f"', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.550703, NULL, NULL, NULL),
('question', 1, '2.1', 1, '2', 'main', 0, NULL, NULL, NULL, 1, 'request', '', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.5534198, NULL, NULL, NULL),
('signal', 1, '1', 1, '', 'main', 0, 1, NULL, NULL, 1, 'signal', 'paid', '', 'null', NULL, '{"value":40}', FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.363935, 1600000000.363935, 5, NULL),
('signal', 1, '2', 1, '', 'main', 1, 2, NULL, NULL, 1, 'tool', 'note', 'ship', '{"what":"paid 40"}', NULL, '{"value":"paid 40"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.3787892, 1600000000.3812163, 6, NULL),
('signal', 1, '3', 1, '', 'main', 2, NULL, NULL, NULL, 1, 'signal', 'packed', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.3879488, NULL, NULL, NULL);

INSERT INTO orchestrator_events ("run_id", "number", "type", "scope", "time", "after_read", "data") VALUES
('asleep', 1, 'run:started', 0, 1600000000.5770886, 0, '{"seed":"8747c60a797eae1983408c7b7632db73"}'),
('asleep', 2, 'workflow:started', 0, 1600000000.600255, NULL, '{}'),
('asleep', 3, 'tool:called', 0, 1600000000.6090732, 2, '{"step":1,"agent":"remind","tool":"note","place":"1"}'),
('asleep', 4, 'wait:started', 0, 1600000000.6115272, 2, '{"step":1,"agent":"remind","place":"2","until":"2020-09-16T12:26:40.611527Z"}'),
('cancelled', 1, 'run:started', 0, 1600000000.4216084, 0, '{"seed":"ef1676d33958079013e30d342129c63a"}'),
('cancelled', 2, 'workflow:started', 0, 1600000000.4481769, NULL, '{}'),
('cancelled', 3, 'wait:started', 0, 1600000000.456009, 2, '{"step":1,"agent":"race","place":"1","signal":"go"}'),
('cancelled', 4, 'wait:started', 0, 1600000000.456009, 2, '{"step":1,"agent":"race","place":"2","signal":"offer"}'),
('cancelled', 5, 'tool:called', 0, 1600000000.4668758, 2, '{"step":1,"agent":"race","tool":"note","place":"3"}'),
('cancelled', 6, 'wait:ended', 0, 1600000000.4727542, 2, '{"step":1,"agent":"race","place":"2","signal":"offer","how":"cancelled"}'),
('question', 1, 'run:started', 0, 1600000000.4918592, 0, '{"seed":"48de1935abf5f3252dd0117e82cb8811"}'),
('question', 2, 'workflow:started', 0, 1600000000.509382, NULL, '{}'),
('question', 3, 'tool:called', 0, 1600000000.5453608, 2, '{"step":1,"agent":"order","tool":"note","place":"1"}'),
('question', 4, 'request:opened', 0, 1600000000.5534198, 2, '{"request":"r4","question":{"prompt":"What shall I order?","agent":"user","needs_text":true,"result_schema":{"$ref":"#/$defs/Order","$defs":{"Order":{"properties":{"item":{"title":"Item","type":"string"},"price":{"anyOf":[{"type":"number"},{"type":"string"}],"title":"Price"}},"required":["item","price"],"title":"Order","type":"object"}}}},"step":1}'),
('signal', 1, 'run:started', 0, 1600000000.2728739, 0, '{"seed":"372ebbe4cf94abcbcb761cc0514cc4cb"}'),
('signal', 2, 'signal:received', 0, 1600000000.2847345, 0, '{"name":"paid","data":40,"id":"a1f2778a06aacecb"}'),
('signal', 3, 'signal:received', 0, 1600000000.2954938, 0, '{"name":"address","data":"Quay 7","id":"address-1"}'),
('signal', 4, 'workflow:started', 0, 1600000000.318042, NULL, '{}'),
('signal', 5, 'wait:started', 0, 1600000000.363935, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid"}'),
('signal', 6, 'wait:ended', 0, 1600000000.363935, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid","how":"received"}'),
('signal', 7, 'tool:called', 0, 1600000000.3812163, 4, '{"step":1,"agent":"ship","tool":"note","place":"2"}'),
('signal', 8, 'wait:started', 0, 1600000000.3879488, 4, '{"step":1,"agent":"ship","place":"3","signal":"packed"}');

INSERT INTO orchestrator_requests ("run_id", "id", "status", "opened", "answered", "scope", "deadline", "step", "place") VALUES
('question', 'r4', 'open', 4, NULL, 0, NULL, 1, '2.1');

INSERT INTO orchestrator_signals ("run_id", "number", "name", "id", "step", "place") VALUES
('signal', 2, 'paid', 'a1f2778a06aacecb', 1, '1'),
('signal', 3, 'address', 'address-1', NULL, NULL);

INSERT INTO orchestrator_steps ("run_id", "number", "type", "work", "scope", "definition", "delivery", "position", "state_at", "clashes", "made_at", "ended_at", "queue", "rank", "since", "status", "epoch", "attempt", "max_retries", "retries", "losses", "timeout", "worked", "outage_since", "sent_at", "due_at", "guesses", "worker", "claim_token", "claimed_at", "lease_until", "declined_by") VALUES
('asleep', 1, 'workflow:function', '{"agent":"remind"}', 0, '3b9f01cdc3812796d1b398912bfc7550', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, 1600000000.6141496, 'sleeping', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.600255, 1600259200.6115272, NULL, 'host-19123-851815', 'afa58875a669136a', 1600000000.604953, 1600000010.604953, NULL),
('cancelled', 1, 'workflow:function', '{"agent":"race"}', 0, 'f4af1f85e8f45cd3660820fb90085824', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, 1600000000.477746, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.4481769, NULL, NULL, 'host-19123-a57a15', '57d452d5963f5536', 1600000000.4519835, 1600000010.4519835, NULL),
('question', 1, 'workflow:function', '{"agent":"order"}', 0, 'eb75b90f0ed7517ece3c8e3017ea9d1a', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, 1600000000.564225, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.5151193, NULL, NULL, 'host-19123-8cd486', '93068ecdf8c4eb78', 1600000000.5184102, 1600000010.5184102, NULL),
('signal', 1, 'workflow:function', '{"agent":"ship"}', 0, '6fabd65cb4ce7f567062bad3107e6ab9', FALSE, 4, 4, NULL, 4, NULL, 'default', 2, 1600000000.3935547, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.3307471, NULL, NULL, 'host-19123-f763eb', '311e9642c93c7ee7', 1600000000.3345106, 1600000010.3345106, NULL);

