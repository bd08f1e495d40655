INSERT INTO orchestrator_definitions ("digest", "body", "loose_since") VALUES
('3b9f01cdc3812796d1b398912bfc7550', '{"format":1,"team":{"name":"remind","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:remind","label":"remind"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000003.6215007),
('6fabd65cb4ce7f567062bad3107e6ab9', '{"format":1,"team":{"name":"ship","description":"It is stored with `paid` taken, `address` in its inbox, and `packed` still to come.","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:ship","label":"ship"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000001.6549673),
('eb75b90f0ed7517ece3c8e3017ea9d1a', '{"format":1,"team":{"name":"order","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:order","label":"order"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000003.2149405),
('f4af1f85e8f45cd3660820fb90085824', '{"format":1,"team":{"name":"race","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:race","label":"race"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000002.750369);

INSERT INTO orchestrator_runs ("id", "id_is_generated", "team", "definition", "nonce", "version", "origin", "local", "status", "error", "error_code", "queue", "rank", "start_at", "tenant", "gate", "called_at", "deferred_order", "conversation", "ordinal", "is_interrupted", "notify", "forked_from", "family", "holds", "flow_state", "budget", "last_event", "last_read", "last_step", "open_requests", "has_waits", "is_asleep", "parent_id", "root_id", "batch", "item", "reported", "has_children", "has_open_batches", "has_halted_child", "is_paused_below", "deliveries", "woken_at", "due_at", "attended_by", "attended_until", "created_at", "updated_at") VALUES
('asleep', FALSE, 'remind', '3b9f01cdc3812796d1b398912bfc7550', 'd1300698ea8acb16f6bc62457788b3bb', -8715972203569462599, '{}', FALSE, 'running', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000003.7240684}},"seed":"1fac2049233cd58bd1526fcda4ba7f85"}', NULL, 4, 4, 1, 0, TRUE, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 1600259203.960394, 'host-14873-30d4e9', 1600000013.7240684, 1600000003.6215007, 1600000003.960394),
('cancelled', FALSE, 'race', 'f4af1f85e8f45cd3660820fb90085824', '0350ec09e42e84ee089d7b64a0925910', -7309058872588414644, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000002.859416}},"seed":"c3abdd68313775e1abecf5ba92de4e08"}', NULL, 6, 6, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000002.750369, 1600000003.1021311),
('question', FALSE, 'order', 'eb75b90f0ed7517ece3c8e3017ea9d1a', '0abda8e137cc5c4030106b83175a702f', -1631985834022586117, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"requests":1,"worked":0.18443560600280762}},"seed":"e92094185c0c49671257006615c321d1"}', NULL, 4, 4, 1, 1, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000003.2149405, 1600000003.495536),
('signal', FALSE, 'ship', '6fabd65cb4ce7f567062bad3107e6ab9', '9a42339b0cf4e703ad185cb7c186844c', -5212945049095295247, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000001.862968}},"seed":"4405870ba20d67abe04bc51547ce8a6c"}', NULL, 8, 8, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000001.6549673, 1600000002.464015);

