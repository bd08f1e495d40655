INSERT INTO orchestrator_definitions ("digest", "body", "loose_since") VALUES
('3b9f01cdc3812796d1b398912bfc7550', '{"format":1,"team":{"name":"remind","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:remind","label":"remind"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.6495903),
('6fabd65cb4ce7f567062bad3107e6ab9', '{"format":1,"team":{"name":"ship","description":"It is stored with `paid` taken, `address` in its inbox, and `packed` still to come.","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:ship","label":"ship"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.256332),
('eb75b90f0ed7517ece3c8e3017ea9d1a', '{"format":1,"team":{"name":"order","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:order","label":"order"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.5042121),
('f4af1f85e8f45cd3660820fb90085824', '{"format":1,"team":{"name":"race","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:race","label":"race"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.417064);

INSERT INTO orchestrator_runs ("id", "id_is_generated", "team", "definition", "nonce", "version", "origin", "local", "status", "error", "error_code", "queue", "rank", "start_at", "tenant", "gate", "called_at", "notify", "forked_from", "family", "holds", "flow_state", "budget", "last_event", "last_read", "last_step", "open_requests", "has_waits", "is_asleep", "parent_id", "root_id", "batch", "item", "reported", "has_children", "has_open_batches", "has_halted_child", "is_paused_below", "deliveries", "woken_at", "due_at", "attended_by", "attended_until", "created_at", "updated_at") VALUES
('asleep', FALSE, 'remind', '3b9f01cdc3812796d1b398912bfc7550', 'f47bbc8d9129ef9658f2520b4168029a', -6278144370390853392, '{}', FALSE, 'running', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.69217}},"seed":"bdd8463f4ce3d6bb57679654d711b96c"}', NULL, 4, 4, 1, 0, TRUE, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 1600259200.7896276, 'host-8682-b47d7d', 1600000010.69217, 1600000000.6495903, 1600000000.7896276),
('cancelled', FALSE, 'race', 'f4af1f85e8f45cd3660820fb90085824', '35d3e0647b666e3c2b109cbc26353bd3', -6125546763014357605, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.4413884}},"seed":"c321004060294572930c463376122118"}', NULL, 6, 6, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.417064, 1600000000.4823856),
('question', FALSE, 'order', 'eb75b90f0ed7517ece3c8e3017ea9d1a', 'f69e92042a74e68894a0165fe95de74a', -4256921871553678742, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"requests":1,"worked":0.06445908546447754}},"seed":"7453d2e75f67d96ddff73302d1582ec5"}', NULL, 4, 4, 1, 1, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.5042121, 1600000000.593225),
('signal', FALSE, 'ship', '6fabd65cb4ce7f567062bad3107e6ab9', '1cf91368c8398d0bff5bb6e154957a48', -460042736268490911, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.3331983}},"seed":"99c8169f0d66c873fa68e538eb7579fe"}', NULL, 8, 8, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.256332, 1600000000.3882203);

