INSERT INTO orchestrator_definitions ("digest", "body", "loose_since") VALUES
('3b9f01cdc3812796d1b398912bfc7550', '{"format":1,"team":{"name":"remind","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:remind","label":"remind"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000001.3764722),
('6fabd65cb4ce7f567062bad3107e6ab9', '{"format":1,"team":{"name":"ship","description":"It is stored with `paid` taken, `address` in its inbox, and `packed` still to come.","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:ship","label":"ship"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.5285983),
('eb75b90f0ed7517ece3c8e3017ea9d1a', '{"format":1,"team":{"name":"order","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:order","label":"order"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000001.1233077),
('f4af1f85e8f45cd3660820fb90085824', '{"format":1,"team":{"name":"race","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:race","label":"race"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.8783708);

INSERT INTO orchestrator_runs ("id", "id_is_generated", "team", "definition", "nonce", "version", "origin", "local", "status", "error", "error_code", "queue", "rank", "start_at", "tenant", "gate", "called_at", "deferred_order", "conversation", "ordinal", "is_interrupted", "notify", "forked_from", "family", "holds", "flow_state", "budget", "last_event", "last_read", "last_step", "open_requests", "has_waits", "is_asleep", "parent_id", "root_id", "batch", "item", "reported", "has_children", "has_open_batches", "has_halted_child", "is_paused_below", "deliveries", "woken_at", "due_at", "attended_by", "attended_until", "created_at", "updated_at", "progressed_at") VALUES
('asleep', FALSE, 'remind', '3b9f01cdc3812796d1b398912bfc7550', 'ad7afa86e5b48ad3319e9a3c362bd2c6', -5830553601185178996, '{}', FALSE, 'running', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000001.4321303}},"seed":"652b2f24db322c0def95aa3f5d56c158"}', NULL, 4, 4, 1, 0, TRUE, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 1600259201.528638, 'host-24214-3b8770', 1600000011.4321303, 1600000001.3764722, 1600000001.528638, 1600000001.5223048),
('cancelled', FALSE, 'race', 'f4af1f85e8f45cd3660820fb90085824', '0a8cb28cc47507e15b14248b672a7c1f', -6357212013549633696, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.9313076}},"seed":"153f63979aaefe9e8ba0af10a9d08aa4"}', NULL, 6, 6, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.8783708, 1600000001.0597644, 1600000001.0344534),
('question', FALSE, 'order', 'eb75b90f0ed7517ece3c8e3017ea9d1a', 'b73afa5564c72b1828e5d71c88401cd4', -6272058180502905673, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"requests":1,"worked":0.12466812133789062}},"seed":"a65469fb6901d72bd62ac523ce0893e7"}', NULL, 4, 4, 1, 1, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000001.1233077, 1600000001.292741, 1600000001.2613242),
('signal', FALSE, 'ship', '6fabd65cb4ce7f567062bad3107e6ab9', 'a612e532c2778e8449d48fa60d4f0cbb', -2811474221040191328, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.613045}},"seed":"259320e17563f50978dca2d240aeefce"}', NULL, 8, 8, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.5285983, 1600000000.8037195, 1600000000.791697);

INSERT INTO orchestrator_calls ("run_id", "step", "place", "epoch", "parent", "task", "variant", "made_after", "turn", "cancelled_after", "exempt", "attempt", "kind", "name", "agent", "request", "effect", "outcome", "forgotten", "failed", "in_doubt", "model_calls", "input_tokens", "output_tokens", "cost_usd", "estimated_tokens", "estimated_usd", "started_at", "finished_at", "finished_after", "due_at") VALUES
('asleep', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'remind', '{"what":"invoice"}', NULL, '{"value":"invoice"}', NULL, FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000001.520192, 1600000001.5223048, 2, NULL),
('asleep', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'sleep', '', '', '259200.0', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.528638, NULL, NULL, 1600259201.528638),
('cancelled', 1, '1', 1, '', 'main', NULL, 0, NULL, NULL, NULL, 1, 'signal', 'go', '', 'null', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.0191424, NULL, NULL, NULL),
('cancelled', 1, '2', 1, '', 'main/quote#1', NULL, 0, NULL, 1, NULL, 1, 'signal', 'offer', '', 'null', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.0191424, NULL, NULL, NULL),
('cancelled', 1, '3', 1, '', 'main/quote#1', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'race', '{"what":"own price"}', NULL, '{"value":"own price"}', NULL, FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000001.0274708, 1600000001.0344534, 4, NULL),
('question', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'order', '{"what":"catalogue"}', NULL, '{"value":"catalogue"}', NULL, FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000001.2504568, 1600000001.2613242, 2, NULL),
('question', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'ask', 'user', '', '"01c758109daf5d9001019f380461e38f"', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.2842164, NULL, NULL, NULL),
('question', 1, '2.1', 1, '2', 'main', NULL, 0, NULL, NULL, NULL, 1, 'request', '', '', 'null', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.292741, NULL, NULL, NULL),
('signal', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'signal', 'paid', '', 'null', NULL, '{"value":40}', NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.7336564, 1600000000.7336564, 5, NULL),
('signal', 1, '2', 1, '', 'main', NULL, 1, 2, NULL, NULL, 1, 'tool', 'note', 'ship', '{"what":"paid 40"}', NULL, '{"value":"paid 40"}', NULL, FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.7760687, 1600000000.791697, 6, NULL),
('signal', 1, '3', 1, '', 'main', NULL, 2, NULL, NULL, NULL, 1, 'signal', 'packed', '', 'null', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.8037195, NULL, NULL, NULL);