INSERT INTO orchestrator_calls ("run_id", "step", "place", "epoch", "parent", "task", "variant", "made_after", "turn", "cancelled_after", "exempt", "attempt", "kind", "name", "agent", "request", "effect", "outcome", "failed", "in_doubt", "model_calls", "input_tokens", "output_tokens", "cost_usd", "estimated_tokens", "estimated_usd", "started_at", "finished_at", "finished_after", "due_at") VALUES
('asleep', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'remind', '{"what":"invoice"}', NULL, '{"value":"invoice"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000003.9134545, 1600000003.9423573, 2, NULL),
('asleep', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'sleep', '', '', '259200.0', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000003.960394, NULL, NULL, 1600259203.960394),
('cancelled', 1, '1', 1, '', 'main', NULL, 0, NULL, NULL, NULL, 1, 'signal', 'go', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000003.002383, NULL, NULL, NULL),
('cancelled', 1, '2', 1, '', 'main/quote#1', NULL, 0, NULL, 1, NULL, 1, 'signal', 'offer', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000003.002383, NULL, NULL, NULL),
('cancelled', 1, '3', 1, '', 'main/quote#1', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'race', '{"what":"own price"}', NULL, '{"value":"own price"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000003.0386806, 1600000003.058556, 4, NULL),
('question', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'order', '{"what":"catalogue"}', NULL, '{"value":"catalogue"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000003.380818, 1600000003.4370778, 2, NULL),
('question', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'ask', 'user', '', '"01c758109daf5d9001019f380461e38f"', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000003.485337, NULL, NULL, NULL),
('question', 1, '2.1', 1, '2', 'main', NULL, 0, NULL, NULL, NULL, 1, 'request', '', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000003.495536, NULL, NULL, NULL),
('signal', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'signal', 'paid', '', 'null', NULL, '{"value":40}', FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000002.2665768, 1600000002.2665768, 5, NULL),
('signal', 1, '2', 1, '', 'main', NULL, 1, 2, NULL, NULL, 1, 'tool', 'note', 'ship', '{"what":"paid 40"}', NULL, '{"value":"paid 40"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000002.4018474, 1600000002.422203, 6, NULL),
('signal', 1, '3', 1, '', 'main', NULL, 2, NULL, NULL, NULL, 1, 'signal', 'packed', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000002.464015, NULL, NULL, NULL);

INSERT INTO orchestrator_events ("run_id", "number", "type", "scope", "time", "after_read", "data") VALUES
('asleep', 1, 'run:started', 0, 1600000003.6215007, 0, '{"seed":"1fac2049233cd58bd1526fcda4ba7f85"}'),
('asleep', 2, 'workflow:started', 0, 1600000003.7240684, NULL, '{}'),
('asleep', 3, 'tool:called', 0, 1600000003.9423573, 2, '{"step":1,"agent":"remind","tool":"note","place":"1"}'),
('asleep', 4, 'wait:started', 0, 1600000003.960394, 2, '{"step":1,"agent":"remind","place":"2","until":"2020-09-16T12:26:43.960394Z"}'),
('cancelled', 1, 'run:started', 0, 1600000002.750369, 0, '{"seed":"c3abdd68313775e1abecf5ba92de4e08"}'),
('cancelled', 2, 'workflow:started', 0, 1600000002.859416, NULL, '{}'),
('cancelled', 3, 'wait:started', 0, 1600000003.002383, 2, '{"step":1,"agent":"race","place":"1","signal":"go"}'),
('cancelled', 4, 'wait:started', 0, 1600000003.002383, 2, '{"step":1,"agent":"race","place":"2","signal":"offer"}'),
('cancelled', 5, 'tool:called', 0, 1600000003.058556, 2, '{"step":1,"agent":"race","tool":"note","place":"3"}'),
('cancelled', 6, 'wait:ended', 0, 1600000003.1021311, 2, '{"step":1,"agent":"race","place":"2","signal":"offer","how":"cancelled"}'),
('question', 1, 'run:started', 0, 1600000003.2149405, 0, '{"seed":"e92094185c0c49671257006615c321d1"}'),
('question', 2, 'workflow:started', 0, 1600000003.3111005, NULL, '{}'),
('question', 3, 'tool:called', 0, 1600000003.4370778, 2, '{"step":1,"agent":"order","tool":"note","place":"1"}'),
('question', 4, 'request:opened', 0, 1600000003.495536, 2, '{"request":"r4","question":{"prompt":"What shall I order?","agent":"user","needs_text":true,"result_schema":{"$ref":"#/$defs/Order","$defs":{"Order":{"properties":{"item":{"title":"Item","type":"string"},"price":{"anyOf":[{"type":"number"},{"type":"string"}],"title":"Price"}},"required":["item","price"],"title":"Order","type":"object"}}}},"step":1}'),
('signal', 1, 'run:started', 0, 1600000001.6549673, 0, '{"seed":"4405870ba20d67abe04bc51547ce8a6c"}'),
('signal', 2, 'signal:received', 0, 1600000001.7358937, 0, '{"name":"paid","data":40,"id":"f4a86248ca2c6874"}'),
('signal', 3, 'signal:received', 0, 1600000001.7747505, 0, '{"name":"address","data":"Quay 7","id":"address-1"}'),
('signal', 4, 'workflow:started', 0, 1600000001.862968, NULL, '{}'),
('signal', 5, 'wait:started', 0, 1600000002.2665768, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid"}'),
('signal', 6, 'wait:ended', 0, 1600000002.2665768, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid","how":"received"}'),
('signal', 7, 'tool:called', 0, 1600000002.422203, 4, '{"step":1,"agent":"ship","tool":"note","place":"2"}'),
('signal', 8, 'wait:started', 0, 1600000002.464015, 4, '{"step":1,"agent":"ship","place":"3","signal":"packed"}');

INSERT INTO orchestrator_requests ("run_id", "id", "status", "opened", "answered", "scope", "deadline", "step", "place") VALUES
('question', 'r4', 'open', 4, NULL, 0, NULL, 1, '2.1');

INSERT INTO orchestrator_signals ("run_id", "number", "name", "id", "step", "place") VALUES
('signal', 2, 'paid', 'f4a86248ca2c6874', 1, '1'),
('signal', 3, 'address', 'address-1', NULL, NULL);

INSERT INTO orchestrator_steps ("run_id", "number", "type", "work", "scope", "definition", "delivery", "position", "state_at", "clashes", "made_at", "ended_at", "queue", "rank", "tenant", "since", "status", "epoch", "attempt", "max_retries", "retries", "losses", "timeout", "worked", "outage_since", "sent_at", "due_at", "guesses", "worker", "claim_token", "claimed_at", "lease_until", "declined_by") VALUES
('asleep', 1, 'workflow:function', '{"agent":"remind"}', 0, '3b9f01cdc3812796d1b398912bfc7550', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000003.9901116, 'sleeping', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000003.7403862, 1600259203.960394, NULL, 'host-14873-30d4e9', 'c856733eb7203366', 1600000003.7566075, 1600000013.7566075, NULL),
('cancelled', 1, 'workflow:function', '{"agent":"race"}', 0, 'f4af1f85e8f45cd3660820fb90085824', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000003.1369963, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000002.859416, NULL, NULL, 'host-14873-e170dc', '62bd6cf0325ef793', 1600000002.8716965, 1600000012.8716965, NULL),
('question', 1, 'workflow:function', '{"agent":"order"}', 0, 'eb75b90f0ed7517ece3c8e3017ea9d1a', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000003.5493035, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000003.3111005, NULL, NULL, 'host-14873-1c819c', '65e067e5046a6ace', 1600000003.3356504, 1600000013.3356504, NULL),
('signal', 1, 'workflow:function', '{"agent":"ship"}', 0, '6fabd65cb4ce7f567062bad3107e6ab9', FALSE, 4, 4, NULL, 4, NULL, 'default', 2, '', 1600000002.503766, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000001.9510353, NULL, NULL, 'host-14873-42317e', 'f4b509d269b89355', 1600000002.010599, 1600000012.010599, NULL);