INSERT INTO orchestrator_calls ("run_id", "step", "place", "epoch", "parent", "task", "variant", "made_after", "turn", "cancelled_after", "exempt", "attempt", "kind", "name", "agent", "request", "effect", "outcome", "failed", "in_doubt", "model_calls", "input_tokens", "output_tokens", "cost_usd", "estimated_tokens", "estimated_usd", "started_at", "finished_at", "finished_after", "due_at") VALUES
('asleep', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'remind', '{"what":"invoice"}', NULL, '{"value":"invoice"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.7707548, 1600000000.7763069, 2, NULL),
('asleep', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'sleep', '', '', '259200.0', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.7896276, NULL, NULL, 1600259200.7896276),
('cancelled', 1, '1', 1, '', 'main', NULL, 0, NULL, NULL, NULL, 1, 'signal', 'go', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.465628, NULL, NULL, NULL),
('cancelled', 1, '2', 1, '', 'main/quote#1', NULL, 0, NULL, 1, NULL, 1, 'signal', 'offer', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.4730015, NULL, NULL, NULL),
('cancelled', 1, '3', 1, '', 'main/quote#1', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'race', '{"what":"own price"}', NULL, '{"value":"own price"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.476714, 1600000000.4784615, 4, NULL),
('question', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'order', '{"what":"catalogue"}', NULL, '{"value":"catalogue"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.546552, 1600000000.5768502, 2, NULL),
('question', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'ask', 'user', '', '"01c758109daf5d9001019f380461e38f"', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.5881252, NULL, NULL, NULL),
('question', 1, '2.1', 1, '2', 'main', NULL, 0, NULL, NULL, NULL, 1, 'request', '', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.593225, NULL, NULL, NULL),
('signal', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'signal', 'paid', '', 'null', NULL, '{"value":40}', FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.35587, 1600000000.35587, 5, NULL),
('signal', 1, '2', 1, '', 'main', NULL, 1, 2, NULL, NULL, 1, 'tool', 'note', 'ship', '{"what":"paid 40"}', NULL, '{"value":"paid 40"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.377259, 1600000000.3815322, 6, NULL),
('signal', 1, '3', 1, '', 'main', NULL, 2, NULL, NULL, NULL, 1, 'signal', 'packed', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.3882203, NULL, NULL, NULL);

INSERT INTO orchestrator_events ("run_id", "number", "type", "scope", "time", "after_read", "data") VALUES
('asleep', 1, 'run:started', 0, 1600000000.6495903, 0, '{"seed":"bdd8463f4ce3d6bb57679654d711b96c"}'),
('asleep', 2, 'workflow:started', 0, 1600000000.69217, NULL, '{}'),
('asleep', 3, 'tool:called', 0, 1600000000.7763069, 2, '{"step":1,"agent":"remind","tool":"note","place":"1"}'),
('asleep', 4, 'wait:started', 0, 1600000000.7896276, 2, '{"step":1,"agent":"remind","place":"2","until":"2020-09-16T12:26:40.789628Z"}'),
('cancelled', 1, 'run:started', 0, 1600000000.417064, 0, '{"seed":"c321004060294572930c463376122118"}'),
('cancelled', 2, 'workflow:started', 0, 1600000000.4413884, NULL, '{}'),
('cancelled', 3, 'wait:started', 0, 1600000000.465628, 2, '{"step":1,"agent":"race","place":"1","signal":"go"}'),
('cancelled', 4, 'wait:started', 0, 1600000000.4730015, 2, '{"step":1,"agent":"race","place":"2","signal":"offer"}'),
('cancelled', 5, 'tool:called', 0, 1600000000.4784615, 2, '{"step":1,"agent":"race","tool":"note","place":"3"}'),
('cancelled', 6, 'wait:ended', 0, 1600000000.4823856, 2, '{"step":1,"agent":"race","place":"2","signal":"offer","how":"cancelled"}'),
('question', 1, 'run:started', 0, 1600000000.5042121, 0, '{"seed":"7453d2e75f67d96ddff73302d1582ec5"}'),
('question', 2, 'workflow:started', 0, 1600000000.528766, NULL, '{}'),
('question', 3, 'tool:called', 0, 1600000000.5768502, 2, '{"step":1,"agent":"order","tool":"note","place":"1"}'),
('question', 4, 'request:opened', 0, 1600000000.593225, 2, '{"request":"r4","question":{"prompt":"What shall I order?","agent":"user","needs_text":true,"result_schema":{"$ref":"#/$defs/Order","$defs":{"Order":{"properties":{"item":{"title":"Item","type":"string"},"price":{"anyOf":[{"type":"number"},{"type":"string"}],"title":"Price"}},"required":["item","price"],"title":"Order","type":"object"}}}},"step":1}'),
('signal', 1, 'run:started', 0, 1600000000.256332, 0, '{"seed":"99c8169f0d66c873fa68e538eb7579fe"}'),
('signal', 2, 'signal:received', 0, 1600000000.2768664, 0, '{"name":"paid","data":40,"id":"f0d946ae9168bfef"}'),
('signal', 3, 'signal:received', 0, 1600000000.2859278, 0, '{"name":"address","data":"Quay 7","id":"address-1"}'),
('signal', 4, 'workflow:started', 0, 1600000000.3331983, NULL, '{}'),
('signal', 5, 'wait:started', 0, 1600000000.35587, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid"}'),
('signal', 6, 'wait:ended', 0, 1600000000.35587, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid","how":"received"}'),
('signal', 7, 'tool:called', 0, 1600000000.3815322, 4, '{"step":1,"agent":"ship","tool":"note","place":"2"}'),
('signal', 8, 'wait:started', 0, 1600000000.3882203, 4, '{"step":1,"agent":"ship","place":"3","signal":"packed"}');

INSERT INTO orchestrator_requests ("run_id", "id", "status", "opened", "answered", "scope", "deadline", "step", "place") VALUES
('question', 'r4', 'open', 4, NULL, 0, NULL, 1, '2.1');

INSERT INTO orchestrator_signals ("run_id", "number", "name", "id", "step", "place") VALUES
('signal', 2, 'paid', 'f0d946ae9168bfef', 1, '1'),
('signal', 3, 'address', 'address-1', NULL, NULL);

INSERT INTO orchestrator_steps ("run_id", "number", "type", "work", "scope", "definition", "delivery", "position", "state_at", "clashes", "made_at", "ended_at", "queue", "rank", "tenant", "since", "status", "epoch", "attempt", "max_retries", "retries", "losses", "timeout", "worked", "outage_since", "sent_at", "due_at", "guesses", "worker", "claim_token", "claimed_at", "lease_until", "declined_by") VALUES
('asleep', 1, 'workflow:function', '{"agent":"remind"}', 0, '3b9f01cdc3812796d1b398912bfc7550', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000000.795594, 'sleeping', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.6961002, 1600259200.7896276, NULL, 'host-8682-b47d7d', 'e39a9217c9f735a1', 1600000000.7096393, 1600000010.7096393, NULL),
('cancelled', 1, 'workflow:function', '{"agent":"race"}', 0, 'f4af1f85e8f45cd3660820fb90085824', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000000.4865913, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.4413884, NULL, NULL, 'host-8682-29e1c3', '3be114f5084f5b28', 1600000000.4444675, 1600000010.4444675, NULL),
('question', 1, 'workflow:function', '{"agent":"order"}', 0, 'eb75b90f0ed7517ece3c8e3017ea9d1a', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000000.6155891, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.528766, NULL, NULL, 'host-8682-0eb581', '7cfef1af26c102ac', 1600000000.538592, 1600000010.538592, NULL),
('signal', 1, 'workflow:function', '{"agent":"ship"}', 0, '6fabd65cb4ce7f567062bad3107e6ab9', FALSE, 4, 4, NULL, 4, NULL, 'default', 2, '', 1600000000.3922968, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.3331983, NULL, NULL, 'host-8682-92f27c', '309bb738496534c3', 1600000000.3492982, 1600000010.3492982, NULL);