INSERT INTO orchestrator_events ("run_id", "number", "type", "scope", "time", "after_read", "data") VALUES
('asleep', 1, 'run:started', 0, 1600000001.3764722, 0, '{"seed":"652b2f24db322c0def95aa3f5d56c158"}'),
('asleep', 2, 'workflow:started', 0, 1600000001.4321303, NULL, '{}'),
('asleep', 3, 'tool:called', 0, 1600000001.5223048, 2, '{"step":1,"agent":"remind","tool":"note","place":"1"}'),
('asleep', 4, 'wait:started', 0, 1600000001.528638, 2, '{"step":1,"agent":"remind","place":"2","until":"2020-09-16T12:26:41.528638Z"}'),
('cancelled', 1, 'run:started', 0, 1600000000.8783708, 0, '{"seed":"153f63979aaefe9e8ba0af10a9d08aa4"}'),
('cancelled', 2, 'workflow:started', 0, 1600000000.9313076, NULL, '{}'),
('cancelled', 3, 'wait:started', 0, 1600000001.0191424, 2, '{"step":1,"agent":"race","place":"1","signal":"go"}'),
('cancelled', 4, 'wait:started', 0, 1600000001.0191424, 2, '{"step":1,"agent":"race","place":"2","signal":"offer"}'),
('cancelled', 5, 'tool:called', 0, 1600000001.0344534, 2, '{"step":1,"agent":"race","tool":"note","place":"3"}'),
('cancelled', 6, 'wait:ended', 0, 1600000001.0597644, 2, '{"step":1,"agent":"race","place":"2","signal":"offer","how":"cancelled"}'),
('question', 1, 'run:started', 0, 1600000001.1233077, 0, '{"seed":"a65469fb6901d72bd62ac523ce0893e7"}'),
('question', 2, 'workflow:started', 0, 1600000001.168073, NULL, '{}'),
('question', 3, 'tool:called', 0, 1600000001.2613242, 2, '{"step":1,"agent":"order","tool":"note","place":"1"}'),
('question', 4, 'request:opened', 0, 1600000001.292741, 2, '{"request":"r4","question":{"prompt":"What shall I order?","agent":"user","needs_text":true,"result_schema":{"$ref":"#/$defs/Order","$defs":{"Order":{"properties":{"item":{"title":"Item","type":"string"},"price":{"anyOf":[{"type":"number"},{"type":"string"}],"title":"Price"}},"required":["item","price"],"title":"Order","type":"object"}}}},"step":1}'),
('signal', 1, 'run:started', 0, 1600000000.5285983, 0, '{"seed":"259320e17563f50978dca2d240aeefce"}'),
('signal', 2, 'signal:received', 0, 1600000000.551742, 0, '{"name":"paid","data":40,"id":"d5e498bcc5a10243"}'),
('signal', 3, 'signal:received', 0, 1600000000.5649052, 0, '{"name":"address","data":"Quay 7","id":"address-1"}'),
('signal', 4, 'workflow:started', 0, 1600000000.613045, NULL, '{}'),
('signal', 5, 'wait:started', 0, 1600000000.7336564, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid"}'),
('signal', 6, 'wait:ended', 0, 1600000000.7336564, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid","how":"received"}'),
('signal', 7, 'tool:called', 0, 1600000000.791697, 4, '{"step":1,"agent":"ship","tool":"note","place":"2"}'),
('signal', 8, 'wait:started', 0, 1600000000.8037195, 4, '{"step":1,"agent":"ship","place":"3","signal":"packed"}');

INSERT INTO orchestrator_requests ("run_id", "id", "status", "opened", "answered", "scope", "deadline", "step", "place") VALUES
('question', 'r4', 'open', 4, NULL, 0, NULL, 1, '2.1');

INSERT INTO orchestrator_signals ("run_id", "number", "name", "id", "step", "place") VALUES
('signal', 2, 'paid', 'd5e498bcc5a10243', 1, '1'),
('signal', 3, 'address', 'address-1', NULL, NULL);

INSERT INTO orchestrator_steps ("run_id", "number", "type", "work", "scope", "definition", "delivery", "position", "state_at", "clashes", "made_at", "ended_at", "queue", "rank", "tenant", "since", "status", "epoch", "attempt", "max_retries", "retries", "losses", "timeout", "worked", "outage_since", "sent_at", "due_at", "parked_for", "guesses", "worker", "claim_token", "claimed_at", "lease_until", "declined_by") VALUES
('asleep', 1, 'workflow:function', '{"agent":"remind"}', 0, '3b9f01cdc3812796d1b398912bfc7550', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000001.5331697, 'sleeping', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000001.439671, 1600259201.528638, NULL, NULL, 'host-24214-3b8770', 'a1f21fade8e4aeb4', 1600000001.4499028, 1600000011.4499028, NULL),
('cancelled', 1, 'workflow:function', '{"agent":"race"}', 0, 'f4af1f85e8f45cd3660820fb90085824', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000001.08763, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.9313076, NULL, NULL, NULL, 'host-24214-2afd6a', 'c5d996d388663ee6', 1600000000.936734, 1600000010.936734, NULL),
('question', 1, 'workflow:function', '{"agent":"order"}', 0, 'eb75b90f0ed7517ece3c8e3017ea9d1a', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000001.3238766, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000001.181374, NULL, NULL, NULL, 'host-24214-1d8cdd', 'c7325df4bf954a92', 1600000001.19125, 1600000011.19125, NULL),
('signal', 1, 'workflow:function', '{"agent":"ship"}', 0, '6fabd65cb4ce7f567062bad3107e6ab9', FALSE, 4, 4, NULL, 4, NULL, 'default', 2, '', 1600000000.8130467, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.6272998, NULL, NULL, NULL, 'host-24214-f99666', 'a2d72a7c07e721aa', 1600000000.6307714, 1600000010.6307714, NULL);

