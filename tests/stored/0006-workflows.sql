INSERT INTO orchestrator_definitions ("digest", "body", "loose_since") VALUES
('3b9f01cdc3812796d1b398912bfc7550', '{"format":1,"team":{"name":"remind","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:remind","label":"remind"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000001.0824585),
('6fabd65cb4ce7f567062bad3107e6ab9', '{"format":1,"team":{"name":"ship","description":"It is stored with `paid` taken, `address` in its inbox, and `packed` still to come.","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:ship","label":"ship"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.4508216),
('eb75b90f0ed7517ece3c8e3017ea9d1a', '{"format":1,"team":{"name":"order","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:order","label":"order"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.895378),
('f4af1f85e8f45cd3660820fb90085824', '{"format":1,"team":{"name":"race","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:race","label":"race"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.6955466);

INSERT INTO orchestrator_runs ("id", "id_is_generated", "team", "definition", "nonce", "version", "origin", "local", "status", "error", "error_code", "queue", "rank", "start_at", "tenant", "gate", "called_at", "deferred_order", "conversation", "ordinal", "is_interrupted", "notify", "forked_from", "family", "holds", "flow_state", "budget", "last_event", "last_read", "last_step", "open_requests", "has_waits", "is_asleep", "parent_id", "root_id", "batch", "item", "reported", "has_children", "has_open_batches", "has_halted_child", "is_paused_below", "deliveries", "woken_at", "due_at", "attended_by", "attended_until", "created_at", "updated_at") VALUES
('asleep', FALSE, 'remind', '3b9f01cdc3812796d1b398912bfc7550', '347db092aaacd7916b343f86ecfb032c', -29697934134799022, '{}', FALSE, 'running', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000001.1143017}},"seed":"d1d03645d2fda847014d83444a34bebb"}', NULL, 4, 4, 1, 0, TRUE, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 1600259201.205181, 'host-23741-c3229f', 1600000011.1143017, 1600000001.0824585, 1600000001.205181),
('cancelled', FALSE, 'race', 'f4af1f85e8f45cd3660820fb90085824', '931848af2dedbd98538f837dd18aa747', -958746082022674635, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.7220263}},"seed":"51a5d5d4d19babe4c53a2d962a76f26f"}', NULL, 6, 6, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.6955466, 1600000000.826479),
('question', FALSE, 'order', 'eb75b90f0ed7517ece3c8e3017ea9d1a', '6c37a3b7f2c7359c4aced49a4fa72a64', -7217359150070986211, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"requests":1,"worked":0.10588407516479492}},"seed":"01f0678f408a4595972fb722858d4515"}', NULL, 4, 4, 1, 1, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.895378, 1600000001.024428),
('signal', FALSE, 'ship', '6fabd65cb4ce7f567062bad3107e6ab9', 'a67d460617c2cebd7be97dc2345e8ea1', -4338554175588101512, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.5614364}},"seed":"21173ccd03ab03688609f79e0df1753f"}', NULL, 8, 8, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.4508216, 1600000000.6567101);

INSERT INTO orchestrator_calls ("run_id", "step", "place", "epoch", "parent", "task", "variant", "made_after", "turn", "cancelled_after", "exempt", "attempt", "kind", "name", "agent", "request", "effect", "outcome", "failed", "in_doubt", "model_calls", "input_tokens", "output_tokens", "cost_usd", "estimated_tokens", "estimated_usd", "started_at", "finished_at", "finished_after", "due_at") VALUES
('asleep', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'remind', '{"what":"invoice"}', NULL, '{"value":"invoice"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000001.1975029, 1600000001.2015405, 2, NULL),
('asleep', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'sleep', '', '', '259200.0', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.205181, NULL, NULL, 1600259201.205181),
('cancelled', 1, '1', 1, '', 'main', NULL, 0, NULL, NULL, NULL, 1, 'signal', 'go', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.8031127, NULL, NULL, NULL),
('cancelled', 1, '2', 1, '', 'main/quote#1', NULL, 0, NULL, 1, NULL, 1, 'signal', 'offer', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.8031127, NULL, NULL, NULL),
('cancelled', 1, '3', 1, '', 'main/quote#1', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'race', '{"what":"own price"}', NULL, '{"value":"own price"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.81747, 1600000000.8214018, 4, NULL),
('question', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'order', '{"what":"catalogue"}', NULL, '{"value":"catalogue"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.996184, 1600000001.001257, 2, NULL),
('question', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'ask', 'user', '', '"01c758109daf5d9001019f380461e38f"', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.0204709, NULL, NULL, NULL),
('question', 1, '2.1', 1, '2', 'main', NULL, 0, NULL, NULL, NULL, 1, 'request', '', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.024428, NULL, NULL, NULL),
('signal', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'signal', 'paid', '', 'null', NULL, '{"value":40}', FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.6143413, 1600000000.6143413, 5, NULL),
('signal', 1, '2', 1, '', 'main', NULL, 1, 2, NULL, NULL, 1, 'tool', 'note', 'ship', '{"what":"paid 40"}', NULL, '{"value":"paid 40"}', FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.6402173, 1600000000.6444507, 6, NULL),
('signal', 1, '3', 1, '', 'main', NULL, 2, NULL, NULL, NULL, 1, 'signal', 'packed', '', 'null', NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.6567101, NULL, NULL, NULL);

INSERT INTO orchestrator_events ("run_id", "number", "type", "scope", "time", "after_read", "data") VALUES
('asleep', 1, 'run:started', 0, 1600000001.0824585, 0, '{"seed":"d1d03645d2fda847014d83444a34bebb"}'),
('asleep', 2, 'workflow:started', 0, 1600000001.1143017, NULL, '{}'),
('asleep', 3, 'tool:called', 0, 1600000001.2015405, 2, '{"step":1,"agent":"remind","tool":"note","place":"1"}'),
('asleep', 4, 'wait:started', 0, 1600000001.205181, 2, '{"step":1,"agent":"remind","place":"2","until":"2020-09-16T12:26:41.205181Z"}'),
('cancelled', 1, 'run:started', 0, 1600000000.6955466, 0, '{"seed":"51a5d5d4d19babe4c53a2d962a76f26f"}'),
('cancelled', 2, 'workflow:started', 0, 1600000000.7220263, NULL, '{}'),
('cancelled', 3, 'wait:started', 0, 1600000000.8031127, 2, '{"step":1,"agent":"race","place":"1","signal":"go"}'),
('cancelled', 4, 'wait:started', 0, 1600000000.8031127, 2, '{"step":1,"agent":"race","place":"2","signal":"offer"}'),
('cancelled', 5, 'tool:called', 0, 1600000000.8214018, 2, '{"step":1,"agent":"race","tool":"note","place":"3"}'),
('cancelled', 6, 'wait:ended', 0, 1600000000.826479, 2, '{"step":1,"agent":"race","place":"2","signal":"offer","how":"cancelled"}'),
('question', 1, 'run:started', 0, 1600000000.895378, 0, '{"seed":"01f0678f408a4595972fb722858d4515"}'),
('question', 2, 'workflow:started', 0, 1600000000.9185438, NULL, '{}'),
('question', 3, 'tool:called', 0, 1600000001.001257, 2, '{"step":1,"agent":"order","tool":"note","place":"1"}'),
('question', 4, 'request:opened', 0, 1600000001.024428, 2, '{"request":"r4","question":{"prompt":"What shall I order?","agent":"user","needs_text":true,"result_schema":{"$ref":"#/$defs/Order","$defs":{"Order":{"properties":{"item":{"title":"Item","type":"string"},"price":{"anyOf":[{"type":"number"},{"type":"string"}],"title":"Price"}},"required":["item","price"],"title":"Order","type":"object"}}}},"step":1}'),
('signal', 1, 'run:started', 0, 1600000000.4508216, 0, '{"seed":"21173ccd03ab03688609f79e0df1753f"}'),
('signal', 2, 'signal:received', 0, 1600000000.4723835, 0, '{"name":"paid","data":40,"id":"c3c7665f6ac3f55e"}'),
('signal', 3, 'signal:received', 0, 1600000000.4894662, 0, '{"name":"address","data":"Quay 7","id":"address-1"}'),
('signal', 4, 'workflow:started', 0, 1600000000.5614364, NULL, '{}'),
('signal', 5, 'wait:started', 0, 1600000000.6143413, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid"}'),
('signal', 6, 'wait:ended', 0, 1600000000.6143413, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid","how":"received"}'),
('signal', 7, 'tool:called', 0, 1600000000.6444507, 4, '{"step":1,"agent":"ship","tool":"note","place":"2"}'),
('signal', 8, 'wait:started', 0, 1600000000.6567101, 4, '{"step":1,"agent":"ship","place":"3","signal":"packed"}');

INSERT INTO orchestrator_requests ("run_id", "id", "status", "opened", "answered", "scope", "deadline", "step", "place") VALUES
('question', 'r4', 'open', 4, NULL, 0, NULL, 1, '2.1');

INSERT INTO orchestrator_signals ("run_id", "number", "name", "id", "step", "place") VALUES
('signal', 2, 'paid', 'c3c7665f6ac3f55e', 1, '1'),
('signal', 3, 'address', 'address-1', NULL, NULL);

INSERT INTO orchestrator_steps ("run_id", "number", "type", "work", "scope", "definition", "delivery", "position", "state_at", "clashes", "made_at", "ended_at", "queue", "rank", "tenant", "since", "status", "epoch", "attempt", "max_retries", "retries", "losses", "timeout", "worked", "outage_since", "sent_at", "due_at", "guesses", "worker", "claim_token", "claimed_at", "lease_until", "declined_by") VALUES
('asleep', 1, 'workflow:function', '{"agent":"remind"}', 0, '3b9f01cdc3812796d1b398912bfc7550', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000001.2175791, 'sleeping', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000001.1216376, 1600259201.205181, NULL, 'host-23741-c3229f', '62ed80fc35c0a2b5', 1600000001.1439319, 1600000011.1439319, NULL),
('cancelled', 1, 'workflow:function', '{"agent":"race"}', 0, 'f4af1f85e8f45cd3660820fb90085824', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000000.8586762, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.7220263, NULL, NULL, 'host-23741-e70af8', 'b23a036e85f8b200', 1600000000.7330441, 1600000010.7330441, NULL),
('question', 1, 'workflow:function', '{"agent":"order"}', 0, 'eb75b90f0ed7517ece3c8e3017ea9d1a', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000001.0585222, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.9290972, NULL, NULL, 'host-23741-b352fc', 'ade49d2c2db6a8b8', 1600000000.9358554, 1600000010.9358554, NULL),
('signal', 1, 'workflow:function', '{"agent":"ship"}', 0, '6fabd65cb4ce7f567062bad3107e6ab9', FALSE, 4, 4, NULL, 4, NULL, 'default', 2, '', 1600000000.6603167, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.5614364, NULL, NULL, 'host-23741-882d79', '3242ba91348744c8', 1600000000.5982084, 1600000010.5982084, NULL);

